#include "pmukit/msr/core_pmu.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {
namespace {

/// Leaf 0x23 speaks of this very core, where leaf 0xA has only what all types of core share.
void add_extended_leaf(const Cpuid& cpuid, CoreCounters& counters) {
  enum Subleaf { bitmaps = 1, reloading = 2, pebs_groups = 4, pebs_counters = 5 };
  const CpuidLeaf extended = cpuid(0x23, 0);
  const auto has = [&](Subleaf subleaf) { return (extended.eax & bit(subleaf)) != 0; };  // There are holes.
  const auto both = [](std::uint64_t general, std::uint64_t fixed) { return fixed << first_fixed_bit | general; };
  counters.umask2 = (extended.ebx & bit(0)) != 0;
  counters.equal = (extended.ebx & bit(1)) != 0;
  if (has(bitmaps)) {
    const CpuidLeaf leaf = cpuid(0x23, bitmaps);
    counters.general = leaf.eax;
    counters.fixed = leaf.ebx;
  }
  if (has(reloading)) {
    const CpuidLeaf leaf = cpuid(0x23, reloading);
    counters.reloadable = both(leaf.eax, leaf.ebx);
  }
  counters.architectural_pebs = has(pebs_groups) && has(pebs_counters);
  if (counters.architectural_pebs) {
    const CpuidLeaf leaf = cpuid(0x23, pebs_counters);
    counters.with_architectural_pebs = both(leaf.eax, leaf.ecx);
  }
}

}  // namespace

CoreCounters enumerate_counters(const Cpuid& cpuid) {
  const std::uint32_t highest = cpuid(0, 0).eax;
  if (highest < 0xa) return {};
  const CpuidLeaf pmu = cpuid(0xa, 0);
  const CpuidLeaf features = cpuid(7, 0);
  const auto byte = [](std::uint32_t word, int index) { return static_cast<int>(word >> (8 * index) & 0xff); };
  CoreCounters counters{.version = byte(pmu.eax, 0)};
  if (counters.version == 0) return counters;
  counters.general = low_bits(std::min(byte(pmu.eax, 1), 32));
  counters.general_width = byte(pmu.eax, 2);
  counters.absent_events = pmu.ebx | ~low_bits(byte(pmu.eax, 3));
  if (counters.version >= 2) {
    counters.fixed = low_bits(static_cast<int>(pmu.edx & 0x1f)) | (counters.version >= 5 ? pmu.ecx : 0);
    counters.fixed_width = static_cast<int>(pmu.edx >> 5 & 0xff);
  }
  counters.any_thread = counters.version >= 3 && (pmu.edx & bit(15)) == 0;
  counters.transactions = (features.ebx & (bit(4) | bit(11))) != 0;
  counters.capabilities = (cpuid(1, 0).ecx & bit(15)) != 0;
  counters.tsx_force_abort = (features.edx & (bit(13) | bit(11))) == bit(13);
  if (highest >= 0x23 && features.eax >= 1 && (cpuid(7, 1).eax & bit(8)) != 0) add_extended_leaf(cpuid, counters);
  return counters;
}

bool contains_code(std::span<const CodeRange> ranges, std::uint64_t config) {
  return std::any_of(ranges.begin(), ranges.end(), [&](const CodeRange& range) { return range.contains(config); });
}

}  // namespace pmukit
