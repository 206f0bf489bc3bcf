#pragma once

#include <span>

#include "pmukit/eventdb/free_running.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit {

/// Counts free-running MSRs, each once for every thread, core or package that has one of the measured CPUs. Beside a
/// process, those that cannot follow it count on the whole machine.
[[nodiscard]] Track free_running_track(Host& host, const Placement& placement, Route route,
                                       std::span<const Event> events);

}  // namespace pmukit
