#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace pmukit {

/// The share of loads slower than each of some thresholds, as it must be: 1 at the first, never rising, never below 0.
class FallingCurve {
 public:
  /// The nearest such curve to `shares`, by least squares. The thresholds ascend, and the first share is not used.
  FallingCurve(std::span<const std::uint64_t> thresholds, std::span<const double> shares);

  [[nodiscard]] std::size_t size() const { return shares_.size(); }
  [[nodiscard]] std::uint64_t threshold(std::size_t point) const { return thresholds_[point]; }
  [[nodiscard]] double operator[](std::size_t point) const { return shares_[point]; }
  [[nodiscard]] std::optional<std::size_t> point_at(std::uint64_t threshold) const;

  /// The first point at which it has fallen to `share`, which is under 1; size() if it never does.
  [[nodiscard]] std::size_t first_at_most(double share) const;
  /// The latency that `share` of the loads exceed, if those of a bin are spread evenly over it. Nothing if it lies
  /// beyond the last threshold.
  [[nodiscard]] std::optional<double> latency_exceeded_by(double share) const;

 private:
  std::vector<std::uint64_t> thresholds_;
  std::vector<double> shares_;
};

}  // namespace pmukit
