#include "pmukit/tools/results/stored_result.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/scope.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/results/latency_fit.hpp"

namespace pmukit {
namespace {

std::uint64_t stored_threshold(const Value& value) {
  constexpr double highest = 1e18;
  return static_cast<std::uint64_t>(std::clamp(value.number().value_or(0), 0.0, highest));
}

}  // namespace

StoredResult::StoredResult(std::string label, Value json) : label_(std::move(label)), json_(std::move(json)) {
  const bool is_measurement = json_["schema"].number() == 1.0 && json_["spread"].is_null();
  if (!is_measurement || (!is_sweep() && json_["totals"].is_null()))
    bad_input("{} is not the JSON of a sweep or of stat. Make one with -o FILE.json", label_);
  for (const Value& row : items_of(json_["points"])) {
    CurvePoint& point = points_.emplace_back(CurvePoint{stored_threshold(row["threshold"])});
    if (const auto share = row["share"].number())
      point.share = Share{*share, row["low"].number(), row["high"].number()};
  }
  std::stable_sort(points_.begin(), points_.end(),
                   [](const auto& a, const auto& b) { return a.threshold < b.threshold; });
}

std::string StoredResult::kind() const {
  return !is_sweep() ? "counts" : is_latency() ? "a sweep of load latency" : "a sweep over " + json_["field"].text();
}

std::optional<double> StoredResult::core_hz() const {
  const auto hz = json_["machine"]["core_hz"].number();
  return hz > 0.0 ? hz : std::nullopt;
}

std::uint64_t StoredResult::reference() const { return stored_threshold(json_["reference"]["threshold"]); }

void StoredResult::add_latencies(std::vector<Quantity>& quantities) const {
  std::vector<Quantity> in_cycles;
  for (const Value& row : items_of(json_["summary"]))
    in_cycles.push_back(
        {row["name"].text(), "cycles", row["cycles"].number(), row["low"].number(), row["high"].number(), true});
  if (in_cycles.empty()) {
    for (const LatencyFigure& figure : LatencyFit(reference(), points_).summary())
      in_cycles.push_back({std::string(figure.name), "cycles", figure.cycles, figure.low, figure.high, true});
  }
  for (const Quantity& one : core_hz() ? in_cycles : std::vector<Quantity>()) {
    quantities.push_back({one.name, "ns", in_nanoseconds(one.value, core_hz()), in_nanoseconds(one.low, core_hz()),
                          in_nanoseconds(one.high, core_hz()), true});
  }
  quantities.insert(quantities.end(), in_cycles.begin(), in_cycles.end());
}

// A count of one run is exact, and yet says nothing of how much the next run would differ.
void StoredResult::add_counts(std::vector<Quantity>& quantities) const {
  const double repeats = json_["repeats"].number().value_or(1);
  for (const auto& [table, name_key] : {std::pair{"totals", "event"}, {"metrics", "name"}}) {
    for (const Value& row : items_of(json_[table])) {
      const std::string scope = row["scope"].text();
      if (!names_a_total(scope)) continue;
      Quantity quantity{row[name_key].text() + (scope == "total" ? "" : " on " + scope), row["unit"].text(),
                        row["value"].number(), row["low"].number(), row["high"].number()};
      if (const auto deviation = row["stddev"].number(); deviation && quantity.value && repeats > 1) {
        const double half = student_95(repeats - 1) * *deviation / std::sqrt(repeats);
        quantity.low = std::min(*quantity.value - half, quantity.low.value_or(HUGE_VAL));
        quantity.high = std::max(*quantity.value + half, quantity.high.value_or(-HUGE_VAL));
      }
      quantities.push_back(std::move(quantity));
    }
  }
  quantities.push_back({"elapsed", "s", json_["seconds"].number()});
}

std::vector<StoredResult::Quantity> StoredResult::quantities() const {
  std::vector<Quantity> all;
  if (is_latency()) add_latencies(all);
  if (!is_sweep()) add_counts(all);
  for (const auto& [key, unit] : {std::pair{"ns_per_access", "ns"}, {"bytes_per_second", "B/s"}}) {
    if (const auto value = json_["workload"][key].number()) all.push_back({key, unit, value});
  }
  return all;
}

}  // namespace pmukit
