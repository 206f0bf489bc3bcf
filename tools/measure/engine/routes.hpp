#pragma once

#include <functional>
#include <span>
#include <vector>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/measure/engine/selection.hpp"

namespace pmukit {

class Engine;

/// The route takes its writes but does not count: they did not hold, or a self-check failed.
class Unsound : public Error {
 public:
  explicit Unsound(const std::string& message) : Error(Fault::refused, message) {}
};

/// How to count load latency through the MSRs of architectural PEBS is only deduced, so that route must be asked for.
[[nodiscard]] bool needs_unproven_recipe(const Selected& one);
/// The ways to MSRs, the most promising first; or the one that was asked for.
[[nodiscard]] std::vector<Route> register_routes(Host& host, Route asked);
/// Those on which the selection may be counted.
[[nodiscard]] std::vector<Route> routes_for(Host& host, const MeasureOptions& options, const Placement& placement,
                                            const Selection& selection);

/// The one fallback. Runs `body` on the first of the routes on which it gets as far as releasing its subject, and
/// restores the machine. Signals end the run.
[[nodiscard]] Result on_first_route(Host& host, const MeasureOptions& options, const Placement& placement,
                                    std::span<const Route> routes, const std::function<Result(Engine&)>& body);

}  // namespace pmukit
