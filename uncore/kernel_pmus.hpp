#pragma once

#include <map>
#include <string>
#include <vector>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/msr/plan.hpp"
#include "pmukit/msr/rapl.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

/// A PMU under /sys/bus/event_source/devices.
struct KernelPmu {
  std::string folder;
  std::uint32_t type = 0;
  std::vector<CpuId> cpus;  ///< One for each socket, or for each die.

  /// Those of `cpus` that are in a package, each with its scope: "socket0", or "socket0/die1" if there are several.
  [[nodiscard]] std::vector<std::pair<CpuId, Scope>> sites(const Topology& topology, int package) const;
};

/// The kernel's PMUs for a type, by the index of the box. Refuses if it has no driver for them.
[[nodiscard]] std::map<int, KernelPmu> kernel_boxes(Machine& machine, const BoxType& type);

/// Refuses an event of which the kernel would drop a bit.
[[nodiscard]] PerfEvent perf_box_event(const BoxType& type, const Event& event, std::size_t index);

/// Counts a domain on the sockets of `packages` through the PMU `power`.
[[nodiscard]] Plan plan_perf_energy(Machine& machine, const Topology& topology, const std::vector<int>& packages,
                                    const EnergyDomain& domain, std::size_t event);

}  // namespace pmukit
