#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "pmukit/pebs/facts.hpp"
#include "pmukit/pebs/perf_data/records.hpp"

namespace pmukit {

inline constexpr int newest_pebs_format = 6;  ///< Of those that go to the DS area.
inline constexpr int first_adaptive_pebs_format = 4;

/// A record as the hardware writes it into the DS area, in any format.
struct PebsRecord {
  struct Memory {
    std::uint64_t address = 0;
    std::uint64_t status = 0;   ///< For PebsFacts::data_source.
    std::uint64_t latency = 0;  ///< One value, or two: see PebsFacts::two_latencies.
    std::uint64_t transaction = 0;
  };
  struct Registers {
    std::uint64_t flags = 0;
    std::uint64_t next_ip = 0;
    /// rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, r8 to r15, whatever their order in the record.
    std::array<std::uint64_t, 16> general{};
  };
  struct Branch {
    std::uint64_t from = 0, to = 0, info = 0;
  };

  std::size_t bytes = 0;
  std::optional<std::uint64_t> ip;  ///< Of the instruction itself; format 1 has only that of the next.
  std::uint64_t counters = 0;       ///< Before format 3, a copy of IA32_PERF_GLOBAL_STATUS.
  std::optional<std::uint64_t> tsc;
  std::uint16_t retire_latency = 0;
  std::optional<Memory> memory;
  std::optional<Registers> registers;
  std::vector<std::array<std::uint64_t, 2>> xmm;
  std::vector<Branch> branches;
};

/// The record at the start of `bytes`; nothing if they end inside it. Throws perf_data::Damage if it is malformed.
[[nodiscard]] std::optional<PebsRecord> decode_pebs_record(std::string_view bytes, int format);

/// The event behind some records, which they do not tell themselves.
enum class PebsEvent { loads, stores, other };

/// What the kernel makes of a record. Its time is the TSC.
[[nodiscard]] Sample to_sample(const PebsRecord& record, const PebsFacts& facts, PebsEvent event);

}  // namespace pmukit
