#pragma once

#include <span>

#include "pmukit/tools/metrics/metric_set.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The table "metrics", for JSON and CSV.
[[nodiscard]] Table metrics_table(std::span<const MetricValue> values);
/// Adds that table, its forms for the terminal, the figures, the parameters and the notes.
void add_metric_tables(Result& result, const MetricSet& metrics, std::span<const MetricValue> values);
/// Adds the table "interval_metrics", and its form for the terminal, for an interval that ends at `time`.
void add_interval_metric_tables(Result& part, std::span<const MetricValue> values, double time);

}  // namespace pmukit
