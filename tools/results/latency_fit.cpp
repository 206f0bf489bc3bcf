#include "pmukit/tools/results/latency_fit.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {
namespace {

/// With more of the loads beyond the last threshold, their unknown latency would decide the mean.
constexpr double largest_unresolved_share = 0.01;

/// The mean if the loads of each bin lie at `position`, from 0 for its fastest latency to 1 for its slowest, and those
/// beyond the last threshold at `beyond`.
double mean_of(const FallingCurve& curve, double position, double beyond) {
  double mean = curve[curve.size() - 1] * beyond;
  for (std::size_t upper = 1; upper < curve.size(); ++upper) {
    const auto fastest = static_cast<double>(curve.threshold(upper - 1) + 1);
    const auto slowest = static_cast<double>(curve.threshold(upper));
    mean += (curve[upper - 1] - curve[upper]) * (fastest + position * (slowest - fastest));
  }
  return mean;
}

}  // namespace

struct LatencyFit::Columns {
  std::vector<std::uint64_t> thresholds;
  std::vector<double> shares{1}, lows{1}, highs{1};
  bool has_intervals = true;

  Columns(std::uint64_t reference, std::span<const CurvePoint> points) : thresholds{reference} {
    for (const CurvePoint& point : points) {
      if (!point.share || point.threshold <= thresholds.back()) continue;
      thresholds.push_back(point.threshold);
      shares.push_back(point.share->value);
      lows.push_back(point.share->low.value_or(shares.back()));
      highs.push_back(point.share->high.value_or(shares.back()));
      has_intervals = has_intervals && point.share->low && point.share->high;
    }
  }
};

LatencyFit::LatencyFit(std::uint64_t reference, std::span<const CurvePoint> points)
    : LatencyFit(Columns(reference, points)) {}

// Fitting keeps the order of curves, so the fits of the bounds enclose that of the shares.
LatencyFit::LatencyFit(const Columns& columns)
    : fitted_(columns.thresholds, columns.shares),
      lowest_(columns.thresholds, columns.lows),
      highest_(columns.thresholds, columns.highs),
      has_intervals_(columns.has_intervals && columns.thresholds.size() > 1) {}

std::optional<double> LatencyFit::at(std::uint64_t threshold) const {
  const auto point = fitted_.point_at(threshold);
  return point ? std::optional(fitted_[*point]) : std::nullopt;
}

std::vector<LatencyFigure> LatencyFit::summary() const {
  return {mean(), percentile("p50", 0.5), percentile("p90", 0.1), percentile("p99", 0.01)};
}

LatencyFigure LatencyFit::mean() const {
  const auto last = static_cast<double>(fitted_.threshold(fitted_.size() - 1));
  const double unresolved = fitted_[fitted_.size() - 1];
  LatencyFigure mean{"mean"};
  if (has_intervals_) mean.low = mean_of(lowest_, 0, last + 1);
  if (unresolved > largest_unresolved_share) return mean;
  // The few that were seen beyond it are taken to lie in the next octave, and at worst where the hardware's scale ends.
  const double worst = unresolved > 0 ? static_cast<double>(latency_threshold.max()) : 0;
  mean.cycles = mean_of(fitted_, 0.5, 1.5 * last);
  if (has_intervals_) mean.high = mean_of(highest_, 1, std::max(worst, 2 * last));
  return mean;
}

LatencyFigure LatencyFit::percentile(std::string_view name, double share_slower) const {
  LatencyFigure figure{name, fitted_.latency_exceeded_by(share_slower)};
  if (!has_intervals_) return figure;
  figure.low = static_cast<double>(lowest_.threshold(lowest_.first_at_most(share_slower) - 1) + 1);
  if (const std::size_t upper = highest_.first_at_most(share_slower); upper < highest_.size())
    figure.high = static_cast<double>(highest_.threshold(upper));
  return figure;
}

}  // namespace pmukit
