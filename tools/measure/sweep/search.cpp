#include "pmukit/tools/measure/sweep/search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/tools/results/falling_curve.hpp"

namespace pmukit {
namespace {

constexpr std::size_t rounds_before_pruning = 4;
constexpr double empty_octave = 0.01;
constexpr double smallest_mode = 0.03;
constexpr double mode_width = 1.25;

FallingCurve fitted_curve(std::span<const std::uint64_t> thresholds, const Rounds& rounds) {
  std::vector<double> shares(thresholds.size());
  for (std::size_t point = 0; point < shares.size(); ++point) shares[point] = rounds.ratio(point).value_or(0);
  return {thresholds, shares};
}

}  // namespace

std::vector<std::uint64_t> search_thresholds() {
  std::vector<std::uint64_t> thresholds{min_latency_threshold};
  for (int eighths = 2 * 8; eighths <= 11 * 8; ++eighths) {
    const std::uint64_t threshold = std::llround(std::exp2(eighths / 8.0));
    if (threshold != thresholds.back()) thresholds.push_back(threshold);
  }
  return thresholds;
}

std::vector<std::size_t> stand_ins(std::span<const std::uint64_t> thresholds, const Rounds& rounds) {
  std::vector<std::size_t> measured(thresholds.size());
  for (std::size_t point = 1, lower = 0; point < thresholds.size(); ++point) {
    measured[point] = point;
    if (!std::has_single_bit(thresholds[point])) continue;
    if (rounds.size() >= rounds_before_pruning && rounds.ratio(lower, point).value_or(1) < empty_octave) {
      std::fill_n(measured.begin() + static_cast<std::ptrdiff_t>(lower + 1), point - lower, point);
    }
    lower = point;
  }
  return measured;
}

std::vector<Mode> find_modes(std::span<const std::uint64_t> thresholds, const Rounds& rounds) {
  const FallingCurve curve = fitted_curve(thresholds, rounds);
  std::vector<std::size_t> bins;  // Each by its upper point, the fullest first.
  for (std::size_t upper = 1; upper < curve.size(); ++upper) bins.push_back(upper);
  std::stable_sort(bins.begin(), bins.end(),
                   [&](auto a, auto b) { return curve[a - 1] - curve[a] > curve[b - 1] - curve[b]; });
  std::vector<bool> taken(curve.size() + 1);
  std::vector<Mode> modes;
  for (const std::size_t peak : bins) {
    if (taken[peak]) continue;
    Mode mode{.from = peak - 1, .to = peak};
    const auto middle = static_cast<double>(thresholds[peak]);
    while (mode.from > 0 && !taken[mode.from] && static_cast<double>(thresholds[mode.from]) * mode_width >= middle)
      --mode.from;
    while (mode.to + 1 < curve.size() && !taken[mode.to + 1] &&
           static_cast<double>(thresholds[mode.to + 1]) <= middle * mode_width)
      ++mode.to;
    const auto share = rounds.share(mode.from, mode.to);
    if (!share || curve[mode.from] - curve[mode.to] < smallest_mode || share->low.value_or(1) <= 0) continue;
    // The flank of a higher peak is no step of its own.
    const bool flank = (mode.from == peak - 1 && taken[mode.from]) || (mode.to == peak && taken[mode.to + 1]);
    for (std::size_t bin = mode.from + 1; bin <= mode.to; ++bin) taken[bin] = true;
    if (flank) continue;
    mode.share = *share;
    mode.latency = std::round(curve.latency_exceeded_by((curve[mode.from] + curve[mode.to]) / 2).value_or(middle));
    modes.push_back(mode);
  }
  std::sort(modes.begin(), modes.end(), [](const Mode& a, const Mode& b) { return a.from < b.from; });
  return modes;
}

}  // namespace pmukit
