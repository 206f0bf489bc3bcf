#pragma once

// What the rates of events on the same kernels say about each other.

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

/// What an event counts per iteration on each kernel; nothing where it was not measured.
using Rates = std::vector<std::optional<Slope>>;

/// Whether no kernel tells them apart, and on some both count.
[[nodiscard]] bool are_alike(const Rates& a, const Rates& b);
/// Pairs of `parts`, by index, whose rates add up to the whole's on every kernel. Neither is like the whole alone, and
/// of parts that are like each other only the first is tried.
[[nodiscard]] std::vector<std::pair<std::size_t, std::size_t>> pairs_that_add_up(const Rates& whole,
                                                                                 std::span<const Rates* const> parts);
/// Whether two rates differ by more than their intervals and `share` of the larger.
[[nodiscard]] bool rates_differ(const Slope& a, const Slope& b, double share);

}  // namespace pmukit
