#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pmukit/eventdb/intel_metrics.hpp"
#include "pmukit/tools/metrics/metric_set.hpp"

namespace pmukit {

/// The metrics that a user asks for, as typed.
struct GroupRequest {
  std::vector<std::string> names;       ///< Each as one -g option gives it: names or .toml files, separated by commas.
  std::vector<std::string> parameters;  ///< NAME=VALUE.
  std::string sweep_file;               ///< The JSON of a load-latency sweep, which supplies penalties.
  std::vector<std::string> metrics;  ///< Each as one -M option gives it: Intel's metrics, their groups, or their file.
  std::string topdown;               ///< A level of the tree, or "auto".

  [[nodiscard]] bool empty() const { return names.empty() && metrics.empty() && topdown.empty(); }
};

/// Where the counts will come from: a machine, or a file.
struct MetricSource {
  /// One type of core that is counted.
  struct Core {
    CoreType type;
    std::string pmu;
    MetricSetting setting;
    /// The readings of an event. It throws an Error if there will be none.
    std::function<BoundGroup::Input(const std::string& event)> input;
  };

  CpuModel model;
  std::string perfmon_folder;
  std::vector<Core> cores;
  bool is_stored = false;  ///< A missing event then costs only its own metrics, since it cannot be asked for anew.
};

/// Loads the groups and metrics of a request, binds their events, and sets their parameters.
[[nodiscard]] MetricSet gather_metrics(const GroupRequest& request, const MetricSource& source);

}  // namespace pmukit
