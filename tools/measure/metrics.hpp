#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/selection.hpp"
#include "pmukit/tools/metrics/metric_tables.hpp"

namespace pmukit {

struct GroupRequest {
  std::vector<std::string> names;       ///< Each as one -g option gives it: names or .toml files, separated by commas.
  std::vector<std::string> parameters;  ///< NAME=VALUE.
  std::string sweep_file;               ///< The JSON of a load-latency sweep, which supplies penalties.
};

/// Adds the events that the metrics need to `selection`, each once. The result takes its shown_readings().
[[nodiscard]] MetricSet select_metrics(Host& host, const GroupRequest& request, const Placement& placement,
                                       Selection& selection);

}  // namespace pmukit
