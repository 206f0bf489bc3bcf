#include "pmukit/tools/results/latency_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/support/random.hpp"
#include "pmukit/tests/support/testing.hpp"

namespace pmukit {
namespace {

/// The textbook formula for the falling least-squares fit, which pools nothing.
double min_max_fit(std::span<const double> shares, std::size_t point) {
  double least = HUGE_VAL;
  for (std::size_t first = 1; first <= point; ++first) {
    double most = -HUGE_VAL;
    for (std::size_t last = point; last < shares.size(); ++last) {
      const auto part = shares.subspan(first, last - first + 1);
      most = std::max(most, std::accumulate(part.begin(), part.end(), 0.0) / static_cast<double>(part.size()));
    }
    least = std::min(least, most);
  }
  return std::clamp(least, 0.0, 1.0);
}

CurvePoint exact_point(std::uint64_t threshold, double share) { return {threshold, 1, Share{share, share, share}}; }

}  // namespace

BOOST_AUTO_TEST_SUITE(latency_fit)

BOOST_AUTO_TEST_CASE(the_fit_is_the_nearest_falling_curve) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<std::uint64_t> thresholds(2 + random.below(10));
    std::iota(thresholds.begin(), thresholds.end(), 3);
    std::vector<double> shares(thresholds.size());
    for (double& share : shares) share = static_cast<double>(random.below(1400)) / 1000 - 0.2;
    const FallingCurve curve(thresholds, shares);
    for (std::size_t point = 1; point < shares.size(); ++point)
      BOOST_TEST(std::abs(curve[point] - min_max_fit(shares, point)) < 1e-12);
  }
}

BOOST_AUTO_TEST_CASE(intervals_hold_the_true_figures_of_any_distribution) {
  Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<std::uint64_t> latencies;
    for (std::uint64_t mode = 4 + random.below(500); latencies.size() < 1001;) {
      if (random.below(200) == 0) mode = 4 + random.below(500);
      latencies.push_back(mode + random.below(mode / 4));
    }
    std::sort(latencies.begin(), latencies.end());
    std::vector<CurvePoint> points;
    for (std::uint64_t threshold = 4; threshold < 2048; threshold += 1 + random.below(threshold)) {
      const auto slower = latencies.end() - std::upper_bound(latencies.begin(), latencies.end(), threshold);
      points.push_back(exact_point(threshold, static_cast<double>(slower) / 1001));
    }
    const std::vector<std::uint64_t> percentiles{latencies[500], latencies[900], latencies[990]};
    std::vector<double> truths{std::accumulate(latencies.begin(), latencies.end(), 0.0) / 1001};
    truths.insert(truths.end(), percentiles.begin(), percentiles.end());
    const std::vector<LatencyFigure> summary = LatencyFit(3, points).summary();
    for (std::size_t i = 0; i < truths.size(); ++i) {
      const double low = summary[i].low.value_or(HUGE_VAL) - 1e-9, high = summary[i].high.value_or(0) + 1e-9;
      BOOST_TEST((low <= truths[i] && truths[i] <= high));
      BOOST_TEST((low <= summary[i].cycles && summary[i].cycles <= high));
    }
  }
}

BOOST_AUTO_TEST_CASE(what_lies_beyond_the_last_threshold_has_only_a_lower_end) {
  const std::vector<LatencyFigure> summary =
      LatencyFit(3, std::vector{exact_point(8, 0.4), exact_point(16, 0.2)}).summary();
  for (const LatencyFigure& figure : summary) {
    BOOST_TEST(figure.cycles.has_value() == (figure.name == "p50"));
    BOOST_TEST(figure.high.has_value() == (figure.name == "p50"));
  }
  BOOST_TEST(summary[3].low.value_or(0) == 17);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pmukit
