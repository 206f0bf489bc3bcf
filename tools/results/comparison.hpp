#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/results/lines.hpp"
#include "pmukit/tools/results/stored_result.hpp"

namespace pmukit {

inline constexpr std::size_t max_compared = 32;

[[nodiscard]] StoredResult load_result(const std::string& path);

/// Sets each result against the first. Tables: "conditions", those that differ; "differences"; for sweeps "points".
[[nodiscard]] Result compare(std::span<const StoredResult> results);
/// The curves of sweeps over one another, or counts as a share of the first's.
[[nodiscard]] Lines comparison_lines(std::span<const StoredResult> results);

}  // namespace pmukit
