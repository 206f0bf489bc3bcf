#include "pmukit/tools/metrics/metric_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Each event's readings, and their sums by socket and in total.
class ScopedSums {
 public:
  struct Sum {
    Reading reading{.status = Status::absent};
    int parts = 0;  ///< The CPUs or boxes in it.
  };

  explicit ScopedSums(std::span<const Reading> readings) {
    for (const Reading& reading : readings) {
      own_scopes_[reading.event].push_back(reading.scope);
      const Scope socket = reading.scope.whole_socket().value_or(reading.scope);
      for (const Scope& scope : std::set{reading.scope, socket, Scope::total()}) {
        Sum& sum = sums_[{reading.event, scope}];
        add_to(sum.reading, reading);
        if (reading.status != Status::absent) ++sum.parts;
      }
    }
  }

  [[nodiscard]] const Sum& at(std::size_t event, const Scope& scope) const {
    const auto found = sums_.find({event, scope});
    return found == sums_.end() ? nothing_ : found->second;
  }

  /// The scopes below the total in which an event's unit has metrics.
  [[nodiscard]] std::vector<Scope> scopes(std::size_t event, bool per_box) const {
    const auto own = own_scopes_.find(event);
    if (own == own_scopes_.end()) return {};
    std::vector<Scope> scopes;
    std::set<Scope> sockets;
    for (const Scope& scope : own->second) {
      using enum Scope::Level;
      if (scope.level == cpu || scope.level == thread || (scope.level == box && per_box)) scopes.push_back(scope);
      if (const auto whole = scope.whole_socket()) sockets.insert(*whole);
    }
    scopes.insert(scopes.end(), sockets.begin(), sockets.end());
    return scopes;
  }

 private:
  std::map<std::pair<std::size_t, Scope>, Sum> sums_;
  std::map<std::size_t, std::vector<Scope>> own_scopes_;
  Sum nothing_;
};

/// Works out one metric.
class MetricEvaluator {
 public:
  MetricEvaluator(const BoundGroup& bound, const Metric& metric, const MetricMachine& machine, const ScopedSums& sums,
                  double seconds)
      : bound_(bound), metric_(metric), machine_(machine), sums_(sums), seconds_(seconds) {
    for (const std::string& variable : metric.events) units_.insert(bound.inputs.at(variable).unit);
  }

  void add_values(std::vector<MetricValue>& values) const {
    const Scope total = units_.contains(core_unit) ? bound_.total : Scope::total();
    // A socket's count cannot be set against that of one type of its cores.
    if (total != Scope::total() && units_.size() > 1) {
      values.push_back({metric_.name, bound_.group.name, total, std::nullopt, metric_.unit});
      values.back().lack = Lack::unavailable;
      return;
    }
    for (const Scope& scope : scopes_below_total()) values.push_back(value_in(scope));
    values.push_back(value_in(Scope::total()));
    values.back().scope = total;
  }

 private:
  [[nodiscard]] std::vector<Scope> scopes_below_total() const {
    const std::size_t cpu_units = units_.count(core_unit) + units_.count(software_unit);
    if (units_.empty() || (cpu_units > 0 && cpu_units < units_.size())) return {};
    return sums_.scopes(bound_.inputs.at(*metric_.events.begin()).event, bound_.group.per_box && units_.size() == 1);
  }

  [[nodiscard]] const ScopedSums::Sum& sum_of(const std::string& variable, const Scope& scope) const {
    return sums_.at(bound_.inputs.at(variable).event, scope);
  }

  /// With `replicate`, as it would be without that batch of rounds.
  [[nodiscard]] std::optional<double> input(const Variable& variable, const Scope& scope,
                                            std::optional<std::size_t> replicate) const {
    if (variable.name == time_variable) return seconds_;
    if (variable.name == tsc_variable) return machine_.tsc_hz;
    if (variable.name == count_variable && !metric_.events.empty() && !bound_.is_ambiguous(metric_))
      return sum_of(*metric_.events.begin(), scope).parts;
    if (!metric_.events.contains(variable.name)) return std::nullopt;
    if (variable.part == Variable::Part::count) return sum_of(variable.name, scope).parts;
    if (variable.part != Variable::Part::value) return std::nullopt;
    const Reading& reading = sum_of(variable.name, scope).reading;
    if (replicate && *replicate < reading.replicates.size()) return reading.replicates[*replicate];
    return static_cast<double>(reading.value);
  }

  [[nodiscard]] MetricValue value_in(const Scope& scope) const {
    MetricValue found{metric_.name, bound_.group.name, scope, std::nullopt, metric_.unit};
    std::size_t batches = 0;
    for (const std::string& variable : metric_.events) {
      const Reading& reading = sum_of(variable, scope).reading;
      found.status = worse(found.status, reading.status);
      batches = std::max(batches, reading.replicates.size());
    }
    if (!has_value(found.status)) return found;

    bool lacks_input = false;
    const auto evaluate = [&](std::optional<std::size_t> replicate) {
      return bound_.group.evaluate(metric_, [&](const Variable& variable) {
        const auto value = input(variable, scope, replicate);
        lacks_input = lacks_input || !value;
        return value;
      });
    };
    found.value = evaluate(std::nullopt);
    if (!found.value) {
      found.lack = lacks_input ? Lack::unavailable : Lack::undefined;
      return found;
    }
    std::vector<double> replicates;
    for (std::size_t batch = 0; batch < batches; ++batch) {
      if (const auto replicate = evaluate(batch)) replicates.push_back(*replicate);
    }
    if (replicates.size() == batches) found.interval = interval_of(*found.value, replicates);
    return found;
  }

  const BoundGroup& bound_;
  const Metric& metric_;
  const MetricMachine& machine_;
  const ScopedSums& sums_;
  double seconds_;
  std::set<std::string_view> units_;
};

}  // namespace

bool BoundGroup::is_ambiguous(const Metric& metric) const {
  std::set<std::string_view> units;
  for (const std::string& variable : metric.events) {
    const std::string_view unit = inputs.at(variable).unit;
    units.insert(unit == software_unit ? core_unit : unit);
  }
  return metric.uses_count && units.size() > 1;
}

void MetricSet::add(BoundGroup bound) {
  const Group& group = bound.group;
  for (const std::string& note : group.notes) add_once(notes, fmt::format("{}: {}", group.name, note));
  for (const Metric& metric : group.metrics) {
    if (!bound.is_ambiguous(metric)) continue;
    std::vector<std::string> choices;
    for (const std::string& variable : metric.events) choices.push_back(fmt::format("count({})", variable));
    add_once(notes, fmt::format("{}: {} has no value, since its events are of several units and `count` could be "
                                "of any of them; write {}",
                                group.name, metric.name, join(choices, " or ")));
  }
  groups.push_back(std::move(bound));
}

std::vector<MetricValue> MetricSet::values(std::span<const Reading> readings, double seconds) const {
  std::vector<MetricValue> values;
  if (groups.empty()) return values;
  const ScopedSums sums(readings);
  for (const BoundGroup& bound : groups) {
    for (const Metric& metric : bound.group.metrics)
      MetricEvaluator(bound, metric, machine, sums, seconds).add_values(values);
  }
  return values;
}

}  // namespace pmukit
