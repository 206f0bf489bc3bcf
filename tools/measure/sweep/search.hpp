#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pmukit/tools/results/rounds.hpp"

namespace pmukit {

/// The thresholds that `--thresholds auto` may try: 3, then eight to the octave up to 2048.
[[nodiscard]] std::vector<std::uint64_t> search_thresholds();

/// For each threshold, the one to measure in its place. Powers of two are always measured. Those between them are
/// while their octave holds loads, or may; otherwise the octave's upper end counts the same. So the search follows a
/// program into its later phases, and every round serves the result.
[[nodiscard]] std::vector<std::size_t> stand_ins(std::span<const std::uint64_t> thresholds, const Rounds& rounds);

/// A step of the distribution.
struct Mode {
  double latency = 0;            ///< Its median, in core cycles.
  std::size_t from = 0, to = 0;  ///< The points between which it lies.
  Share share;
};

[[nodiscard]] std::vector<Mode> find_modes(std::span<const std::uint64_t> thresholds, const Rounds& rounds);

}  // namespace pmukit
