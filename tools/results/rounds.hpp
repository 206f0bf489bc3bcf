#pragma once

#include <optional>
#include <span>
#include <vector>

namespace pmukit {

/// What one point counted in one round, and its exposure: cycles, time, or 1 for a whole run.
struct Slice {
  double count = 0;
  double exposure = 0;
};

struct Share {
  double value = 0;
  std::optional<double> low, high;  ///< The 95% interval, if there were rounds enough for one.
};

/// The two-sided 95% point of Student's t.
[[nodiscard]] double student_95(double degrees_of_freedom);

/// Rounds in which every point was measured once, in time order. Memory stays bounded: neighbours merge in pairs.
class Rounds {
 public:
  explicit Rounds(std::size_t points) : totals_(points) {}

  void add(std::span<const Slice> round);
  [[nodiscard]] std::size_t size() const { return rounds_; }
  [[nodiscard]] const Slice& total(std::size_t point) const { return totals_[point]; }

  /// The rate of `point`, less that of `minus`, over the rate of point 0. Nothing if a rate is unknown or the last is
  /// zero. It is not clamped: noise can take it below 0 or above 1.
  [[nodiscard]] std::optional<double> ratio(std::size_t point, std::optional<std::size_t> minus = std::nullopt) const;
  /// The same, with its interval from the variation between rounds.
  [[nodiscard]] std::optional<Share> share(std::size_t point, std::optional<std::size_t> minus = std::nullopt) const;

 private:
  [[nodiscard]] double rate(std::size_t point) const { return totals_[point].count / totals_[point].exposure; }
  [[nodiscard]] double pull(const std::vector<Slice>& batch, std::size_t point) const;

  std::vector<Slice> totals_;
  std::vector<std::vector<Slice>> batches_;
  std::size_t rounds_ = 0;
  std::size_t rounds_per_batch_ = 1;
};

}  // namespace pmukit
