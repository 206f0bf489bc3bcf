#include "pmukit/tools/results/readings.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace pmukit {

void add_to(Reading& sum, const Reading& part, long double factor) {
  if (part.status == Status::absent) return;
  sum.status = sum.status == Status::absent ? part.status : worse(sum.status, part.status);
  if (sum.replicates.size() < part.replicates.size())
    sum.replicates.resize(part.replicates.size(), static_cast<double>(sum.value));
  for (std::size_t i = 0; i < sum.replicates.size(); ++i)
    sum.replicates[i] += static_cast<double>(factor * (i < part.replicates.size() ? part.replicates[i] : part.value));
  sum.value += factor * part.value;
  sum.counted = std::max(sum.counted, part.counted);
  sum.time_share = std::min(sum.time_share, part.time_share);
}

std::vector<Reading> sum_readings(std::span<const Reading> readings,
                                  const std::function<std::optional<Scope>(const Scope&)>& scope_of) {
  std::vector<Reading> sums;
  std::map<std::pair<std::size_t, Scope>, std::size_t> place;
  for (const Reading& reading : readings) {
    const std::optional<Scope> scope = scope_of(reading.scope);
    if (!scope) continue;
    const auto [entry, is_new] = place.try_emplace({reading.event, *scope}, sums.size());
    if (is_new) sums.push_back({reading.event, *scope, 0, Status::absent});
    add_to(sums[entry->second], reading);
  }
  std::stable_sort(sums.begin(), sums.end(), [](const Reading& a, const Reading& b) { return a.event < b.event; });
  return sums;
}

std::vector<Reading> socket_sums(std::span<const Reading> readings) {
  return sum_readings(readings, &Scope::whole_socket);
}

std::vector<Reading> totals_of(std::span<const Reading> readings) {
  return sum_readings(readings, [](const Scope&) { return Scope::total(); });
}

void mark_subject_lost(std::span<Reading> readings) {
  for (Reading& reading : readings) {
    if (reading.status != Status::absent) reading.status = worse(reading.status, Status::subject_lost);
  }
}

std::optional<Interval> count_interval(const Reading& reading) {
  const auto value = static_cast<double>(reading.value);
  const auto interval = reading.status == Status::estimated ? interval_of(value, reading.replicates) : std::nullopt;
  if (!interval) return std::nullopt;
  // Only a difference of events can be negative.
  return Interval{std::floor(value < 0 ? interval->low : std::max(interval->low, 0.0)), std::ceil(interval->high)};
}

Value value_of(const Reading& reading) { return has_value(reading.status) ? Value(reading.value) : Value(); }

}  // namespace pmukit
