#include "pmukit/tools/results/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace pmukit {
namespace {

void add_slices(std::span<Slice> sums, std::span<const Slice> more) {
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = {sums[i].count + more[i].count, sums[i].exposure + more[i].exposure, sums[i].time + more[i].time};
}

double size_of(const Slice& slice) { return slice.exposure; }
double density_of(const Slice& slice) { return slice.time > 0 ? slice.exposure / slice.time : 0; }

/// Tells how much of all work came in slices unlike those of one point: much larger ones, or much denser ones.
class UnseenWork {
 public:
  using Measure = double (*)(const Slice&);

  UnseenWork(const std::vector<std::vector<Slice>>& batches, Measure measure) : batches_(batches), measure_(measure) {
    for (const auto& batch : batches) {
      for (const Slice& slice : batch) work_from_.emplace_back(measure(slice), slice.exposure);
    }
    std::sort(work_from_.begin(), work_from_.end());
    for (std::size_t i = work_from_.size(); i-- > 1;) work_from_[i - 1].second += work_from_[i].second;
  }

  /// The share of it in slices that measure more than four times what the point has met three times.
  [[nodiscard]] double share(std::size_t point) const {
    std::vector<double> own;
    own.reserve(batches_.size());
    for (const auto& batch : batches_) own.push_back(measure_(batch[point]));
    std::nth_element(own.begin(), own.begin() + 2, own.end(), std::greater());
    const auto unlike = std::upper_bound(work_from_.begin(), work_from_.end(), std::pair(4 * own[2], HUGE_VAL));
    return unlike != work_from_.end() ? unlike->second / work_from_[0].second : 0;
  }

 private:
  const std::vector<std::vector<Slice>>& batches_;
  Measure measure_;
  std::vector<std::pair<double, double>> work_from_;  // Each measure, ascending, and the work from there on.
};

}  // namespace

void Rounds::add(std::span<const Slice> round) {
  if (rounds_ == max_batches_ * rounds_per_batch_) {
    for (std::size_t i = 0; i < max_batches_ / 2; ++i) {
      add_slices(batches_[2 * i], batches_[2 * i + 1]);
      batches_[i].swap(batches_[2 * i]);
    }
    batches_.resize(max_batches_ / 2);
    rounds_per_batch_ *= 2;
  }
  if (rounds_++ % rounds_per_batch_ == 0) batches_.emplace_back(totals_.size());
  add_slices(batches_.back(), round);
  add_slices(totals_, round);
}

std::vector<double> Rounds::rate_replicates(std::size_t point) const {
  const Slice& all = totals_[point];
  std::vector<double> rates;
  rates.reserve(batches_.size());
  for (const auto& batch : batches_) {
    const double exposure = all.exposure - batch[point].exposure;
    rates.push_back(exposure > 0 ? (all.count - batch[point].count) / exposure : 0);
  }
  return rates;
}

std::vector<bool> Rounds::enough_evidence() const {
  // Dense slices are bursts, which may be of any nature. Long ones only mean that we were kept waiting.
  constexpr double most_in_bursts = 0.05;
  constexpr double most_in_long_slices = 0.3;
  constexpr double least_worth = fewest_rounds - 0.5;  // Slices are never quite equal.
  std::vector<bool> enough(totals_.size());
  if (batches_.size() < fewest_rounds) return enough;
  const UnseenWork in_bursts(batches_, density_of);
  const UnseenWork in_long_slices(batches_, size_of);
  for (std::size_t point = 0; point < totals_.size(); ++point) {
    double squares = 0;
    for (const auto& batch : batches_) squares += batch[point].exposure * batch[point].exposure;
    // As how many equal slices these would tell as much (Kish).
    const double worth = squares > 0 ? totals_[point].exposure * totals_[point].exposure / squares : 0;
    enough[point] = worth >= least_worth && in_bursts.share(point) <= most_in_bursts &&
                    in_long_slices.share(point) <= most_in_long_slices;
  }
  return enough;
}

std::optional<double> Rounds::ratio(std::size_t point, std::optional<std::size_t> minus) const {
  const double value = (rate(point) - (minus ? rate(*minus) : 0)) / rate(0);
  return std::isfinite(value) && std::isfinite(rate(0)) ? std::optional(value) : std::nullopt;
}

std::optional<Share> Rounds::share(std::size_t point, std::optional<std::size_t> minus) const {
  const auto value = ratio(point, minus);
  if (!value) return std::nullopt;
  std::vector<double> replicates = rate_replicates(point);
  const std::vector<double> references = rate_replicates(0);
  const std::vector<double> less = minus ? rate_replicates(*minus) : std::vector<double>(replicates.size());
  for (std::size_t i = 0; i < replicates.size(); ++i) replicates[i] = (replicates[i] - less[i]) / references[i];
  const auto interval = interval_of(*value, replicates);
  if (!interval) return Share{*value};
  // Rounds that all counted nothing do not vary; with no event seen, up to three were to be expected.
  const double unseen = totals_[point].count == 0 ? 3 / totals_[point].exposure / rate(0) : 0;
  return Share{*value, interval->low, std::max(interval->high, *value + unseen)};
}

}  // namespace pmukit
