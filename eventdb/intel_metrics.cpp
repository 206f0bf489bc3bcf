#include "pmukit/eventdb/intel_metrics.hpp"

#include <algorithm>
#include <limits>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr double not_known = std::numeric_limits<double>::quiet_NaN();

/// Intel's name for something that is no event as it stands, and our formula for it over events and given variables.
struct StandIn {
  std::string_view name;
  std::string_view formula;
  std::vector<std::string> events;  ///< Those of `a`, `b` and so on.
};

/// Intel's formulas multiply the registers' units by 61 and 15.6 microjoules, which is wrong wherever the units differ.
/// We read joules, and undo those factors.
const StandIn pseudo_events[] = {
    {"TSC", "tsc_hz * time * num_cpus"},
    {"UNC_PKG_ENERGY_STATUS", "a / 61e-6", {"power/energy-pkg/"}},
    {"FREERUN_PKG_ENERGY_STATUS", "a / 61e-6", {"power/energy-pkg/"}},
    {"FREERUN_DRAM_ENERGY_STATUS", "a / 15.6e-6", {"power/energy-ram/"}},
    {"TOPDOWN.SLOTS:percore", "core(a)", {"TOPDOWN.SLOTS"}},
    // The lists of Skylake-SP and Cascade Lake give it the umask of 4_FLOPS, against its own description.
    {"FP_ARITH_INST_RETIRED.8_FLOPS", "a", {"FP_ARITH_INST_RETIRED.8_FLOPS:u0x60"}},
};

/// The formulas divide each field of PERF_METRICS by the sum of the first four, so slots can stand in one for one.
const StandIn without_slot_shares[] = {
    {"PERF_METRICS.RETIRING", "a", {"UOPS_RETIRED.SLOTS"}},
    {"PERF_METRICS.FRONTEND_BOUND", "a", {"fetch-bubble-slots"}},
    {"PERF_METRICS.BACKEND_BOUND", "a", {"TOPDOWN.BACKEND_BOUND_SLOTS"}},
    {"PERF_METRICS.BAD_SPECULATION",
     "max(a - b - c - d, 0)",
     {"TOPDOWN.SLOTS", "UOPS_RETIRED.SLOTS", "fetch-bubble-slots", "TOPDOWN.BACKEND_BOUND_SLOTS"}},
    {"PERF_METRICS.HEAVY_OPERATIONS", "a", {"UOPS_RETIRED.HEAVY"}},
    {"PERF_METRICS.BRANCH_MISPREDICTS", "a", {"TOPDOWN.BR_MISPREDICT_SLOTS"}},
    {"PERF_METRICS.MEMORY_BOUND", "a", {"TOPDOWN.MEMORY_BOUND_SLOTS"}},
    {"PERF_METRICS.FETCH_LATENCY", "a * width", {"fetch-latency-cycles"}},
};

/// The formulas halve these, which both threads of a core count alike. A process seen alone has instead all the slots
/// while its sibling sleeps and half of them otherwise, as in Intel's formula for sampling.
const StandIn without_siblings[] = {
    {"CPU_CLK_UNHALTED.THREAD_ANY",
     "a * (1 + b / c)",
     {"CPU_CLK_UNHALTED.THREAD", "CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE", "CPU_CLK_UNHALTED.REF_XCLK"}},
    {"INT_MISC.RECOVERY_CYCLES_ANY", "2 * a", {"INT_MISC.RECOVERY_CYCLES"}},
};

const StandIn* find_stand_in(std::span<const StandIn> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(), [&](const StandIn& one) { return one.name == name; });
  return found == table.end() ? nullptr : &*found;
}

/// Whether an event counts for both threads of a core, so that a formula with it holds only for whole cores.
bool is_of_whole_core(std::string_view event) {
  const bool any_thread = event.ends_with("THREAD_ANY") || event.ends_with("CYCLES_ANY") || event.ends_with("XCLK_ANY");
  return any_thread || event.starts_with("UOPS_EXECUTED.CORE") || event.starts_with("CORE_POWER.") ||
         event == "OFFCORE_REQUESTS_BUFFER.SQ_FULL" || event.ends_with(":percore");
}

