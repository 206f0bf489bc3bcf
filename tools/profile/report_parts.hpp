#pragma once

#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/results/result.hpp"

// What all results about a reduction have in common.
namespace pmukit {

/// With its facts and heading.
[[nodiscard]] Result frame_of(const Reduction& reduction);
/// Last, since only what has been read can have caused trouble.
void add_notes(const Reduction& reduction, Result& result);

/// The mean and the percentiles.
void add_latency_columns(std::vector<Column>& columns, const std::string& prefix);
/// They are null without samples.
void add_latency_cells(const Totals& totals, const Distribution& latencies, std::vector<Value>& cells);

}  // namespace pmukit
