#include "pmukit/tools/metrics/metric_request.hpp"

#include <algorithm>
#include <set>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/metrics/parameters.hpp"
#include "pmukit/tools/metrics/topdown.hpp"

namespace pmukit {
namespace {

using ChosenMetrics = std::vector<const IntelMetric*>;

/// The items of several options, each once.
std::vector<std::string> items_once(std::span<const std::string> lists) {
  std::set<std::string> seen;
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const std::string_view item : split(list, ',')) {
      if (seen.insert(upper(item)).second) items.emplace_back(item);
    }
  }
  return items;
}

bool is_metric_file(const std::string& item) { return lower(item).ends_with(".json"); }

class MetricGatherer {
 public:
  explicit MetricGatherer(const MetricSource& source) : source_(source) {}

  void add_group(const std::string& name) {
    std::vector<std::string> lacking;
    bool is_first = true;
    for (const MetricSource::Core& core : source_.cores) {
      std::optional<Group> group = load_group(name, source_.model, core.type, core.setting.siblings);
      if (!group) {
        lacking.push_back(core.pmu);
        continue;
      }
      BoundGroup bound = bind(std::move(*group), core);
      if (!source_.is_stored && !errors_.empty()) fail("group " + bound.group.name, errors_.begin()->second);
      if (!std::exchange(is_first, false)) keep_metrics_of_cores(bound);
      add(std::move(bound));
    }
    if (is_first) {
      bad_input("the group {} is not for {}; `pmukit events list --groups` shows those that are", name,
                model_name(source_.model));
    }
    if (!lacking.empty())
      metrics_.notes.push_back(fmt::format("the group {} is not for {}", name, join(lacking, ", ")));
  }

  void add_intel_metrics(std::vector<std::string> names, const std::string& topdown) {
    const auto own_file = std::find_if(names.begin(), names.end(), is_metric_file);
    const std::string path = own_file == names.end() ? "" : *own_file;
    std::erase(names, path);
    if (names.empty() && topdown.empty()) names = {"all"};
    const int deepest_level = topdown.empty() ? 0 : parse_topdown_level(topdown);
    metrics_.descends = equal_ignoring_case(topdown, "auto");

    std::vector<std::string> lacking;
    for (const MetricSource::Core& core : source_.cores) {
      std::optional<IntelMetricFile> file;
      if (path.empty()) {
        file = load_intel_metrics(source_.perfmon_folder, source_.model, core.type);
      } else if (&core == &source_.cores.front()) {
        file = IntelMetricFile{path, parse_intel_metrics(read_file(path), path)};
      }
      if (file) {
        add_from_file(*file, core, names, deepest_level);
      } else {
        lacking.push_back(core.pmu);
      }
    }
    if (lacking.size() == source_.cores.size()) {
      const bool has_top = load_group("TMA", source_.model, source_.cores.front().type, Siblings::none).has_value();
      bad_input("Intel has no metrics for these cores of {}; {}", model_name(source_.model),
                has_top ? "-g TMA has the top of the tree" : "`pmukit events list --groups` shows what there is");
    }
    if (!lacking.empty()) metrics_.notes.push_back(fmt::format("Intel has no metrics for {}", join(lacking, ", ")));
  }

  MetricSet finish() && {
    if (!has_any_inputs_ && first_error_) throw Error(*first_error_);
    return std::move(metrics_);
  }

 private:
  [[noreturn]] static void fail(const std::string& what, const Error& error) {
    throw Error(error.fault(), fmt::format("{}: {}", what, error.what()));
  }

  void add_from_file(const IntelMetricFile& file, const MetricSource::Core& core, std::span<const std::string> names,
                     int deepest_level) {
    const ChosenMetrics nodes = tree_nodes(file, deepest_level);
    if (deepest_level > 0 && nodes.empty()) bad_input("{} has no top-down tree; use -g TMA", file.path);
    if (!nodes.empty()) add(bind(intel_group(std::string(topdown_group_name), file, nodes, core.setting), core));

    std::set<const IntelMetric*> seen(nodes.begin(), nodes.end());
    ChosenMetrics chosen;
    for (const std::string& name : names) {
      const ChosenMetrics found = find_metrics(file, name);
      if (found.empty()) refuse_name(file, name);
      std::copy_if(found.begin(), found.end(), std::back_inserter(chosen),
                   [&](const IntelMetric* metric) { return seen.insert(metric).second; });
    }
    if (chosen.empty()) return;
    BoundGroup bound = bind(intel_group(std::string(intel_group_name), file, chosen, core.setting), core);
    for (const Metric& metric : bound.group.metrics) {
      const bool is_named = std::any_of(
          names.begin(), names.end(), [&](const std::string& name) { return equal_ignoring_case(name, metric.name); });
      if (const Error* error = error_of(metric); error != nullptr && is_named && !source_.is_stored)
        fail(metric.name, *error);
    }
    add(std::move(bound));
  }

