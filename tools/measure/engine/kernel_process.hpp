#pragma once

#include <memory>

#include "pmukit/tools/workloads/loaded_kernel.hpp"

namespace pmukit {

/// Keeps the workload in a process of its own on this computer, so that a crash or a hang is only that process's.
[[nodiscard]] std::unique_ptr<LoadedKernel> load_in_process(Machine& machine, const Workload& workload,
                                                            const KernelOptions& options);

}  // namespace pmukit
