#pragma once

#include <span>
#include <string>

#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/pass.hpp"
#include "pmukit/msr/pci.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

/// The CPU that a pass is planned for.
struct CoreTarget {
  CpuId cpu = 0;
  std::string core;  ///< Names its core, for registers that siblings share.
  /// Someone else counts on it. The kernel then switches IA32_PERF_GLOBAL_CTRL back on whenever it likes, so starting
  /// and stopping go through each counter's own enable bit.
  bool has_neighbour = false;
  bool full_width = false;  ///< The counters have full-width aliases.
  bool split = false;  ///< The fixed counters have one plan and the general ones another, which start and stop apart.
};

[[nodiscard]] std::uint32_t select_address(const CoreCounters& counters, int number);
[[nodiscard]] std::uint32_t counter_address(const CoreCounters& counters, CounterKind kind, int number);
/// The register whose lock stands for all core counters of a CPU.
[[nodiscard]] Control global_control(CpuId cpu);
[[nodiscard]] bool is_load_latency(const CorePmu& pmu, const Encoding& encoding);

/// Counts a pass on one CPU, through its MSRs. A load-latency counter starts at zero and must never overflow: an
/// overflow arms PEBS, and only the kernel can give PEBS a buffer.
[[nodiscard]] Plan plan_core(const CorePmu& pmu, const Pass& pass, const CoreTarget& target);

/// Sets a remedy's bits on all `cpus` or on the PCI functions that it names; refuses if firmware hides those.
[[nodiscard]] Plan plan_remedy(const Remedy& remedy, std::span<const CpuId> cpus,
                               std::span<const PciFunction> functions);

/// The same pass as a group for the kernel, with PMU number `type`.
[[nodiscard]] PerfGroup plan_core_perf(const CorePmu& pmu, const Pass& pass, std::uint32_t type);

}  // namespace pmukit
