#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// The PEBS format, in IA32_PERF_CAPABILITIES, of cores that have no IA32_PEBS_ENABLE and no DS area for PEBS.
inline constexpr int architectural_pebs_format = 0xf;

/// What CPUID says about one CPU's counters.
struct CoreCounters {
  int version = 0;            ///< 0: there is no architectural PMU.
  std::uint32_t general = 0;  ///< Bitmaps, which may have holes.
  std::uint32_t fixed = 0;
  int general_width = 48;
  int fixed_width = 48;
  std::uint32_t absent_events = 0;  ///< Leaf 0xA EBX: a set bit is an architectural event that is missing.
  bool any_thread = false;
  bool transactions = false;  ///< HLE or RTM.
  bool umask2 = false;
  bool equal = false;
  bool capabilities = false;        ///< IA32_PERF_CAPABILITIES exists.
  bool tsx_force_abort = false;     ///< Leaf 7 EDX[13] without EDX[11]: microcode may overwrite a counter.
  bool architectural_pebs = false;  ///< Leaf 0x23 describes PEBS.
  /// The counters that have it, and those that another's overflow can reload, placed as in IA32_PERF_GLOBAL_CTRL.
  std::uint64_t with_architectural_pebs = 0;
  std::uint64_t reloadable = 0;
};

[[nodiscard]] CoreCounters enumerate_counters(const Cpuid& cpuid);

/// The event codes (umask << 8 | event) with `code & mask` from `first` to `last`.
struct CodeRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  std::uint16_t mask = 0xffff;

  [[nodiscard]] bool contains(std::uint64_t config) const {
    return (config & mask) >= first && (config & mask) <= last;
  }
};

[[nodiscard]] bool contains_code(std::span<const CodeRange> ranges, std::uint64_t config);

struct FixedCounter {
  int number = 0;
  std::uint64_t perf_code = 0;                ///< What Linux calls it.
  std::optional<std::uint64_t> general_code;  ///< The same event on a general counter.
};

struct ExtraRegister {
  std::string term;  ///< The modifier that gives its value, such as "offcore_rsp", "ldlat" or "frontend".
  std::uint16_t code = 0;
  std::uint32_t address = 0;
  std::uint64_t valid = 0;
  Sharing sharing = Sharing::thread;
};

struct LatencyRecipe {
  std::uint16_t code = 0;
  std::uint32_t counters = 0;
  int preferred_counter = 0;
  bool needs_high_enable_bit = false;  ///< Bit 32 + n of IA32_PEBS_ENABLE beside bit n.
  bool taken_alone = false;
  std::optional<std::uint16_t> aux_code;  ///< An event that must be active beside it.
  std::uint32_t aux_counters = 0;
};

/// Bits to set, on the whole machine, while certain events count.
struct Remedy {
  std::string erratum;
  std::vector<CodeRange> codes;
  Space space = Space::msr;
  std::uint16_t pci_device_id = 0;
  std::uint32_t address = 0;
  std::uint64_t bits = 0;
};

struct MsrBits {
  std::uint32_t address = 0;
  std::uint64_t bits = 0;
};

/// One type of core: its generation's description, joined with what CPUID says.
struct CorePmu {
  std::string generation;              ///< "haswell-ep"; "architectural" for an Intel model that we do not know.
  std::string perf_name = "cpu";       ///< Linux's PMU: "cpu", "cpu_core", "cpu_atom" or "cpu_lowpower".
  bool direct = true;                  ///< Whether we can program it through MSRs; false on AMD.
  CoreCounters counters;               ///< With the generation's corrections.
  std::uint32_t unusable = 0;          ///< General counters that an erratum takes away.
  std::uint32_t needs_kernel_bit = 0;  ///< General counters that stay 0 when they count user mode only.
  std::vector<FixedCounter> fixed;
  int slots_per_cycle = 0;  ///< Where a fixed counter counts them.
  int slot_shares = 0;      ///< The bytes of PERF_METRICS that are in use.
  std::vector<ExtraRegister> extras;
  std::optional<LatencyRecipe> latency;
  std::vector<CodeRange> corrupts_sibling;   ///< These leak into the sibling's counter of the same number.
  std::vector<std::uint64_t> reset_selects;  ///< Run on counters 0.. before events are added (AAK100).
  std::vector<Remedy> remedies;
  std::uint64_t prefetcher_bits = 0;      ///< The bits of MSR 0x1A4 that are known to turn a prefetcher off.
  std::vector<MsrBits> more_prefetchers;  ///< Such bits in other registers.
  /// Every erratum of this model and stepping with what is done about it, one sentence each.
  std::vector<std::string> errata;
};

}  // namespace pmukit
