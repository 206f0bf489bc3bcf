#include "pmukit/tools/measure/descent.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/tools/metrics/topdown.hpp"

namespace pmukit {
namespace {

const BoundGroup& tree_of(const MetricSet& metrics) {
  return *std::find_if(metrics.groups.begin(), metrics.groups.end(),
                       [](const BoundGroup& bound) { return bound.group.name == topdown_group_name; });
}

bool lacks_turns(const Reading& reading) {
  return reading.status == Status::too_short || reading.status == Status::not_counted;
}

/// What an event counted in the stages that it took part in, and the cycles of those stages.
struct LateCount {
  Reading sum{.status = Status::absent};
  long double cycles = 0;
};

}  // namespace

Descent::Descent(Selection& selection, const MetricSet& metrics)
    : selection_(selection), metrics_(metrics), tree_(tree_of(metrics)) {
  Counters below_top;
  for (const BoundGroup& bound : metrics.groups) {
    for (const Metric& metric : bound.group.metrics)
      add_counters(bound, metric, &bound == &tree_ && metric.node && metric.node->level > 1 ? below_top : throughout_);
  }
  for (std::size_t event = 0; event < selection.events.size(); ++event) {
    if (below_top.contains(event)) selection.events[event].left_out = false;  // An earlier run may have left it out.
    if (!below_top.contains(event) || event < metrics.first_own_event) throughout_.insert(event);
  }
  for (const char* name :
       {"CPU_CLK_UNHALTED.THREAD_ANY", "CPU_CLK_UNHALTED.CORE", "CPU_CLK_UNHALTED.THREAD", "TOPDOWN.SLOTS"}) {
    if (const auto input = tree_.inputs.find(name); input != tree_.inputs.end() && cycles_ == no_event)
      cycles_ = selection.counters_of(input->second.event).front();
  }
  if (cycles_ != no_event) throughout_.insert(cycles_);
}

void Descent::add_counters(const BoundGroup& bound, const Metric& metric, Counters& counters) const {
  if (!bound.has_inputs(metric)) return;
  for (const std::string& variable : metric.events) {
    for (const std::size_t counter : selection_.counters_of(bound.inputs.at(variable).event)) counters.insert(counter);
  }
}

Descent::Counters Descent::counters_on_path(const Measurement& measured) const {
  const std::vector<MetricValue> values =
      metrics_.values(shown_readings(selection_, measured.readings), in_seconds(measured.elapsed));
  std::set<std::string> parents;
  for (const TopdownTree::Node& node : TopdownTree(tree_.group, values).path_to_bottleneck())
    parents.insert(node.metric->name);
  Counters counters;
  for (const Metric& metric : tree_.group.metrics) {
    // Retiring is over its threshold if a child of it is, so that child is looked at in any case.
    const bool is_wanted = metric.node && (parents.contains(metric.node->parent) || metric.node->parent == "Retiring");
    if (is_wanted) add_counters(tree_, metric, counters);
  }
  return counters;
}

std::optional<std::vector<std::size_t>> Descent::steer(const Measurement& stage) {
  if (stages_.empty()) {
    wanted_ = throughout_;
  } else {
    stages_.back() = stage.readings;
    const bool is_too_early = std::any_of(stage.readings.begin(), stage.readings.end(), [&](const Reading& reading) {
      return wanted_.contains(reading.event) && lacks_turns(reading);
    });
    if (is_too_early || stage.elapsed < next_look_) return std::nullopt;
    next_look_ = stage.elapsed + stage.elapsed / 2;  // Working the tree out takes time from a settled run.
    const std::size_t before = wanted_.size();
    wanted_.merge(counters_on_path(stage));
    if (wanted_.size() == before) return std::nullopt;
  }
  stages_.emplace_back();
  next_look_ = 0;
  return std::vector(wanted_.begin(), wanted_.end());
}

// Each is scaled by the cycles of its CPU, so that its ratio to them is the one that was seen.
std::vector<Reading> Descent::late_estimates(std::span<const Reading> whole_run) const {
  const auto cycles_by_scope = [&](std::span<const Reading> readings) {
    std::map<Scope, long double> cycles;
    for (const Reading& reading : readings) {
      if (reading.event == cycles_ && has_value(reading.status)) cycles[reading.scope] = reading.value;
    }
    return cycles;
  };
  std::map<std::pair<std::size_t, Scope>, LateCount> counts;
  for (const std::vector<Reading>& stage : stages_) {
    const auto cycles = cycles_by_scope(stage);
    for (const Reading& reading : stage) {
      if (throughout_.contains(reading.event) || lacks_turns(reading) || !cycles.contains(reading.scope)) continue;
      LateCount& count = counts[{reading.event, reading.scope}];
      add_to(count.sum, reading);
      count.cycles += cycles.at(reading.scope);
    }
  }
  auto all_cycles = cycles_by_scope(whole_run);
  std::vector<Reading> estimates(whole_run.begin(), whole_run.end());
  for (Reading& reading : estimates) {
    // What took no turns, as the bytes of PERF_METRICS, stays exact. What went wrong with a counter stays too.
    if (throughout_.contains(reading.event) || (reading.status != Status::estimated && !lacks_turns(reading))) continue;
    const auto count = counts.find({reading.event, reading.scope});
    const long double all = all_cycles[reading.scope];
    if (count == counts.end() || (count->second.cycles == 0 && all > 0)) {
      reading.status = Status::too_short;
      continue;
    }
    const long double factor = count->second.cycles > 0 ? all / count->second.cycles : 1;
    reading = {reading.event, reading.scope, 0, Status::absent};
    add_to(reading, count->second.sum, factor);
    reading.value = std::round(reading.value);
    reading.status = worse(reading.status, Status::estimated);
    reading.time_share /= static_cast<double>(factor);
  }
  return estimates;
}

void Descent::complete(Measurement& run) {
  run.readings = late_estimates(run.readings);
  Counters unused;
  Counters kept = counters_on_path(run);
  kept.insert(throughout_.begin(), throughout_.end());
  for (const Reading& reading : run.readings) {
    if (!kept.contains(reading.event) && (!wanted_.contains(reading.event) || lacks_turns(reading)))
      unused.insert(reading.event);
  }
  std::erase_if(run.readings, [&](const Reading& reading) { return unused.contains(reading.event); });
  for (const std::size_t event : unused) selection_.events[event].left_out = true;
}

}  // namespace pmukit
