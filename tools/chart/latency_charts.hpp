#pragma once

#include <vector>

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/profile/sample_choice.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The curve of a sweep's result and its bins, with their intervals. Refuses if no point has a value.
[[nodiscard]] Chart sweep_chart(const Result& sweep);
/// For each chosen event that has latencies, their histogram, stacked by data source.
[[nodiscard]] std::vector<Chart> latency_charts(Profiles& profiles, const SampleChoice& choice);

}  // namespace pmukit
