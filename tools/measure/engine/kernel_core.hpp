#pragma once

#include <string>

#include "pmukit/eventdb/scheduler.hpp"
#include "pmukit/tools/measure/host.hpp"

namespace pmukit {

/// A type of core as the kernel's driver has it.
struct KernelCore {
  std::string name;  ///< Of its PMU in sysfs, which need not be the one that users type.
  std::uint32_t type = 0;
  bool serves_other_types = false;  ///< The kernel is older than this hybrid part, and has one PMU for all its cores.
};

[[nodiscard]] std::optional<KernelCore> find_kernel_core(Host& host, const Core& core);
/// Refuses, with the cause, if the kernel has no PMU for it.
[[nodiscard]] KernelCore kernel_core(Host& host, const Core& core);

/// The counters that one group can have. The kernel opens a group that needs more, and never runs it.
[[nodiscard]] Resources kernel_resources(Host& host, const Core& core, const KernelCore& kernel);

/// Refuses an event whose extra register the kernel would leave as it is, or which it would put on a wrong counter.
void expect_known_to_kernel(Host& host, const Core& core, const KernelCore& kernel, const Event& event);

}  // namespace pmukit
