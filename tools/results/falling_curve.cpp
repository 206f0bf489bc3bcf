#include "pmukit/tools/results/falling_curve.hpp"

#include <algorithm>

namespace pmukit {

// Neighbours that rise are pooled to their mean until none does.
FallingCurve::FallingCurve(std::span<const std::uint64_t> thresholds, std::span<const double> shares)
    : thresholds_(thresholds.begin(), thresholds.end()), shares_{1} {
  struct Pool {
    double sum;
    std::size_t points;
    [[nodiscard]] double mean() const { return sum / static_cast<double>(points); }
  };
  std::vector<Pool> pools;
  for (const double share : shares.subspan(1)) {
    Pool pool{share, 1};
    for (; !pools.empty() && pools.back().mean() < pool.mean(); pools.pop_back())
      pool = {pool.sum + pools.back().sum, pool.points + pools.back().points};
    pools.push_back(pool);
  }
  for (const Pool& pool : pools) shares_.insert(shares_.end(), pool.points, std::clamp(pool.mean(), 0.0, 1.0));
}

std::optional<std::size_t> FallingCurve::point_at(std::uint64_t threshold) const {
  const auto [first, last] = std::equal_range(thresholds_.begin(), thresholds_.end(), threshold);
  return first != last ? std::optional<std::size_t>(first - thresholds_.begin()) : std::nullopt;
}

std::size_t FallingCurve::first_at_most(double share) const {
  return std::partition_point(shares_.begin() + 1, shares_.end(), [&](double own) { return own > share; }) -
         shares_.begin();
}

std::optional<double> FallingCurve::latency_exceeded_by(double share) const {
  const std::size_t upper = first_at_most(share);
  if (upper == size()) return std::nullopt;
  // The bin holds the whole numbers above its lower threshold, up to and including its upper one.
  const auto fastest = static_cast<double>(thresholds_[upper - 1] + 1);
  const double part_of_bin = (shares_[upper - 1] - share) / (shares_[upper - 1] - shares_[upper]);
  return fastest + part_of_bin * (static_cast<double>(thresholds_[upper]) - fastest);
}

}  // namespace pmukit