std::optional<std::string> without_suffix(const std::string& text, std::string_view suffix) {
  return text.ends_with(suffix) ? std::optional(text.substr(0, text.size() - suffix.size())) : std::nullopt;
}

/// The groups that perf makes of the tree.
std::vector<std::string> groups_of(const IntelMetric& metric) {
  std::vector<std::string> groups = metric.groups;
  if (!metric.node) return groups;
  groups.push_back(fmt::format("TopdownL{}", metric.node->level));
  groups.push_back(fmt::format("tma_L{}_group", metric.node->level));
  if (!metric.node->parent.empty()) groups.push_back(fmt::format("tma_{}_group", lower(metric.node->parent)));
  return groups;
}

/// Each variable of the group is named by what it stands for, so that metrics share them.
class IntelGroupBuilder {
 public:
  IntelGroupBuilder(const IntelMetricFile& file, const MetricSetting& setting, Group& group)
      : file_(file), setting_(setting), group_(group) {}

  void add(const IntelMetric& listed) {
    Metric metric{.name = listed.name,
                  .unit = listed.unit,
                  .finest = listed.finest,
                  .description = listed.description,
                  .node = listed.node};
    Formula formula = formula_of(listed);
    const bool halves = std::any_of(listed.constants.begin(), listed.constants.end(),
                                    [](const auto& constant) { return constant.second == "HYPERTHREADING_ON"; });
    for (const Variable& variable : formula.variables()) {
      if (!halves || setting_.siblings == Siblings::none || !is_of_whole_core(variable.name)) continue;
      if (!variable.name.ends_with(":percore")) metric.finest = std::max(metric.finest, Scope::Level::core);
      if (setting_.siblings == Siblings::unseen && find_stand_in(without_siblings, variable.name) == nullptr)
        needing_cores_.push_back(listed.name);
    }
    if (!needing_cores_.empty() && needing_cores_.back() == listed.name) formula = Formula("unknown", file_.path);
    group_.add_metric(std::move(metric), std::move(formula));
    if (!listed.threshold.empty()) group_.metrics.back().threshold = threshold_of(listed);
  }

  /// Drops the events and parameters that only branches not taken, or thresholds, have named.
  void finish() {
    std::set<std::string> used;
    for (const Metric& metric : group_.metrics) {
      used.insert(metric.events.begin(), metric.events.end());
      used.insert(metric.parameters.begin(), metric.parameters.end());
    }
    std::erase_if(group_.events, [&](const auto& event) { return !used.contains(event.first); });
    std::erase_if(group_.parameters, [&](const auto& parameter) { return !used.contains(parameter.first); });
    put_upper_levels_first();
    needing_cores_.erase(std::unique(needing_cores_.begin(), needing_cores_.end()), needing_cores_.end());
    if (!needing_cores_.empty()) {
      group_.notes.push_back(fmt::format("only whole cores have {}; count them with -C", join(needing_cores_, ", ")));
    }
  }

 private:
  /// Events that are neighbours tend to share a pass, so the children of one node then need few passes.
  void put_upper_levels_first() {
    std::map<std::string, int> level_of;
    for (const Metric& metric : group_.metrics) {
      const int level = metric.node ? metric.node->level : 1;
      for (const std::string& event : metric.events) {
        int& least = level_of.try_emplace(event, level).first->second;
        least = std::min(least, level);
      }
    }
    std::stable_sort(group_.events.begin(), group_.events.end(),
                     [&](const auto& a, const auto& b) { return level_of[a.first] < level_of[b.first]; });
  }

