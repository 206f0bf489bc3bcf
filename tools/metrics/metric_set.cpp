#include "pmukit/tools/metrics/metric_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/metrics/scoped_sums.hpp"

namespace pmukit {
namespace {

bool is_on_cpus(std::string_view unit) { return unit == core_unit || unit == software_unit; }

/// The sums of one set of readings. Those that few formulas need are made when they are first asked for.
class MetricSums {
 public:
  MetricSums(std::span<const Reading> readings, const MetricMachine& machine)
      : readings_(readings), machine_(machine), whole_cores_(readings, machine) {}

  [[nodiscard]] const ScopedSums& whole_cores() const { return whole_cores_; }

  const ScopedSums& asked() {
    if (machine_.siblings.empty()) return whole_cores_;
    return asked_ ? *asked_ : asked_.emplace(without_siblings(readings_, machine_.siblings), machine_);
  }

  const ScopedSums& first() { return first_ ? *first_ : first_.emplace(first_boxes(readings_), machine_); }

  /// With each CPU's count replaced by that of its core.
  const ScopedSums& core_of_each() {
    if (core_of_each_) return *core_of_each_;
    std::vector<Reading> replaced;
    for (const Reading& reading : without_siblings(readings_, machine_.siblings)) {
      const auto core = machine_.core_of.find(reading.scope.number);
      if (reading.scope.level != Scope::Level::cpu || core == machine_.core_of.end()) continue;
      replaced.push_back(whole_cores_.at(reading.event, core->second).reading);
      replaced.back().event = reading.event;
      replaced.back().scope = reading.scope;
    }
    return core_of_each_.emplace(replaced, machine_);
  }

 private:
  std::span<const Reading> readings_;
  const MetricMachine& machine_;
  ScopedSums whole_cores_;
  std::optional<ScopedSums> asked_, first_, core_of_each_;
};

/// Works out one metric.
class MetricEvaluator {
 public:
  MetricEvaluator(const BoundGroup& bound, const Metric& metric, const MetricMachine& machine, MetricSums& all_sums,
                  std::optional<double> seconds)
      : bound_(bound),
        metric_(metric),
        machine_(machine),
        all_sums_(all_sums),
        per_core_(metric.finest == Scope::Level::core && bound.siblings == Siblings::counted),
        sums_(per_core_ ? all_sums.whole_cores() : all_sums.asked()),
        seconds_(seconds) {
    for (const std::string& variable : metric.events) {
      const auto input = bound.inputs.find(variable);
      if (input == bound.inputs.end()) continue;
      units_.insert(input->second.unit);
      std::size_t& first = is_on_cpus(input->second.unit) ? cpu_event_ : box_event_;
      if (first == no_event) first = input->second.event;
    }
  }

  void add_values(std::vector<MetricValue>& values) const {
    const Scope total = units_.contains(core_unit) ? bound_.total : Scope::total();
    // A socket's count cannot be set against that of one type of its cores.
    if (!bound_.has_inputs(metric_) || (total != Scope::total() && units_.size() > 1)) {
      values.push_back(blank(total));
      values.back().lack = Lack::unavailable;
      return;
    }
    for (const Scope::Level level : levels_below_total()) {
      for (const Scope& scope : sums_.scopes(std::min(cpu_event_, box_event_), level))
        values.push_back(value_in(scope));
    }
    values.push_back(value_in(Scope::total()));
    values.back().scope = total;
  }

 private:
  using Replicate = std::optional<std::size_t>;  ///< The batch of rounds to leave out.

  [[nodiscard]] std::vector<Scope::Level> levels_below_total() const {
    using enum Scope::Level;
    if (metric_.finest == total || (cpu_event_ == no_event) == (box_event_ == no_event)) return {};
    if (box_event_ != no_event && bound_.group.per_box && units_.size() == 1) return {box, node, socket};
    if (box_event_ != no_event && units_.size() == 1) return {node, socket};
    if (box_event_ != no_event || metric_.finest == socket) return {socket};
    // Stored counts may come by core or by socket.
    const Scope::Level parts = sums_.at(cpu_event_, Scope::total()).part_level;
    if (parts == core || parts == socket) return {parts};
    return per_core_ ? std::vector{core} : std::vector{cpu, thread};
  }

