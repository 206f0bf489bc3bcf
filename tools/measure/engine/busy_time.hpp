#pragma once

#include <optional>
#include <span>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// How long these CPUs have not been idle since boot, in the kernel's ticks of 10 ms.
[[nodiscard]] std::optional<Nanoseconds> busy_time(Machine& machine, std::span<const CpuId> cpus);

}  // namespace pmukit
