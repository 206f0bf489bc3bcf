#include "pmukit/tools/measure/engine/engine.hpp"

#include <linux/perf_event.h>

#include <algorithm>

#include "pmukit/eventdb/list_versions.hpp"
#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/box_tracks.hpp"
#include "pmukit/tools/measure/engine/busy_time.hpp"
#include "pmukit/tools/measure/engine/conditions/hold.hpp"
#include "pmukit/tools/measure/engine/debug_store.hpp"
#include "pmukit/tools/measure/engine/exec_watch.hpp"
#include "pmukit/tools/measure/engine/free_running_tracks.hpp"
#include "pmukit/tools/measure/engine/thread_filter.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// Some of a selection's events, for a planner that numbers them from 0.
struct Subset {
  std::vector<Event> events;
  std::vector<std::size_t> indexes;

  template <typename Test>
  Subset(const Selection& selection, std::span<const std::size_t> among, Test belongs) {
    for (const std::size_t i : among) {
      if (!belongs(selection.events[i])) continue;
      events.push_back(selection.events[i].event);
      indexes.push_back(i);
    }
  }

  [[nodiscard]] Track renumbered(Track track) const {
    const auto renumber = [&](auto& all) {
      for (auto& one : all) one.event = one.event == no_event ? no_event : indexes[one.event];
    };
    for (Plan& plan : track) {
      renumber(plan.counters);
      renumber(plan.known);
      for (PerfGroup& group : plan.perf) renumber(group.events);
    }
    return track;
  }
};

Track software_track(std::span<const Event> events, std::span<const CpuId> cpus) {
  Track track(1);
  for (std::size_t i = 0; i < events.size(); ++i) {
    const Event& event = events[i];
    track[0].add_perf(
        {.events = {{i, event.name, PERF_TYPE_SOFTWARE, event.encoding.config, 0, 0, event.user, event.kernel}}}, cpus);
  }
  return track;
}

/// A workload that was pinned without -C needs no right to watch its CPU: it can be counted as a process.
void count_as_process(Placement& placement, const MeasureOptions& options) {
  if (options.cpus.empty() && !placement.pinned.empty() && !placement.isolation.modes.any()) placement.counted.clear();
}

bool counts_load_latency(const Selected& one) {
  return one.core != nullptr && is_load_latency(one.core->pmu, one.event.encoding);
}

std::string erratum_note(const std::string& erratum, std::vector<std::string> events) {
  constexpr std::size_t named = 6;
  const std::size_t more = events.size() - std::min(events.size(), named);
  events.resize(events.size() - more);
  return fmt::format("Intel lists errata for {}{}: {}", join(events, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "", erratum);
}

void report_interruptions(double lost_share, Result& result) {
  constexpr double worth_a_note = 0.02;
  result.facts.emplace_back("interrupted_share", lost_share);
  if (lost_share < worth_a_note) return;
  result.notes.push_back(fmt::format(
      "switching the counters kept the program from its work for up to {:.1f}% of the time", 100 * lost_share));
}

}  // namespace

Engine::Engine(Host& host, const MeasureOptions& options, Placement placement, Route route, Fallback fallback)
    : host_(host),
      options_(options),
      placement_(std::move(placement)),
      route_(route),
      fallback_(fallback),
      session_(host.bus()),
      core_tracks_(host, session_, options.keep_watchdog, placement_.isolation.offline) {
  host.bus().use(driver_of(route));
  if (route == Route::perf) count_as_process(placement_, options);
}

Engine::~Engine() {
  // Only then are isolated CPUs back online.
  if (session_.is_open()) session_.finish();
  if (!bound_before_.empty()) host_.machine().bind_to(bound_before_);
}

void Engine::apply_thread_filter(Selection& selection) {
  if (options_.thread_filter) filter_by_thread(*this, selection, thread_id_);
}

std::vector<Track> Engine::plan(Selection& selection) {
  apply_thread_filter(selection);
  return plan(selection, placement_);
}

std::vector<Track> Engine::plan(Selection& selection, const Placement& placement) {
  return plan(selection, placement, selection.counters());
}