  /// The CPUs or boxes in a sum.
  [[nodiscard]] std::optional<double> parts_of(std::size_t event, std::string_view unit, const Scope& scope) const {
    using enum Scope::Level;
    const ScopedSums::Sum& sum = sums_.at(event, scope);
    const bool was_stored_summed = sum.part_level == total || sum.part_level == core || sum.part_level == socket;
    if (!was_stored_summed || (unit == energy_unit && sum.part_level == socket)) return sum.parts;
    if (is_on_cpus(unit)) return scope == Scope::total() ? machine_.cpus : std::nullopt;
    const auto sockets = sockets_in(scope);
    if ((unit != "cha" && unit != "cbox") || !sockets || !machine_.slices_per_socket) return std::nullopt;
    return *sockets * *machine_.slices_per_socket;
  }

  [[nodiscard]] std::optional<double> sockets_in(const Scope& scope) const {
    const std::size_t seen = sums_.at(box_event_, scope).sockets.size();
    return seen > 0 ? std::optional(static_cast<double>(seen)) : machine_.sockets;
  }

  [[nodiscard]] std::optional<double> given(const std::string& name, const Scope& scope) const {
    if (name == time_variable) return seconds_;
    if (name == tsc_variable) return machine_.tsc_hz;
    if (name == sockets_variable) return sockets_in(scope);
    const bool is_process = sums_.at(cpu_event_, scope).part_level == Scope::Level::process;
    if (name == cpus_variable && cpu_event_ != no_event && !is_process) return parts_of(cpu_event_, core_unit, scope);
    if (name == count_variable && !units_.empty() && !bound_.is_ambiguous(metric_))
      return parts_of(std::min(cpu_event_, box_event_), *units_.begin(), scope);
    return std::nullopt;
  }

  [[nodiscard]] std::optional<double> input(const Variable& variable, const Scope& scope, Replicate replicate) const {
    const auto found = bound_.inputs.find(variable.name);
    if (found == bound_.inputs.end()) return given(variable.name, scope);
    const auto& [event, unit] = found->second;
    if (variable.part == Variable::Part::count) return parts_of(event, unit, scope);
    const ScopedSums& sums = variable.part == Variable::Part::first  ? all_sums_.first()
                             : variable.part == Variable::Part::core ? all_sums_.core_of_each()
                                                                     : sums_;
    const Reading& reading = sums.at(event, scope).reading;
    if (counts_as_zero(variable.name, scope)) return 0;
    if (!has_value(reading.status)) return std::nullopt;
    if (replicate && *replicate < reading.replicates.size()) return reading.replicates[*replicate];
    return static_cast<double>(reading.value);
  }

  /// Formulas for cores with siblings take each core to have two threads.
  [[nodiscard]] bool lacks_a_sibling(const Scope& scope) const {
    if (!per_core_ || cpu_event_ == no_event) return false;
    const std::vector<Scope> cores =
        scope.level == Scope::Level::core ? std::vector{scope} : sums_.scopes(cpu_event_, Scope::Level::core);
    const auto is_odd = [&](const Scope& part) {
      const ScopedSums::Sum& sum = sums_.at(cpu_event_, part);
      return sum.part_level == Scope::Level::cpu && sum.parts % 2 != 0;
    };
    return is_odd(scope) || std::any_of(cores.begin(), cores.end(), is_odd);
  }

  [[nodiscard]] MetricValue blank(const Scope& scope) const {
    MetricValue found{.name = metric_.name, .group = bound_.group.name, .scope = scope, .unit = metric_.unit};
    for (const std::string& name : metric_.parameters) {
      if (bound_.group.parameters.at(name).is_assumed) found.assumes.push_back(name);
    }
    if (metric_.node) {
      found.level = metric_.node->level;
      found.parent = metric_.node->parent;
    }
    return found;
  }

