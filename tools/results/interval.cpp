#include "pmukit/tools/results/interval.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

#include "pmukit/msr/support/random.hpp"

namespace pmukit {
namespace {

constexpr std::size_t batches_for_trend = 30;

/// A variance that rests on a few large errors is as uncertain as one from that few batches (Satterthwaite).
double degrees_of_freedom(double batches, double squares, double fourth_powers) {
  const double scatter = fourth_powers - squares * squares / batches;
  return scatter > 0 ? std::clamp(2 * squares * squares / scatter - 1, 1.0, batches - 1) : batches - 1;
}

}  // namespace

double student_95(double degrees_of_freedom) {
  using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, Policy>(degrees_of_freedom), 0.975);
}

std::optional<Interval> interval_of(double value, std::span<const double> replicates) {
  if (replicates.size() < 2) return std::nullopt;
  const auto batches = static_cast<double>(replicates.size());
  const double mean = std::accumulate(replicates.begin(), replicates.end(), 0.0) / batches;
  double squares = 0;
  double fourth_powers = 0;
  double steps = 0;
  for (std::size_t i = 0; i < replicates.size(); ++i) {
    const double square = (replicates[i] - mean) * (replicates[i] - mean);
    squares += square;
    fourth_powers += square * square;
    if (i > 0) steps += (replicates[i] - replicates[i - 1]) * (replicates[i] - replicates[i - 1]);
  }
  if (!std::isfinite(fourth_powers)) return std::nullopt;
  double freedom = degrees_of_freedom(batches, squares, fourth_powers);
  // Every round has every pass, so a program's long phases cause no error, though they spread the rounds. The
  // differences between neighbours do not see them, and serve where such phases plainly show.
  if (replicates.size() >= batches_for_trend && steps < squares) {
    squares = steps / 2;
    freedom = std::max(freedom * 2 / 3, 1.0);
  }
  const double margin = student_95(std::floor(freedom)) * std::sqrt(squares * (batches - 1) / batches);
  return Interval{value - margin, value + margin};
}

void widen(std::vector<double>& replicates, double margin, std::uint64_t cause) {
  Random signs(cause);
  const double step = margin / 2 / std::sqrt(static_cast<double>(replicates.size()));
  // In pairs of opposite signs, so that no choice of signs is a mere shift.
  for (std::size_t i = 1; i < replicates.size(); i += 2) {
    const double shift = signs.below(2) == 0 ? step : -step;
    replicates[i - 1] += shift;
    replicates[i] -= shift;
  }
}

}  // namespace pmukit