std::vector<Track> Engine::plan(Selection& selection, const Placement& placement, std::span<const std::size_t> events) {
  const bool through_perf = route_ == Route::perf || placement.is_process();
  if (through_perf) restrict_to_allowed_modes(host_, selection);
  if (!through_perf && options_.access == Route::automatic && selection.counts_any(needs_unproven_recipe)) {
    refuse(
        "this CPU has architectural PEBS, for which the MSR recipe of load latency is only deduced.\nUse --access "
        "perf, or --access msr to try that recipe.");
  }
  std::vector<Track> tracks;
  std::vector<std::string> notes = selection.notes;
  const auto take = [&](const Subset& subset, PlannedTracks planned) {
    for (Track& track : planned.tracks) tracks.push_back(subset.renumbered(std::move(track)));
    if (judges_events_ && selection.explains_passes)
      notes.insert(notes.end(), planned.reasons.begin(), planned.reasons.end());
    notes.insert(notes.end(), planned.notes.begin(), planned.notes.end());
  };
  for (const std::size_t event : events) take_note_of(selection.events[event]);
  const Subset software(selection, events, [](const auto& one) { return one.event.unit == software_unit; });
  if (!software.events.empty()) take(software, {{software_track(software.events, placement.counted)}});
  if (const Subset msrs(selection, events, [](const auto& one) { return one.event.unit == free_running_unit; });
      !msrs.events.empty())
    take(msrs, {{free_running_track(host_, placement, route_, msrs.events)}});
  if (const Subset boxes(
          selection, events,
          [](const auto& one) { return is_box_event(one.event) && one.event.unit != free_running_unit; });
      !boxes.events.empty()) {
    take(boxes, box_tracks(host_, session_, placement, route_, boxes.events));
  }
  // Cores come last: they start last and stop first, and so count the least of our own work.
  for (const Core* core : selection.has_core_events() ? cores_of(host_, placement) : std::vector<const Core*>()) {
    const Subset own(selection, events, [&](const auto& one) { return one.core == core; });
    if (own.events.empty()) continue;
    std::vector<CpuId> cpus;
    std::set_intersection(placement.counted.begin(), placement.counted.end(), core->cpus.begin(), core->cpus.end(),
                          std::back_inserter(cpus));
    std::set_intersection(selection.siblings.begin(), selection.siblings.end(), core->cpus.begin(), core->cpus.end(),
                          std::back_inserter(cpus));
    std::sort(cpus.begin(), cpus.end());
    take(own, through_perf ? core_tracks_.through_perf(*core, cpus, own.events)
                           : core_tracks_.through_registers(*core, cpus, own.events));
    cores_through_perf_ = through_perf;
    if (!through_perf && !prefetch_control_ && core->pmu.prefetcher_bits != 0) {
      prefetch_control_ = host_.bus().try_read(msr(cpus[0], ia32::prefetch_control), "MSR_PREFETCH_CONTROL");
    }
  }
  for (const std::string& text : notes) note(text);
  return tracks;
}

void Engine::take_note_of(const Selected& counted) {
  (is_box_event(counted.event) ? counts_boxes_ : counts_cpus_or_process_) = true;
  counts_listed_events_ = counts_listed_events_ || counted.event.unit != software_unit;
  if (!judges_events_) return;
  if (counts_load_latency(counted) && self_checks_.try_emplace(counted.core).second && counted.core->has_pmu &&
      !has_debug_store(host_, *counted.core)) {
    refuse(
        "load latency needs PEBS, which is missing: CPUID has no DS bit, as is usual in a virtual machine.\nUse bare "
        "metal, or try the command with --machine sim:haswell-ep.");
  }
  for (const std::string_view erratum : split(counted.event.errata, '.')) {
    if (!erratum.empty())
      add_once(events_of_erratum_[std::string(erratum)],
               counts_load_latency(counted) ? "load latency" : counted.event.name);
  }
}

void Engine::admit(std::span<const Track> tracks) {
  std::vector<const Plan*> plans;
  for (const Track& track : tracks) {
    for (const Plan& plan : track) plans.push_back(&plan);
  }
  step_aside();
  hold_and_admit(std::move(plans));
  run_self_checks();
}

void Engine::run_self_checks() {
  for (auto& [core, check] : self_checks_) {
    if (check) continue;
    check.emplace();  // The check is itself admitted, and must not wait for its own result.
    check = check_load_latency(*this, *core);
    if (check->status == Status::ok) continue;
    if (!last_resort() && interruption().signal == 0) throw Unsound(check->finding);
    note(check->finding);
  }
}

SelfCheck Engine::self_check(const Core& core) const {
  const auto found = self_checks_.find(&core);
  return found != self_checks_.end() ? found->second.value_or(SelfCheck()) : SelfCheck();
}

