#pragma once

#include <span>

#include "pmukit/tools/measure/sweep/levels.hpp"
#include "pmukit/tools/measure/sweep/search.hpp"
#include "pmukit/tools/results/curve.hpp"

namespace pmukit {

/// Adds the tables of the curve and its summary, and the summary's figures.
void add_latency_answers(Result& result, const LatencyCurve& curve);
/// Adds the tables "modes" and "levels", and each mode's figures. A mode's ends index `thresholds`.
void add_modes(Result& result, std::span<const Mode> modes, std::span<const std::uint64_t> thresholds,
               std::span<const LevelLatency> levels, std::optional<double> core_hz);

}  // namespace pmukit
