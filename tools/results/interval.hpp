#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace pmukit {

/// Where the truth lies, 19 times in 20.
struct Interval {
  double low = 0, high = 0;
};

/// The two-sided 95% point of Student's t.
[[nodiscard]] double student_95(double degrees_of_freedom);

/// The jackknife's interval, from what the value would be with each batch of rounds left out, in time order. That of
/// a function of readings comes from the function of their first replicates, of their second ones and so on, an exact
/// reading standing for all of its own. Nothing without replicates.
[[nodiscard]] std::optional<Interval> interval_of(double value, std::span<const double> replicates);

/// Adds an error that the rounds cannot show, of up to about `margin`. Errors with the same `cause` go together.
void widen(std::vector<double>& replicates, double margin, std::uint64_t cause);

}  // namespace pmukit
