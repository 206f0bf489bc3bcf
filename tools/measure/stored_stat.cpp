#include "pmukit/tools/measure/stored_stat.hpp"

#include <algorithm>
#include <deque>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/metrics.hpp"
#include "pmukit/tools/metrics/stored_counts.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {
namespace {

/// Finds events among stored ones, however they are spelt there.
class StoredEvents {
 public:
  StoredEvents(const Core& core, const StoredCounts& counts, const std::string& path)
      : core_(core), counts_(counts), path_(path) {
    for (const StoredCounts::Event& stored : counts.events) {
      std::optional<Event> event = try_resolve(stored.name.substr(0, stored.name.find(":perf_metrics")));
      events_.push_back(event || stored.code.empty() ? event : try_resolve(stored.code));
    }
  }

  [[nodiscard]] const Core& core() const { return core_; }

  [[nodiscard]] std::size_t count_if(const std::function<bool(const Event&)>& test) const {
    return std::count_if(events_.begin(), events_.end(), [&](const auto& event) { return event && test(*event); });
  }

  [[nodiscard]] std::optional<BoundGroup::Input> find(const std::string& text) const {
    for (std::size_t index = 0; index < events_.size(); ++index) {
      const std::optional<Event>& event = events_[index];
      if (equal_ignoring_case(counts_.events[index].name, text))
        return BoundGroup::Input{index, event ? event->unit : std::string(core_unit)};
    }
    std::optional<Event> wanted = try_resolve(text);
    if (!wanted) return std::nullopt;
    // A user without privilege counts everything in user mode only.
    const bool all_in_user_mode =
        count_if([](const Event& event) { return event.unit == core_unit && event.kernel; }) == 0;
    if (all_in_user_mode && wanted->user && !is_box_event(*wanted)) wanted->kernel = false;
    for (std::size_t index = 0; index < events_.size(); ++index) {
      const std::optional<Event>& event = events_[index];
      if (event && count_alike(*wanted, *event)) return BoundGroup::Input{index, event->unit};
    }
    return std::nullopt;
  }

  [[nodiscard]] BoundGroup::Input input(const std::string& text) const {
    if (const auto found = find(text)) return *found;
    bad_input("{} has no count of {}", path_, text);
  }

 private:
  [[nodiscard]] std::optional<Event> try_resolve(const std::string& text) const {
    try {
      return resolve_metric_input(core_, text);
    } catch (const Error&) {
      return std::nullopt;  // perf has many events that no metric needs.
    }
  }

