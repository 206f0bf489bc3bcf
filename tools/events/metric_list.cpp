#include <algorithm>

#include "pmukit/eventdb/intel_metrics.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/tools/events/events.hpp"

namespace pmukit {

Result list_metrics(const ModelEvents& events, const std::vector<std::string>& patterns) {
  Result result = events.start_result();
  Table& table = result.tables.emplace_back(Table{"metrics",
                                                  {{"name"},
                                                   {"unit", Show::sparse},
                                                   {"level", Show::sparse},
                                                   {"parent", Show::sparse},
                                                   {"groups"},
                                                   {"perf_name", Show::hidden},
                                                   {"description", Show::hidden},
                                                   {"events", Show::hidden}}});
  const auto file = load_intel_metrics(events.perfmon_folder(), events.model(), events.core().type);
  if (!file) {
    result.notes.push_back(fmt::format("Intel has no metrics for {}; see `events list --groups`", events.title()));
    return result;
  }
  const auto is_wanted = [&](const std::string& name) { return matches_any(patterns, name); };
  for (const IntelMetric& metric : file->metrics) {
    if (!is_wanted(metric.name) && !is_wanted(metric.perf_name()) &&
        std::none_of(metric.groups.begin(), metric.groups.end(), is_wanted)) {
      continue;
    }
    Value::List names;
    for (const auto& [alias, event] : metric.events) names.emplace_back(event);
    table.rows.push_back({metric.name, metric.unit, metric.node ? Value(metric.node->level) : Value(),
                          Value::or_null(metric.node ? metric.node->parent : ""), Value::list_of(metric.groups),
                          metric.perf_name(), metric.description, names});
  }
  if (table.rows.empty()) result.notes.push_back(fmt::format("no metric of {} matches", events.title()));
  return result;
}

}  // namespace pmukit
