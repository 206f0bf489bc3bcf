#pragma once

#include <span>
#include <string>

#include "pmukit/msr/core_controls.hpp"
#include "pmukit/msr/load_latency.hpp"
#include "pmukit/msr/pci.hpp"

namespace pmukit {

/// The CPU that a pass is planned for.
struct CoreTarget {
  CpuId cpu = 0;
  std::string core;         ///< Names its core, for registers that siblings share.
  bool full_width = false;  ///< The counters have full-width aliases.
  /// IA32_PERF_GLOBAL_CTRL is not ours alone: someone else counts here, for whom the kernel sets all its bits whenever
  /// it likes, or msr-safe lets only some of them change.
  bool shares_global = false;
  bool split = false;  ///< The fixed counters have one plan and the general ones another, which start and stop apart.
  std::uint64_t in_turns = 0;  ///< If the pass takes turns with others, the global bits of all their counters.
};

/// Counts a pass on one CPU, through its MSRs.
[[nodiscard]] Plan plan_core(const CorePmu& pmu, const Pass& pass, const CoreTarget& target);

/// Sets a remedy's bits on all `cpus` or on the PCI functions that it names; refuses if firmware hides those.
[[nodiscard]] Plan plan_remedy(const Remedy& remedy, std::span<const CpuId> cpus,
                               std::span<const PciFunction> functions);

/// The same pass as a group for the kernel, with PMU number `type`.
[[nodiscard]] PerfGroup plan_core_perf(const CorePmu& pmu, const Pass& pass, std::uint32_t type);

}  // namespace pmukit