  const Core& core_;
  const StoredCounts& counts_;
  const std::string& path_;
  std::vector<std::optional<Event>> events_;
};

/// Takes from the parameters those that tell what the file does not.
void take_machine_parameters(std::vector<std::string>& parameters, StoredCounts& counts) {
  std::optional<double> smt;
  const std::map<std::string, std::optional<double>*> settable{{"time", &counts.whole.seconds},
                                                               {"tsc_hz", &counts.machine.tsc_hz},
                                                               {"num_sockets", &counts.machine.sockets},
                                                               {"num_cpus", &counts.machine.cpus},
                                                               {"chas_per_socket", &counts.machine.slices_per_socket},
                                                               {"smt", &smt}};
  std::vector<std::string> others;
  for (const std::string& list : parameters) {
    for (const std::string_view assignment : split(list, ',')) {
      const auto sides = split(assignment, '=');
      const auto target = settable.find(lower(sides.front()));
      if (sides.size() == 2 && target != settable.end()) {
        *target->second = parse_real(sides.back(), target->first, 0, 1e15);
      } else {
        others.emplace_back(assignment);
      }
    }
  }
  if (smt) counts.machine.smt = *smt != 0;
  parameters = others;
}

/// perf does not record whether SMT was on, but only then do formulas ask for these events.
Siblings stored_siblings(const StoredEvents& events, const StoredCounts& counts) {
  const bool has_core_cycles =
      events.find("CPU_CLK_UNHALTED.THREAD_ANY") || events.find("CPU_CLK_UNHALTED.DISTRIBUTED");
  const bool has_cycles_alone = events.find("CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE").has_value();
  if (events.core().type.type == CoreType::efficient ||
      !counts.machine.smt.value_or(has_core_cycles || has_cycles_alone))
    return Siblings::none;
  const bool is_process = counts.whole.readings.front().scope == Scope::process();
  return is_process || (has_cycles_alone && !has_core_cycles) ? Siblings::unseen : Siblings::counted;
}

/// On a hybrid part, those that the file's events name; if they name none, the one that knows most of them.
std::vector<const StoredEvents*> counted_types(const std::deque<StoredEvents>& types) {
  std::vector<const StoredEvents*> named;
  for (const StoredEvents& type : types) {
    if (type.count_if([](const Event& event) { return !event.core_pmu.empty(); }) > 0) named.push_back(&type);
  }
  if (!named.empty()) return named;
  const auto known = [](const StoredEvents& type) { return type.count_if([](const Event&) { return true; }); };
  return {&*std::max_element(types.begin(), types.end(),
                             [&](const StoredEvents& a, const StoredEvents& b) { return known(a) < known(b); })};
}

MetricSource::Core stored_source(const StoredEvents& events, const StoredCounts& counts) {
  MetricSetting setting{.siblings = stored_siblings(events, counts),
                        .has_slot_shares = events.find("topdown-retiring") || !events.find("UOPS_RETIRED.SLOTS") ||
                                           !events.find("TOPDOWN.BACKEND_BOUND_SLOTS"),
                        .slots_per_cycle = events.core().pmu.slots_per_cycle};
  for (const StoredCounts::Event& event : counts.events) setting.stored_names.insert(event.name);
  return {events.core().type, events.core().pmu.perf_name, setting,
          [&events](const std::string& text) { return events.input(text); }};
}

/// Says what the file leaves open, where it may have mattered.
void note_unknowns(MetricSet& metrics, const StoredCounts& counts, std::span<const MetricValue> values) {
  if (metrics.needs_siblings() && counts.machine.core_of.empty())
    metrics.notes.emplace_back("the counts are taken to be of both threads of each core; if SMT was off, --set smt=0");
  if (std::none_of(values.begin(), values.end(), [](const MetricValue& one) { return one.lack == Lack::unavailable; }))
    return;
  std::vector<std::string> unknown;
  if (!counts.whole.seconds) unknown.emplace_back("time");
  if (!counts.machine.tsc_hz) unknown.emplace_back("tsc_hz");
  if (!counts.machine.sockets) unknown.emplace_back("num_sockets, num_cpus, chas_per_socket");
  if (!unknown.empty())
    metrics.notes.push_back(fmt::format("the file does not tell {}; --set NAME=VALUE does", join(unknown, ", ")));
}

}  // namespace

Result stored_stat(const StoredStatRequest& request) {
  if (request.groups.empty()) bad_input("--from works out metrics, so it needs -M, -g or --topdown");
  StoredCounts counts = read_stored_counts(request.path);
  GroupRequest groups = request.groups;
  take_machine_parameters(groups.parameters, counts);
  if (request.model.empty() && counts.model.empty())
    bad_input("{} does not name its CPU; add --model, such as --model sapphirerapids", request.path);
  const CpuModel model = parse_model(request.model.empty() ? counts.model : request.model);
  if (!counts.model.empty() && model_name(parse_model(counts.model)) != model_name(model)) {
    bad_input("{} was counted on {}, whose events mean other things than those of {}; leave --model out", request.path,
              model_name(parse_model(counts.model)), model_name(model));
  }

  const std::unique_ptr<BoxEncoder> boxes = box_encoder(model);
  std::deque<Core> cores;
  std::deque<StoredEvents> types;
  for (const CoreType type : core_types(model))
    types.emplace_back(cores.emplace_back(model, type, std::nullopt, boxes.get(), request.catalogue), counts,
                       request.path);
  MetricSource source{.model = model, .perfmon_folder = request.catalogue.perfmon_folder, .is_stored = true};
  for (const StoredEvents* type : counted_types(types)) source.cores.push_back(stored_source(*type, counts));
  MetricSet metrics = gather_metrics(groups, source);
  metrics.machine = counts.machine;

  Result result{.heading = {fmt::format("{}, from {}", model_name(model), printable(request.path))},
                .simulated = counts.simulated};
  for (const StoredCounts::Stretch& interval : counts.intervals) {
    Result part = result;
    add_interval_metric_tables(part, metrics.values(interval.readings, interval.seconds), interval.end);
    if (request.on_interval) request.on_interval(part);
  }
  const std::vector<MetricValue> values = metrics.values(counts.whole.readings, counts.whole.seconds);
  note_unknowns(metrics, counts, values);
  result.facts = {
      {"machine", Value::Map{{"model", model.id()}}}, {"from", request.path}, {"seconds", counts.whole.seconds}};
  add_metric_tables(result, metrics, values);
  result.invalid = std::any_of(values.begin(), values.end(), [](const MetricValue& metric) {
    return metric.scope.is_total() && is_invalid(metric.status);
  });
  return result;
}

}  // namespace pmukit
