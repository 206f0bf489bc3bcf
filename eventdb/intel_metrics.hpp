#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/intel_metric_file.hpp"

namespace pmukit {

/// What decides, beforehand, which events Intel's formulas need.
struct MetricSetting {
  Siblings siblings = Siblings::none;
  bool has_slot_shares = true;  ///< Whether PERF_METRICS can be read; if not, general events stand in for it.
  int slots_per_cycle = 0;
  std::set<std::string> stored_names;  ///< Counts at hand, which may be of pseudo-events such as TSC.
};

/// The metrics that a name stands for, in any letter case: one by Intel's name or perf's, a group by Intel's name or
/// perf's, or "all". They are in the order of the file.
[[nodiscard]] std::vector<const IntelMetric*> find_metrics(const IntelMetricFile& file, std::string_view name);
/// The names of metrics and groups that have `text` in them.
[[nodiscard]] std::vector<std::string> metric_names_with(const IntelMetricFile& file, std::string_view text);
/// The nodes of the top-down tree down to a level.
[[nodiscard]] std::vector<const IntelMetric*> tree_nodes(const IntelMetricFile& file, int deepest_level);

/// Some of a file's metrics as a group, with Intel's pseudo-events and constants in our terms.
[[nodiscard]] Group intel_group(std::string name, const IntelMetricFile& file,
                                std::span<const IntelMetric* const> chosen, const MetricSetting& setting);

}  // namespace pmukit
