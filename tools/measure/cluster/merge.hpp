#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Joins the JSON of stat or of sweep, or the CSV of experiments. What two files both hold is taken once, and nothing
/// is summed or averaged across CPU models.
///
/// For stat the tables are "readings", "hosts", "totals", "metrics", "regions" and "spread"; for sweep "points" and
/// "spread"; for experiments "results" and "summary".
[[nodiscard]] Result merge(const std::vector<std::string>& paths);

}  // namespace pmukit
