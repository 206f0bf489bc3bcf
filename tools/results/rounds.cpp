#include "pmukit/tools/results/rounds.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace pmukit {
namespace {

constexpr std::size_t max_batches = 512;
constexpr std::size_t batches_for_trend = 30;

void add_slices(std::span<Slice> sums, std::span<const Slice> more) {
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = {sums[i].count + more[i].count, sums[i].exposure + more[i].exposure};
}

/// Half the interval of a sum of errors, one per batch.
double half_interval(std::span<const double> errors) {
  const auto n = static_cast<double>(errors.size());
  double squares = 0;
  double steps = 0;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    squares += errors[i] * errors[i];
    if (i > 0) steps += (errors[i] - errors[i - 1]) * (errors[i] - errors[i - 1]);
  }
  // Every round has every point, so a program's long phases cause no error, though they spread the rounds. The
  // differences between neighbours do not see them.
  if (errors.size() >= batches_for_trend) squares = std::min(squares, steps / 2);
  return student_95(n - 1) * std::sqrt(squares * n / (n - 1));
}

}  // namespace

double student_95(double degrees_of_freedom) {
  using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, Policy>(degrees_of_freedom), 0.975);
}

void Rounds::add(std::span<const Slice> round) {
  if (rounds_ == max_batches * rounds_per_batch_) {
    for (std::size_t i = 0; i < max_batches / 2; ++i) {
      add_slices(batches_[2 * i], batches_[2 * i + 1]);
      batches_[i].swap(batches_[2 * i]);
    }
    batches_.resize(max_batches / 2);
    rounds_per_batch_ *= 2;
  }
  if (rounds_++ % rounds_per_batch_ == 0) batches_.emplace_back(totals_.size());
  add_slices(batches_.back(), round);
  add_slices(totals_, round);
}

/// How far one batch moves a point's rate.
double Rounds::pull(const std::vector<Slice>& batch, std::size_t point) const {
  return (batch[point].count - rate(point) * batch[point].exposure) / totals_[point].exposure;
}

std::optional<double> Rounds::ratio(std::size_t point, std::optional<std::size_t> minus) const {
  const double value = (rate(point) - (minus ? rate(*minus) : 0)) / rate(0);
  return std::isfinite(value) && std::isfinite(rate(0)) ? std::optional(value) : std::nullopt;
}

std::optional<Share> Rounds::share(std::size_t point, std::optional<std::size_t> minus) const {
  const auto value = ratio(point, minus);
  if (!value) return std::nullopt;
  if (batches_.size() < 2) return Share{*value};
  std::vector<double> errors;
  errors.reserve(batches_.size());
  for (const auto& batch : batches_) {
    errors.push_back((pull(batch, point) - (minus ? pull(batch, *minus) : 0) - *value * pull(batch, 0)) / rate(0));
  }
  const double half = half_interval(errors);
  // Rounds that all counted nothing do not vary; with no event seen, up to three were to be expected.
  const double unseen = totals_[point].count == 0 ? 3 / totals_[point].exposure / rate(0) : 0;
  return Share{*value, *value - half, *value + std::max(half, unseen)};
}

}  // namespace pmukit
