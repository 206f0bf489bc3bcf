#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pmukit/tools/results/interval.hpp"

namespace pmukit {

/// What one point counted in one round, and its exposure: cycles, time, or 1 for a whole run.
struct Slice {
  double count = 0;
  double exposure = 0;
  double time = 0;  ///< By the clock on the wall, in any unit; 0 if it does not matter.
};

struct Share {
  double value = 0;
  std::optional<double> low, high;  ///< The 95% interval, if there were rounds enough for one.
};

inline constexpr std::size_t fewest_rounds = 5;

/// Rounds in which every point was measured once, in time order. Memory stays bounded: neighbours merge in pairs.
class Rounds {
 public:
  explicit Rounds(std::size_t points, std::size_t max_batches = 512) : totals_(points), max_batches_(max_batches) {}

  void add(std::span<const Slice> round);
  [[nodiscard]] std::size_t size() const { return rounds_; }
  [[nodiscard]] const Slice& total(std::size_t point) const { return totals_[point]; }

  /// The rate of `point`, less that of `minus`, over the rate of point 0. Nothing if a rate is unknown or the last is
  /// zero. It is not clamped: noise can take it below 0 or above 1.
  [[nodiscard]] std::optional<double> ratio(std::size_t point, std::optional<std::size_t> minus = std::nullopt) const;
  /// The same, with its interval from the variation between rounds.
  [[nodiscard]] std::optional<Share> share(std::size_t point, std::optional<std::size_t> minus = std::nullopt) const;
  /// What the point's rate would be with each batch of rounds left out.
  [[nodiscard]] std::vector<double> rate_replicates(std::size_t point) const;
  /// For each point, whether its slices saw enough of the work for a rate. Rounds count by the work in them.
  [[nodiscard]] std::vector<bool> enough_evidence() const;

 private:
  [[nodiscard]] double rate(std::size_t point) const { return totals_[point].count / totals_[point].exposure; }

  std::vector<Slice> totals_;
  std::size_t max_batches_;
  std::vector<std::vector<Slice>> batches_;
  std::size_t rounds_ = 0;
  std::size_t rounds_per_batch_ = 1;
};

}  // namespace pmukit