  Formula formula_of(const IntelMetric& listed) {
    // Some latencies divide by a box's clock ticks but forget the time, which is right for one second only.
    const bool lacks_time = listed.unit == "ns" && lower(listed.formula).find("durationtime") == std::string::npos;
    const std::string text = lacks_time ? fmt::format("({}) * DURATIONTIMEINSECONDS", listed.formula) : listed.formula;
    const std::string place = fmt::format("{}: {}", file_.path, listed.name);
    return {text, place, [&](const std::string& alias) -> Formula::Meaning {
              if (const auto event = listed.events.find(alias); event != listed.events.end())
                return event_meaning(event->second, listed, alias);
              const auto constant = listed.constants.find(alias);
              return constant_meaning(constant != listed.constants.end() ? constant->second : upper(alias), listed);
            }};
  }

  std::string add_event(const std::string& text) {
    if (known_events_.insert(text).second) group_.events.emplace_back(text, text);
    return text;
  }

  std::string define(const StandIn& stand_in) {
    std::string name(stand_in.name);
    if (group_.formulas.contains(name)) return name;
    const auto meaning = [&](const std::string& alias) -> Formula::Meaning {
      if (alias == "width") return static_cast<double>(setting_.slots_per_cycle);
      return alias.size() == 1 ? add_event(stand_in.events.at(alias[0] - 'a')) : alias;
    };
    group_.formulas.emplace(name, Formula(std::string(stand_in.formula), name, meaning));
    return name;
  }

  Formula::Meaning event_meaning(const std::string& name, const IntelMetric& listed, const std::string& alias) {
    if (setting_.stored_names.contains(name)) return add_event(name);
    const StandIn* stand_in = find_stand_in(pseudo_events, name);
    if (stand_in == nullptr && !setting_.has_slot_shares) stand_in = find_stand_in(without_slot_shares, name);
    if (stand_in == nullptr && setting_.siblings == Siblings::unseen) stand_in = find_stand_in(without_siblings, name);
    if (stand_in != nullptr) return define(*stand_in);
    if (const auto event = without_suffix(name, ":one_unit")) return define({name, "a / count(a)", {*event}});
    if (const auto event = without_suffix(name, ":retire_latency")) return retire_latency(*event, listed, alias);
    return add_event(without_suffix(name, ":perf_metrics").value_or(name));
  }

  /// It takes samples to measure one. Without Intel's default, a formula that tests it for being negative has a fixed
  /// penalty to use instead, and any other has no value.
  std::string retire_latency(const std::string& event, const IntelMetric& listed, const std::string& alias) {
    const auto mean = file_.retire_latencies.find(event);
    const bool has_penalty = listed.formula.find(fmt::format(" {} > = 0", alias)) != std::string::npos;
    const bool has_default = mean != file_.retire_latencies.end();
    std::string name = "retire_latency." + lower(event);
    group_.parameters[name] = {.value = has_default ? mean->second : not_known, .is_assumed = true};
    if (has_default || !has_penalty) return name;
    std::string or_negative = name + " or none";
    group_.formulas.emplace(or_negative, Formula("known(a) ? a : -1", name, [&](const std::string&) { return name; }));
    return or_negative;
  }

  Formula::Meaning constant_meaning(const std::string& name, const IntelMetric& listed) {
    const bool smt = setting_.siblings != Siblings::none;
    if (name == "HYPERTHREADING_ON") return smt ? 1.0 : 0.0;
    if (name == "THREADS_PER_CORE") return smt ? 2.0 : 1.0;
    if (name == "DURATIONTIMEINSECONDS") return std::string(time_variable);
    if (name == "DURATIONTIMEINMILLISECONDS") return define({name, "1000 * time"});
    if (name == "SOCKET_COUNT") return std::string(sockets_variable);
    if (name.starts_with("system.sockets[0].cpus.count")) return std::string(cpus_variable);
    // The spreadsheet's formulas mean the ticks of the interval by it, and the others a rate.
    if (name == "SYSTEM_TSC_FREQ")
      return listed.is_top_down ? define({name, "tsc_hz * time"}) : std::string(tsc_variable);
    if (name == "CHAS_PER_SOCKET" || name == "CORES_PER_SOCKET") return slices_per_socket(listed);
    if (const auto percent = to_number(name, 10)) {
      group_.parameters["dependent_loads_percent"] = {static_cast<double>(*percent)};
      return "dependent_loads_percent";
    }
    bad_input("{}: {} uses '{}', which pmukit does not know", file_.path, listed.name, name);
  }

