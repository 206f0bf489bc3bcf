#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pmukit/tools/results/curve.hpp"
#include "pmukit/tools/results/falling_curve.hpp"

namespace pmukit {

/// What the shares of a sweep say about the distribution behind them.
class LatencyFit {
 public:
  /// All loads that count are slower than `reference`. Points without a share are passed over.
  LatencyFit(std::uint64_t reference, std::span<const CurvePoint> points);

  /// The fitted share at the reference or at a point that has one.
  [[nodiscard]] std::optional<double> at(std::uint64_t threshold) const;
  /// "mean", "p50", "p90" and "p99". An interval holds wherever in their bins the loads lie, and wherever in its own
  /// interval each share does.
  [[nodiscard]] std::vector<LatencyFigure> summary() const;

 private:
  struct Columns;
  explicit LatencyFit(const Columns& columns);

  [[nodiscard]] LatencyFigure mean() const;
  [[nodiscard]] LatencyFigure percentile(std::string_view name, double share_slower) const;

  FallingCurve fitted_, lowest_, highest_;
  bool has_intervals_;
};

}  // namespace pmukit
