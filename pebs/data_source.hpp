#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace pmukit {

/// Where an access found its data, nearest first.
enum class MemoryLevel : std::uint8_t {
  l1,
  fill_buffer,
  l1_miss,  ///< All that some generations say about a store.
  l2,
  l2_miss_buffer,
  l2_miss,
  l3,
  l3_miss,
  l4,
  any_cache,
  memory_side_cache,
  local_dram,
  remote_cache,
  remote_dram,
  local_pmem,
  remote_pmem,
  cxl,
  io,
  uncached,
  unknown,
};
inline constexpr int memory_levels = static_cast<int>(MemoryLevel::unknown) + 1;

enum class Snoop : std::uint8_t { none, miss, hit, forwarded, modified, unknown };
enum class TlbResult : std::uint8_t { hit, miss, unknown };

[[nodiscard]] std::string_view to_string(MemoryLevel level);
[[nodiscard]] std::string_view to_string(Snoop snoop);
[[nodiscard]] std::string_view to_string(TlbResult result);

/// The kernel's perf_mem_data_src, which means the same on every generation.
struct DataSource {
  std::uint64_t word = 0;

  struct Parts {
    bool store = false;
    MemoryLevel level = MemoryLevel::unknown;
    Snoop snoop = Snoop::unknown;
    TlbResult tlb = TlbResult::unknown;
    bool locked = false;
    bool blocked_on_data = false;
    bool blocked_on_address = false;
  };
  [[nodiscard]] static DataSource of(const Parts& parts);

  [[nodiscard]] MemoryLevel level() const;
  [[nodiscard]] Snoop snoop() const;
  [[nodiscard]] TlbResult tlb() const;
  [[nodiscard]] bool store() const { return (word & store_bit) != 0; }
  [[nodiscard]] bool locked() const { return (word & locked_bit) != 0; }
  /// HITM: another core held the line modified.
  [[nodiscard]] bool modified_elsewhere() const { return (word & hitm_bit) != 0; }

 private:
  static constexpr std::uint64_t store_bit = 1 << 2;
  static constexpr std::uint64_t hitm_bit = 1 << 23;
  static constexpr std::uint64_t locked_bit = 1 << 25;
};

}  // namespace pmukit
