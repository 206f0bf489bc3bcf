#include "pmukit/tools/validate/verdict.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/tools/results/rounds.hpp"

namespace pmukit {
namespace {

/// A wide interval must miss by this many times its half before the miss is blamed on the event.
constexpr double convincing_errors = 4;
constexpr double share_that_is_zero = 0.001;

double difference_of(const Evidence& one) { return one.measured.value - one.expected; }

/// Nothing if it certainly differs.
std::optional<Verdict> agreement_of(const Evidence& one) {
  const double excess = difference_of(one);
  const double miss = one.bound == Bound::exactly ? std::abs(excess) : one.bound == Bound::at_most ? excess : -excess;
  // However wide an interval is, it does not matter on the right side of a bound.
  if (one.bound != Bound::exactly && miss + one.measured.error <= one.allowed) return Verdict::matches;
  if (one.measured.error <= one.allowed) return miss <= one.allowed ? std::optional(Verdict::matches) : std::nullopt;
  return miss <= one.allowed + convincing_errors * one.measured.error ? std::optional(Verdict::noisy) : std::nullopt;
}

double leeway_of(const Evidence& one) { return one.allowed + convincing_errors * one.measured.error; }

bool is_constant_offset(const Evidence& one, std::span<const Evidence> all) {
  const auto agrees = [&](const Evidence& other) {
    return std::abs(difference_of(other) - difference_of(one)) <= leeway_of(other) + leeway_of(one);
  };
  // On kernels with one expected count, a factor would explain it as well.
  const auto tells_from_factor = [&](const Evidence& other) {
    return other.expected != one.expected && !agreement_of(other);
  };
  return std::all_of(all.begin(), all.end(), agrees) && std::any_of(all.begin(), all.end(), tells_from_factor);
}

bool is_constant_factor(const Evidence& one, std::span<const Evidence> all) {
  const double factor = one.measured.value / one.expected;
  return std::all_of(all.begin(), all.end(), [&](const Evidence& other) {
    return other.expected == 0 || std::abs(other.measured.value / other.expected - factor) <=
                                      factor * (leeway_of(other) / other.expected + leeway_of(one) / one.expected);
  });
}

Verdict kind_of_difference(const Evidence& one, std::span<const Evidence> all) {
  if (std::abs(one.measured.value) <= share_that_is_zero * one.expected) return Verdict::zero;
  if (one.bound != Bound::exactly) return one.bound == Bound::at_most ? Verdict::also_counts : Verdict::scaled;
  if (is_constant_offset(one, all)) return Verdict::offset;
  if (one.expected == 0) return difference_of(one) > 0 ? Verdict::also_counts : Verdict::noisy;
  return difference_of(one) < 0 || is_constant_factor(one, all) ? Verdict::scaled : Verdict::also_counts;
}

}  // namespace

void Slope::add(const Slope& other, double factor) {
  value += factor * other.value;
  error = std::hypot(error, factor * other.error);
  overhead += factor * other.overhead;
}

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Slope fit_slope(std::span<const std::vector<double>> runs, double step) {
  const auto lengths = static_cast<double>(runs.size());
  const double middle = (lengths + 1) / 2;
  std::vector<std::pair<double, double>> points;
  double mean = 0, spread = 0, rise = 0;
  for (const std::vector<double>& counts : runs) {
    const auto [x, y] = points.emplace_back(static_cast<double>(points.size() + 1) - middle, median_of(counts));
    mean += y / lengths;
    spread += x * x;
    rise += x * y;
  }
  rise /= spread;
  double squares = 0;
  for (const auto& [x, y] : points) squares += std::pow(y - mean - rise * x, 2);
  const double freedom = lengths - 2;
  return {rise / step, student_95(freedom) * std::sqrt(squares / freedom / spread) / step, mean - rise * middle};
}

std::string_view to_string(Verdict verdict) {
  constexpr std::string_view names[] = {
      "conditions-not-met", "matches", "noisy", "also-counts", "scaled", "offset", "zero"};
  return names[static_cast<int>(verdict)];
}

std::string_view to_string(Bound bound) {
  constexpr std::string_view signs[] = {"=", "<=", ">="};
  return signs[static_cast<int>(bound)];
}

std::vector<Verdict> judge(std::span<const Evidence> kernels) {
  std::vector<Evidence> exact;
  std::copy_if(kernels.begin(), kernels.end(), std::back_inserter(exact),
               [](const Evidence& one) { return one.bound == Bound::exactly; });
  std::vector<Verdict> verdicts;
  for (const Evidence& one : kernels) {
    const auto agreement = agreement_of(one);
    verdicts.push_back(agreement ? *agreement : kind_of_difference(one, exact));
  }
  return verdicts;
}

}  // namespace pmukit
