#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace pmukit {

/// Runs have so many lengths: one step, two steps and so on.
inline constexpr std::size_t run_lengths = 5;

/// A count per iteration.
struct Slope {
  double value = 0;
  double error = 0;     ///< Half of its 95% interval.
  double overhead = 0;  ///< What a run of no iterations would count.

  /// Adds an independent slope, times `factor`.
  void add(const Slope& other, double factor = 1);
};

[[nodiscard]] double median_of(std::vector<double> values);

/// The least-squares line through the median of each `runs[k]`, which are counts of (k + 1) * `step` iterations. It
/// needs three lengths.
[[nodiscard]] Slope fit_slope(std::span<const std::vector<double>> runs, double step);

/// From the least to the most alarming.
enum class Verdict { conditions_not_met, matches, noisy, also_counts, scaled, offset, zero };

[[nodiscard]] std::string_view to_string(Verdict verdict);

/// How a count is to stand to what is expected.
enum class Bound { exactly, at_most, at_least };

/// "=", "<=" or ">=".
[[nodiscard]] std::string_view to_string(Bound bound);

/// What an event counted on one kernel, and what it should have.
struct Evidence {
  Slope measured;
  double expected = 0;
  double allowed = 0;  ///< The tolerance, in counts per iteration.
  Bound bound = Bound::exactly;
};

/// One verdict for each kernel of one event. Whether a difference is a factor, an offset or something else that it
/// counts can be told only from all of them together.
[[nodiscard]] std::vector<Verdict> judge(std::span<const Evidence> kernels);

}  // namespace pmukit