  [[noreturn]] void refuse_name(const IntelMetricFile& file, const std::string& name) const {
    constexpr std::size_t most_shown = 6;
    std::vector<std::string> like = name.empty() ? std::vector<std::string>() : metric_names_with(file, name);
    like.resize(std::min(like.size(), most_shown));
    bad_input("Intel has no metric or group '{}' for {}; {}`pmukit events list --metrics` shows them all", name,
              model_name(source_.model), like.empty() ? "" : fmt::format("it has {}, and ", join(like, ", ")));
  }

  /// Why an event of the group that was bound last cannot be had goes to `errors_`.
  BoundGroup bind(Group group, const MetricSource::Core& core) {
    BoundGroup bound{.group = std::move(group),
                     .total = source_.cores.size() > 1 ? Scope::core_type(core.pmu) : Scope::total(),
                     .siblings = core.setting.siblings};
    errors_.clear();
    for (const auto& [variable, text] : bound.group.events) {
      try {
        bound.inputs[variable] = core.input(text);
      } catch (const Error& error) {
        errors_.emplace(variable, error);
      }
    }
    return bound;
  }

  [[nodiscard]] const Error* error_of(const Metric& metric) const {
    for (const std::string& variable : metric.events) {
      if (const auto found = errors_.find(variable); found != errors_.end()) return &found->second;
    }
    return nullptr;
  }

  /// What does not depend on the type of core is given once.
  static void keep_metrics_of_cores(BoundGroup& bound) {
    std::erase_if(bound.group.metrics, [&](const Metric& metric) {
      return std::none_of(metric.events.begin(), metric.events.end(), [&](const std::string& variable) {
        return bound.inputs.contains(variable) && bound.inputs.at(variable).unit == core_unit;
      });
    });
  }

  void add(BoundGroup bound) {
    constexpr std::size_t most_notes = 5;
    std::map<std::string, std::vector<std::string>> metrics_by_cause;
    for (const Metric& metric : bound.group.metrics) {
      const Error* error = error_of(metric);
      has_any_inputs_ = has_any_inputs_ || error == nullptr;
      if (error == nullptr) continue;
      if (!first_error_) first_error_.emplace(error->fault(), fmt::format("{}: {}", metric.name, error->what()));
      metrics_by_cause[error->what()].push_back(metric.name);
    }
    std::vector<std::string> notes;
    for (const auto& [cause, names] : metrics_by_cause)
      add_once(notes, fmt::format("no value for {}: {}", join(names, ", "), cause), most_notes);
    if (metrics_by_cause.size() > most_notes)
      notes.push_back(fmt::format("metrics lack {} more events", metrics_by_cause.size() - most_notes));
    bound.group.notes.insert(bound.group.notes.end(), notes.begin(), notes.end());
    metrics_.add(std::move(bound));
  }

  const MetricSource& source_;
  MetricSet metrics_;
  std::map<std::string, Error> errors_;  ///< By variable.
  std::optional<Error> first_error_;
  bool has_any_inputs_ = false;
};

}  // namespace

MetricSet gather_metrics(const GroupRequest& request, const MetricSource& source) {
  MetricGatherer gatherer(source);
  for (const std::string& name : items_once(request.names)) gatherer.add_group(name);
  if (!request.metrics.empty() || !request.topdown.empty())
    gatherer.add_intel_metrics(items_once(request.metrics), request.topdown);
  MetricSet metrics = std::move(gatherer).finish();
  if (!request.sweep_file.empty()) take_penalties(metrics, request.sweep_file);
  for (const std::string& list : request.parameters) {
    for (const std::string_view assignment : split(list, ',')) set_parameter(metrics, assignment);
  }
  note_assumptions(metrics);
  return metrics;
}

}  // namespace pmukit
