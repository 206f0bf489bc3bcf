#include "pmukit/msr/core_pmu.hpp"

#include <algorithm>

#include "pmukit/msr/field.hpp"

namespace pmukit {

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
  if (highest >= 0x23 && features.eax >= 1 && (cpuid(7, 1).eax & bit(8)) != 0) {
    const CpuidLeaf extended = cpuid(0x23, 0);
    counters.umask2 = (extended.ebx & bit(0)) != 0;
    counters.equal = (extended.ebx & bit(1)) != 0;
    if ((extended.eax & bit(1)) != 0) {
      const CpuidLeaf bitmaps = cpuid(0x23, 1);
      counters.general = bitmaps.eax;
      counters.fixed = bitmaps.ebx;
    }
  }
  return counters;
}

bool contains_code(std::span<const CodeRange> ranges, std::uint64_t config) {
  return std::any_of(ranges.begin(), ranges.end(), [&](const CodeRange& range) { return range.contains(config); });
}

}  // namespace pmukit
