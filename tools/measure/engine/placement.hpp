#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/measure/engine/conditions/conditions.hpp"
#include "pmukit/tools/measure/engine/isolation.hpp"
#include "pmukit/tools/measure/engine/subject.hpp"
#include "pmukit/tools/measure/host.hpp"

namespace pmukit {

enum class Route { automatic, msr, msr_safe, perf };

[[nodiscard]] Route parse_route(std::string_view text);
[[nodiscard]] std::string_view to_string(Route route);
[[nodiscard]] constexpr MsrDriver driver_of(Route route) {
  return route == Route::msr_safe ? MsrDriver::msr_safe : MsrDriver::msr;
}

/// What every measuring command is told, beside its events.
struct MeasureOptions {
  std::string cpus;  ///< -C, as typed.
  SubjectSpec subject;
  Route access = Route::automatic;
  bool keep_watchdog = false;
  std::string isolate;        ///< --isolate, as typed.
  bool housekeeping = false;  ///< Isolation leaves one other core of the package online, to read its boxes.
  bool thread_filter = false;
  std::vector<std::string> command_line;  ///< Recorded with the results.
  ConditionOptions conditions;
};

/// Where the subject runs and what is counted. It never depends on who asks.
struct Placement {
  std::vector<CpuId> pinned;   ///< Empty if the subject is not pinned.
  std::vector<CpuId> counted;  ///< Empty if it is counted as a process.
  bool whole_machine = true;   ///< Whether boxes of all sockets count, or only those of `counted`.

  Isolation isolation;
  std::vector<int> sockets;  ///< If there are any, those whose boxes count, whatever is said above.
  bool one_thread = false;   ///< Of the process, only the calling thread is counted.
  Conditions conditions;

  [[nodiscard]] bool is_process() const { return counted.empty(); }
  /// Where the subject runs, or else what is watched. Empty for a process that runs anywhere.
  [[nodiscard]] const std::vector<CpuId>& measured() const { return pinned.empty() ? counted : pinned; }
  [[nodiscard]] std::vector<CpuId> staying_online(const Topology& topology) const;
};

/// With -C, those CPUs. Without, a command as a process, a workload on a CPU of its own, and a duration on all.
/// Isolation without -C chooses one CPU, as if -C had named it.
[[nodiscard]] Placement place(Host& host, const MeasureOptions& options);
/// The types of core on which something placed so may be counted.
[[nodiscard]] std::vector<const Core*> cores_of(Host& host, const Placement& placement);

}  // namespace pmukit
