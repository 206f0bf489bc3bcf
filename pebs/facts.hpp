#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/lineage.hpp"
#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/support/data_files.hpp"
#include "pmukit/pebs/data_source.hpp"

namespace pmukit {

[[nodiscard]] std::span<const DataFile> pebs_data();

/// What one type of core writes into PEBS records.
struct PebsFacts {
  /// Masks of the status word; 0 for what it does not tell.
  struct StatusBits {
    std::uint64_t source = 0, l1_hit = 0, tlb_miss = 0, locked = 0, data_block = 0, address_block = 0;
  };

  int format = 0;  ///< The usual one. IA32_PERF_CAPABILITIES has the last word.
  std::uint64_t least_period = 1;
  bool two_latencies = false;
  std::vector<CodeRange> precise;
  StatusBits status;
  std::map<std::uint64_t, std::pair<MemoryLevel, Snoop>> sources;
  std::optional<std::uint16_t> store_code;
  StatusBits store_status;

  /// Whether the event in a select register writes records. The kernel accepts others too, and they give no samples.
  [[nodiscard]] bool is_precise(std::uint64_t select) const;
  [[nodiscard]] bool stores_have_latency() const { return store_code && store_status.l1_hit == 0; }
  /// Translates the status word of a record.
  [[nodiscard]] DataSource data_source(std::uint64_t word, bool store) const;
};

/// From the file that names a core or its nearest base; nothing if it has no PEBS that we know.
[[nodiscard]] std::optional<PebsFacts> find_pebs_facts(const Lineage& core);

}  // namespace pmukit