void Engine::hold_and_admit(std::vector<const Plan*> plans) {
  const Conditions& conditions = placement_.conditions;
  const bool isolates = placement_.isolation.modes.any();
  if (held_ || (!isolates && !conditions.hold.any() && conditions.registers.empty())) return session_.admit(plans);
  // CPUs go offline before any clock is set or register saved, and come back after all are restored.
  Plan& held = held_.emplace(isolates ? plan_isolation(host_, placement_.isolation) : Plan());
  held.append(plan_conditions(host_, placement_));
  plans.insert(plans.begin(), &held);
  expect_no_rival_writes(conditions, held, plans);
  if (isolates) note(placement_.isolation.describe(host_.topology()));
  session_.admit(plans);
  session_.write_or_refuse(held.set_up);
  for (const std::string& fault : held_faults(Moment::just_set))
    refuse("cannot {}: {}", isolates ? "isolate" : "hold the conditions", fault);
  for (const Write& write : held.set_up) {
    if (write.control.reg.address == ia32::prefetch_control)
      prefetch_control_ = (prefetch_control_.value_or(0) & ~write.control.mask) | write.value;
  }
}

std::vector<std::string> Engine::held_faults(Moment moment) {
  std::vector<std::string> faults;
  if (!held_ || !session_.is_open()) return faults;
  for (const Write& write : held_->set_up) {
    for (const auto& mismatch : session_.verify({&write.control.reg, 1})) faults.push_back(mismatch.message);
  }
  for (const Setting& setting : held_->settings) {
    // The kernel shows a new limit of a clock only once a worker has applied it.
    if (!setting.value || (setting.approximate && moment == Moment::just_set)) continue;
    if (host_.bus().read_setting(setting) != setting.value)
      faults.push_back(fmt::format("{} is not {}", setting.name(), *setting.value));
  }
  return faults;
}

void Engine::step_aside() {
  if (!bound_before_.empty() || placement_.counted.empty()) return;
  bound_before_ = host_.machine().bound_cpus();
  std::vector<CpuId> elsewhere;
  std::set_difference(bound_before_.begin(), bound_before_.end(), placement_.counted.begin(), placement_.counted.end(),
                      std::back_inserter(elsewhere));
  const std::vector<CpuId>& going = placement_.isolation.offline;
  std::erase_if(elsewhere, [&](CpuId cpu) { return std::binary_search(going.begin(), going.end(), cpu); });
  if (!elsewhere.empty()) host_.machine().bind_to(elsewhere);
}

std::unique_ptr<Subject> Engine::launch(std::optional<Nanoseconds> time_needed) const {
  return pmukit::launch(host_, options_.subject, placement_.pinned, time_needed);
}

Measurement Engine::run(const Selection& selection, Subject& subject, Instrument& instrument, Purpose purpose) {
  Machine& machine = host_.machine();
  const std::span<const CpuId> watched = placement_.pinned.empty() ? placement_.pinned : placement_.counted;
  const auto busy_before = busy_time(machine, watched);
  if (purpose == Purpose::measurement) watch_exec(subject.target());
  Subject& running = purpose == Purpose::measurement ? circumstances_.begin_run(subject) : subject;
  instrument.start();
  committed_ = committed_ || purpose == Purpose::measurement;
  const Nanoseconds started = machine.now();
  running.release();
  if (exec_watch_) exec_watch_->note_exec();
  instrument.follow(running);
  Measurement measurement{.elapsed = machine.now() - started};
  measurement.readings = instrument.stop();
  if (exec_watch_) exec_watch_->note_stop();
  circumstances_.end_run();
  if (const auto busy_after = busy_time(machine, watched); busy_after && busy_before)
    measurement.busy = *busy_after - *busy_before;
  // After a signal a command may take its time to end, and the machine must not wait for that.
  if (interruption().signal != 0) {
    judge_held();
    session_.finish();
  }
  measurement.outcome = subject.finish();
  if (purpose == Purpose::measurement) circumstances_.take_timing(measurement.outcome);
  end_exec_watch(measurement.outcome);
  judge(selection, measurement.readings);
  if (!measurement.outcome.flaw.empty() && !selection.events.empty()) {
    note(measurement.outcome.flaw);
    mark_subject_lost(measurement.readings);
  }
  if (purpose == Purpose::measurement && options_.subject.is_process()) doubt_silence(selection, measurement.readings);
  return measurement;
}

void Engine::watch_exec(const PerfTarget& target) {
  const bool follows_command = placement_.is_process() && counts_cpus_or_process_ && !options_.subject.command.empty();
  if (follows_command && target.starts_at_exec) exec_watch_ = std::make_unique<ExecWatch>(host_.machine(), target.pid);
}

void Engine::end_exec_watch(Outcome& outcome) {
  const std::unique_ptr<ExecWatch> watch = std::move(exec_watch_);
  if (!watch || !watch->lost(outcome.cpu_time)) return;
  outcome.flaw = ExecWatch::remedy;
  is_void_ = true;
}

