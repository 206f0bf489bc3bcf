#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/results/interval.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// The one sum. An absent box stays out of it, and any other part with no value makes it null. `sum` starts as absent.
void add_to(Reading& sum, const Reading& part, long double factor = 1);

/// Sums readings by event and by the scope that `scope_of` gives them; with none, they are left out.
[[nodiscard]] std::vector<Reading> sum_readings(std::span<const Reading> readings,
                                                const std::function<std::optional<Scope>(const Scope&)>& scope_of);
[[nodiscard]] std::vector<Reading> socket_sums(std::span<const Reading> readings);
[[nodiscard]] std::vector<Reading> totals_of(std::span<const Reading> readings);

/// For readings that were taken of something other than a whole run of the subject.
void mark_subject_lost(std::span<Reading> readings);

/// That of an estimate, in whole counts.
[[nodiscard]] std::optional<Interval> count_interval(const Reading& reading);
/// The value, or null.
[[nodiscard]] Value value_of(const Reading& reading);

}  // namespace pmukit
