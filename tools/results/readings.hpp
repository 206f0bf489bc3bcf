#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// The one sum. An absent box stays out of it, and any other part with no value makes it null. `sum` starts as absent.
void add_to(Reading& sum, const Reading& part, long double factor = 1);

/// Sums readings by event and by the scope that `scope_of` gives them; with none, they are left out.
[[nodiscard]] std::vector<Reading> sum_readings(std::span<const Reading> readings,
                                                const std::function<std::optional<Scope>(const Scope&)>& scope_of);
[[nodiscard]] std::vector<Reading> socket_sums(std::span<const Reading> readings);
[[nodiscard]] std::vector<Reading> totals_of(std::span<const Reading> readings);

/// The value, or null.
[[nodiscard]] Value value_of(const Reading& reading);

/// Where the truth lies, 19 times in 20.
struct Interval {
  double low = 0, high = 0;
};

/// The jackknife's interval. That of a function of readings comes from the function of their first replicates, of
/// their second ones and so on, an exact reading standing for all of its own. Nothing without replicates.
[[nodiscard]] std::optional<Interval> interval_of(double value, std::span<const double> replicates);

}  // namespace pmukit
