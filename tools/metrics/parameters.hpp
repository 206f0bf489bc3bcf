#pragma once

#include <string>
#include <string_view>

#include "pmukit/tools/metrics/metric_set.hpp"

namespace pmukit {

/// Gives the parameters that are latencies their values from the JSON of a load-latency sweep.
void take_penalties(MetricSet& metrics, const std::string& sweep_file);
/// NAME=VALUE, for every group that has such a parameter.
void set_parameter(MetricSet& metrics, std::string_view assignment);
/// Adds a note on the metrics that rest on a retire latency which no one has set.
void note_assumptions(MetricSet& metrics);

}  // namespace pmukit