void Engine::doubt_silence(const Selection& selection, std::span<Reading> readings) {
  if (!judges_events_ || host_.bus().dry_run() || interruption().signal != 0 || !are_silent(selection, readings))
    return;
  for (Reading& reading : readings) {
    const Core* core = selection.events[reading.event].core;
    if (core == nullptr || !has_value(reading.status)) continue;
    if (!liveness_.contains(core)) liveness_[core] = check_counters_advance(*this, *core);
    if (liveness_[core].status == Status::ok) continue;
    note(liveness_[core].finding);
    reading.status = liveness_[core].status;
  }
}

void Engine::judge(const Selection& selection, std::span<Reading> readings) {
  if (exec_watch_ && exec_watch_->lost_from_the_start()) mark_subject_lost(readings);
  for (Reading& reading : readings) {
    const Selected& counted = selection.events[reading.event];
    if (counts_load_latency(counted)) reading.status = worse(reading.status, self_check(*counted.core).status);
  }
}

void Engine::forget_errata_of(const std::string& event) {
  for (auto& [erratum, events] : events_of_erratum_) std::erase(events, event);
  std::erase_if(events_of_erratum_, [](const auto& entry) { return entry.second.empty(); });
}

void Engine::note(const std::string& text) {
  constexpr std::size_t enough = 50;
  if (add_once(notes_, text, enough)) host_.bus().comment(text);
}

std::string Engine::route_name() const {
  return fmt::format("{}{}", to_string(route_), cores_through_perf_ && route_ != Route::perf ? "+perf" : "");
}

std::string Engine::heading() const {
  std::vector<std::string> counted;
  if (counts_cpus_or_process_ || !counts_sockets()) {
    counted.push_back(placement_.one_thread     ? "one thread"
                      : placement_.is_process() ? "the process and its children"
                                                : "all that runs on CPU " + format_list(placement_.counted));
  }
  if (counts_sockets()) counted.emplace_back(counted.empty() ? "whole sockets" : "boxes count whole sockets");
  return fmt::format("{}, through {}: {}", host_.title(), route_name(), join(counted, "; "));
}

void Engine::judge_held() {
  for (const std::string& fault : held_faults(Moment::after_runs)) {
    note(fmt::format("the {} did not last: {}", placement_.isolation.modes.any() ? "isolation" : "conditions", fault));
    is_void_ = true;
  }
}

void Engine::restore(Result& result) {
  judge_held();
  if (!session_.finish() || is_void_) result.invalid = true;
  result.notes.insert(result.notes.begin(), notes_.begin(), notes_.end());
  for (const auto& [erratum, events] : events_of_erratum_) result.notes.push_back(erratum_note(erratum, events));
  for (std::string& text : session_.take_notes()) result.notes.push_back(std::move(text));
}

Value Engine::versions() const {
  Value::Map lists;
  if (counts_listed_events_) {
    for (const auto& [file, version] : intel_list_versions(host_.options().catalogue.perfmon_folder, host_.model()))
      lists.emplace_back(file, Value::or_null(version));
  }
  return Value::Map{{"pmukit", PMUKIT_VERSION}, {"intel_lists", lists}};
}

void Engine::describe(Result& result) {
  Value::Map machine = host_.describe();
  machine.emplace_back("prefetchers", !prefetch_control_        ? Value()
                                      : prefetch_control_ == 0U ? "on"
                                                                : "0x1a4=" + hex(*prefetch_control_));
  machine.emplace_back("access", route_name());
  machine.emplace_back("isolate", options_.isolate);
  machine.emplace_back("offline", Value::list_of(placement_.isolation.offline));
  circumstances_.describe(machine, result);
  result.facts.insert(result.facts.begin(), {{"machine", machine},
                                             {"version", versions()},
                                             {"command_line", Value::list_of(options_.command_line)},
                                             {"counted", counts_sockets() && !counts_cpus_or_process_ ? "sockets"
                                                         : placement_.one_thread                      ? "thread"
                                                         : placement_.is_process()                    ? "process"
                                                                                                      : "cpus"},
                                             {"cpus", Value::list_of(placement_.counted)}});
  result.heading.insert(result.heading.begin(), heading());
  if (time_in_turns_ > 0) report_interruptions(in_seconds(time_interrupted_) / in_seconds(time_in_turns_), result);
  result.simulated = host_.machine().simulated();
}

Result measure(Host& host, const MeasureOptions& options, Placement placement, const Selection& selection,
               const std::function<Result(Engine&)>& body) {
  if (!selection.has_core_events()) count_as_process(placement, options);
  return on_first_route(host, options, placement, routes_for(host, options, placement, selection), [&](Engine& engine) {
    Result result = body(engine);
    engine.describe(result);
    return result;
  });
}

}  // namespace pmukit
