#pragma once

#include "pmukit/tools/measure/host.hpp"

namespace pmukit {

/// Whether CPUID announces the debug store. Without it there is no PEBS, whatever the model; hypervisors hide it.
[[nodiscard]] inline bool has_debug_store(Host& host, const Core& core) {
  constexpr std::uint32_t debug_store_bit = 1U << 21;
  bool announced = true;
  std::ignore = host.machine().with_cpuid(
      core.cpus.front(), [&](const Cpuid& cpuid) { announced = (cpuid(1, 0).edx & debug_store_bit) != 0; });
  return announced;
}

}  // namespace pmukit
