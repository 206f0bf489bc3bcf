#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/session.hpp"
#include "pmukit/tools/measure/host.hpp"

namespace pmukit {

struct IsolationModes {
  bool single_thread = false;
  bool one_core = false;
  bool no_prefetch = false;
  bool force = false;  ///< Go on although another process has perf events, whose CPUs the kernel does not tell.

  bool housekeeping = false;  ///< `one_core` leaves a thread of another core online.

  [[nodiscard]] bool takes_cpus_offline() const { return single_thread || one_core; }
  [[nodiscard]] bool any() const { return takes_cpus_offline() || no_prefetch; }
};

/// Words such as `single-thread,no-prefetch`; empty for none.
[[nodiscard]] IsolationModes parse_isolation(std::string_view text);

struct Isolation {
  IsolationModes modes;
  std::vector<CpuId> measured;
  std::vector<CpuId> offline;  ///< Those that go, ascending.
  std::vector<CpuId> stuck;    ///< Those that should, but cannot: usually CPU 0.

  /// What goes and what stays, for the user.
  [[nodiscard]] std::string describe(const Topology& topology) const;
};

/// A CPU that can be had alone although CPU 0 stays online, among `candidates`.
[[nodiscard]] CpuId cpu_to_isolate(Host& host, IsolationModes modes, std::span<const CpuId> candidates);
[[nodiscard]] Isolation choose_isolation(Host& host, IsolationModes modes, std::span<const CpuId> measured);

/// Refuses if someone else counts on a CPU that would go. Its settings also keep what hotplug destroys.
[[nodiscard]] Plan plan_isolation(Host& host, const Isolation& isolation);
/// The lowest CPU that shares its L2 with this one: among E cores, the first of its module.
[[nodiscard]] CpuId first_of_module(const Topology& topology, CpuId cpu);
/// Turns off the hardware prefetchers of these CPUs' cores, by Plan::set_up.
[[nodiscard]] Plan plan_no_prefetch(Host& host, std::span<const CpuId> cpus);

}  // namespace pmukit
