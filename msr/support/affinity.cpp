#include "pmukit/msr/support/affinity.hpp"

#include <sched.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>

namespace pmukit {
namespace {
using CpuMask = std::array<std::uint64_t, max_cpus / 64>;
}

std::vector<CpuId> affinity(int thread) {
  CpuMask mask{};
  std::vector<CpuId> cpus;
  if (sched_getaffinity(thread, sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data())) != 0) return cpus;
  for (int word = 0; word < std::ssize(mask); ++word) {
    for (std::uint64_t rest = mask[word]; rest != 0; rest &= rest - 1)
      cpus.push_back(word * 64 + std::countr_zero(rest));
  }
  return cpus;
}

int set_affinity(std::span<const CpuId> cpus, int thread) {
  CpuMask mask{};
  for (const CpuId cpu : cpus) {
    if (cpu < 0 || cpu >= max_cpus) return EINVAL;
    mask[cpu / 64] |= std::uint64_t{1} << cpu % 64;
  }
  return sched_setaffinity(thread, sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data())) == 0 ? 0 : errno;
}

}  // namespace pmukit
