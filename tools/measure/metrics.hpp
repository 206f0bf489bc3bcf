#pragma once

#include "pmukit/tools/measure/engine/selection.hpp"
#include "pmukit/tools/metrics/metric_request.hpp"
#include "pmukit/tools/metrics/metric_tables.hpp"
#include "pmukit/tools/metrics/scoped_sums.hpp"

namespace pmukit {

/// Adds the events that the metrics need to `selection`, each once, and the siblings that make their cores whole.
[[nodiscard]] MetricSet select_metrics(Host& host, const GroupRequest& request, const Placement& placement,
                                       Selection& selection);

/// What makes `pmukit record` sample the same subject in the same place.
[[nodiscard]] std::string record_arguments(const MeasureOptions& where);

/// The one event that a metric's input stands for on this type of core.
[[nodiscard]] Event resolve_metric_input(const Core& core, const std::string& text);
/// Whether two events of one type of core count the same in the same places.
[[nodiscard]] bool count_alike(const Event& a, const Event& b);

}  // namespace pmukit