  /// Both constants undo a sum of clock ticks over the slices of L3, of which there may be more than cores.
  std::string slices_per_socket(const IntelMetric& listed) {
    for (const auto& [alias, event] : listed.events) {
      if (event.ends_with("_CLOCKTICKS")) return define({"boxes of " + event, "count(a) / num_sockets", {event}});
    }
    return "unknown";
  }

  Formula threshold_of(const IntelMetric& listed) {
    IntelMetric::Aliases aliases = listed.threshold_metrics;
    const std::string text = aliases.empty() ? with_aliases(listed.threshold, aliases) : listed.threshold;
    return {text, fmt::format("{}: threshold of {}", file_.path, listed.name), [&](const std::string& alias) {
              const auto other = std::find_if(file_.metrics.begin(), file_.metrics.end(), [&](const IntelMetric& one) {
                return one.legacy_name == aliases[alias];
              });
              if (other == file_.metrics.end()) return std::string("unknown");
              if (!group_.formulas.contains(other->name)) group_.formulas.emplace(other->name, formula_of(*other));
              return other->name;
            }};
  }

  /// The E cores' files write the metrics' names into thresholds, and their limits for nodes are fractions.
  std::string with_aliases(std::string text, IntelMetric::Aliases& aliases) const {
    for (const IntelMetric& other : file_.metrics) {
      const std::string mention = other.legacy_name + " ";
      for (std::size_t at = text.find(mention); at != std::string::npos && mention.size() > 1;
           at = text.find(mention)) {
        const std::string alias = fmt::format("m{}", aliases.size());
        aliases[alias] = other.legacy_name;
        text.replace(at, other.legacy_name.size(), other.node ? alias + "/100" : alias + "/1");
      }
    }
    return text;
  }

  const IntelMetricFile& file_;
  const MetricSetting& setting_;
  Group& group_;
  std::set<std::string> known_events_;
  std::vector<std::string> needing_cores_;
};

}  // namespace

std::vector<const IntelMetric*> find_metrics(const IntelMetricFile& file, std::string_view name) {
  const auto is_name = [&](std::string_view other) { return equal_ignoring_case(name, other); };
  std::vector<const IntelMetric*> found;
  for (const IntelMetric& metric : file.metrics) {
    const std::vector<std::string> groups = groups_of(metric);
    if (is_name("all") || is_name(metric.name) || is_name(metric.perf_name()) ||
        std::any_of(groups.begin(), groups.end(), is_name)) {
      found.push_back(&metric);
    }
  }
  return found;
}

std::vector<std::string> metric_names_with(const IntelMetricFile& file, std::string_view text) {
  const std::string wanted = lower(text.substr(lower(text).starts_with("tma_") ? 4 : 0));
  std::vector<std::string> names;
  for (const IntelMetric& metric : file.metrics) {
    std::vector<std::string> own = metric.groups;
    own.push_back(metric.name);
    for (const std::string& name : own) {
      if (lower(name).find(wanted) != std::string::npos) add_once(names, name);
    }
  }
  return names;
}

std::vector<const IntelMetric*> tree_nodes(const IntelMetricFile& file, int deepest_level) {
  std::vector<const IntelMetric*> nodes;
  for (const IntelMetric& metric : file.metrics) {
    if (metric.node && metric.node->level <= deepest_level) nodes.push_back(&metric);
  }
  return nodes;
}

Group intel_group(std::string name, const IntelMetricFile& file, std::span<const IntelMetric* const> chosen,
                  const MetricSetting& setting) {
  Group group{.name = std::move(name)};
  IntelGroupBuilder builder(file, setting, group);
  for (const IntelMetric* metric : chosen) builder.add(*metric);
  builder.finish();
  return group;
}

}  // namespace pmukit