  /// A box that the machine lacks, in a metric that has some other of its type.
  [[nodiscard]] bool counts_as_zero(const std::string& variable, const Scope& scope) const {
    const auto is_absent = [&](const std::string& name) {
      return sums_.at(bound_.inputs.at(name).event, scope).reading.status == Status::absent;
    };
    return bound_.group.zero_if_absent.contains(variable) && is_absent(variable) &&
           std::any_of(metric_.events.begin(), metric_.events.end(), [&](const std::string& other) {
             return bound_.inputs.at(other).unit == bound_.inputs.at(variable).unit && !is_absent(other);
           });
  }

  [[nodiscard]] MetricValue value_in(const Scope& scope) const {
    MetricValue found = blank(scope);
    std::size_t batches = 0;
    for (const std::string& variable : metric_.events) {
      const Reading& reading = sums_.at(bound_.inputs.at(variable).event, scope).reading;
      if (!counts_as_zero(variable, scope)) found.status = worse(found.status, reading.status);
      batches = std::max(batches, reading.replicates.size());
    }
    if (!has_value(found.status)) return found;

    bool lacks_input = lacks_a_sibling(scope);
    const auto inputs_without = [&](Replicate replicate) -> Group::Inputs {
      return [&, replicate](const Variable& variable) {
        const auto value = input(variable, scope, replicate);
        lacks_input = lacks_input || !value;
        return value;
      };
    };
    if (!lacks_input) found.value = bound_.group.evaluate(metric_, inputs_without(std::nullopt));
    if (!found.value) {
      found.lack = lacks_input ? Lack::unavailable : Lack::undefined;
      return found;
    }
    found.above_threshold = bound_.group.is_above_threshold(metric_, inputs_without(std::nullopt));
    std::vector<double> replicates;
    for (std::size_t batch = 0; batch < batches; ++batch) {
      if (const auto replicate = bound_.group.evaluate(metric_, inputs_without(batch)))
        replicates.push_back(*replicate);
    }
    if (replicates.size() == batches) found.interval = interval_of(*found.value, replicates);
    return found;
  }

  const BoundGroup& bound_;
  const Metric& metric_;
  const MetricMachine& machine_;
  MetricSums& all_sums_;
  bool per_core_;
  const ScopedSums& sums_;
  std::optional<double> seconds_;
  std::set<std::string_view> units_;
  std::size_t cpu_event_ = no_event;  ///< One of the metric's events on CPUs, and one in boxes.
  std::size_t box_event_ = no_event;
};

}  // namespace

bool BoundGroup::has_inputs(const Metric& metric) const {
  return std::all_of(metric.events.begin(), metric.events.end(),
                     [&](const std::string& variable) { return inputs.contains(variable); });
}

bool BoundGroup::is_ambiguous(const Metric& metric) const {
  if (!metric.uses_count || !has_inputs(metric)) return false;
  std::set<std::string_view> units;
  for (const std::string& variable : metric.events) {
    const std::string_view unit = inputs.at(variable).unit;
    units.insert(is_on_cpus(unit) ? core_unit : unit);
  }
  return units.size() > 1;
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

std::vector<MetricValue> MetricSet::values(std::span<const Reading> readings, std::optional<double> seconds) const {
  std::vector<MetricValue> values;
  if (groups.empty()) return values;
  MetricSums sums(readings, machine);
  for (const BoundGroup& bound : groups) {
    for (const Metric& metric : bound.group.metrics)
      MetricEvaluator(bound, metric, machine, sums, seconds).add_values(values);
  }
  return values;
}

bool MetricSet::needs_siblings() const {
  return std::any_of(groups.begin(), groups.end(), [](const BoundGroup& bound) {
    const auto& metrics = bound.group.metrics;
    return bound.siblings == Siblings::counted &&
           std::any_of(metrics.begin(), metrics.end(), [](const Metric& metric) { return metric.needs_siblings(); });
  });
}

}  // namespace pmukit
