#include "pmukit/tools/measure/engine/attempt.hpp"

#include <linux/perf_event.h>

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/box_tracks.hpp"
#include "pmukit/tools/measure/engine/thread_filter.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// Some of a selection's events, for a planner that numbers them from 0.
struct Subset {
  std::vector<Event> events;
  std::vector<std::size_t> indexes;

  template <typename Test>
  Subset(const Selection& selection, Test belongs) {
    for (std::size_t i = 0; i < selection.counted.size(); ++i) {
      if (!belongs(selection.counted[i])) continue;
      events.push_back(selection.counted[i].event);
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

std::vector<Route> routes_to_try(Host& host, const MeasureOptions& options, const Placement& placement,
                                 const Selection& selection) {
  const bool direct = options.access == Route::msr || options.access == Route::msr_safe;
  if (direct && placement.is_process() && selection.has_core_events()) {
    bad_input(
        "counters programmed through MSRs see everything on a CPU, so a command needs -C with --access {}.\n"
        "Without --access it is counted as a process, through perf.",
        to_string(options.access));
  }
  if (!selection.has_box_events() && (placement.is_process() || !selection.has_core_events())) return {Route::perf};
  if (options.access != Route::automatic) return {options.access};
  if (!host.model().intel()) return {Route::perf};
  const auto devices = host.machine().list(fmt::format("/dev/cpu/{}", host.topology().cpus[0].id));
  if (std::count(devices.begin(), devices.end(), "msr_safe") == 0) return {Route::msr, Route::perf};
  return {Route::msr, Route::msr_safe, Route::perf};
}

std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

/// The first route's cause and remedy, then a line for each other route.
class RouteFailures {
 public:
  void add(Route route, const Error& error) {
    if (!first_) {
      first_ = error;
    } else if (std::string_view(first_->what()) != error.what()) {
      others_.push_back(fmt::format("--access {} fails too: {}", to_string(route), first_line(error.what())));
    }
    notes.push_back(fmt::format("the {} route does not work: {}", to_string(route), first_line(error.what())));
  }

  [[noreturn]] void raise(const std::vector<std::string>& session_notes) const {
    std::vector<std::string> parts{first_->what()};
    parts.insert(parts.end(), others_.begin(), others_.end());
    parts.insert(parts.end(), session_notes.begin(), session_notes.end());
    throw Error(first_->fault(), join(parts, "\n"));
  }

  void replace_with(const Error& error) {
    first_ = error;
    others_.clear();
  }

  std::vector<std::string> notes;

 private:
  std::optional<Error> first_;
  std::vector<std::string> others_;
};

}  // namespace

Attempt::Attempt(Host& host, const MeasureOptions& options, Placement placement, Route route, bool last_resort)
    : host_(host),
      options_(options),
      placement_(std::move(placement)),
      route_(route),
      last_resort_(last_resort),
      session_(host.bus()),
      core_tracks_(host, session_, options.keep_watchdog, placement_.isolation.offline) {
  host.bus().use(route == Route::msr_safe ? MsrDriver::msr_safe : MsrDriver::msr);
}

std::vector<Track> Attempt::plan(Selection& selection) {
  if (options_.thread_filter) filter_by_thread(*this, selection, thread_id_);
  return plan(selection, placement_);
}

std::vector<Track> Attempt::plan(Selection& selection, const Placement& placement) {
  const bool through_perf = route_ == Route::perf || placement.is_process();
  if (through_perf) restrict_to_allowed_modes(host_, selection);
  std::vector<Track> tracks;
  std::vector<std::string> notes = selection.notes;
  const auto take = [&](const Subset& subset, PlannedTracks planned) {
    for (Track& track : planned.tracks) tracks.push_back(subset.renumbered(std::move(track)));
    if (explains_passes_) notes.insert(notes.end(), planned.reasons.begin(), planned.reasons.end());
    notes.insert(notes.end(), planned.notes.begin(), planned.notes.end());
  };
  for (const Selection::Counted& one : selection.counted)
    (is_box_event(one.event) ? counts_boxes_ : counts_cpus_or_process_) = true;
  const Subset software(selection, [](const auto& one) { return one.event.unit == software_unit; });
  if (!software.events.empty()) take(software, {{software_track(software.events, placement.counted)}});
  if (const Subset boxes(selection, [](const auto& one) { return is_box_event(one.event); }); !boxes.events.empty()) {
    take(boxes, box_tracks(host_, session_, placement, route_, boxes.events));
  }
  // Cores come last: they start last and stop first, and so count the least of our own work.
  for (const Core* core : selection.has_core_events() ? cores_of(host_, placement) : std::vector<const Core*>()) {
    const Subset own(selection, [&](const auto& one) { return one.core == core; });
    if (own.events.empty()) continue;
    std::vector<CpuId> cpus;
    std::set_intersection(placement.counted.begin(), placement.counted.end(), core->cpus.begin(), core->cpus.end(),
                          std::back_inserter(cpus));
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

void Attempt::admit(std::span<const Track> tracks) {
  std::vector<const Plan*> plans;
  for (const Track& track : tracks) {
    for (const Plan& plan : track) plans.push_back(&plan);
  }
  step_aside();
  if (isolation_ || !placement_.isolation.modes.any()) return session_.admit(plans);
  // CPUs go offline before any register is saved, and come back after all are restored.
  plans.insert(plans.begin(), &isolation_.emplace(plan_isolation(host_, placement_.isolation)));
  note(placement_.isolation.describe(host_.topology()));
  session_.admit(plans);
  session_.write_or_refuse(isolation_->set_up);
  for (const std::string& fault : isolation_faults()) refuse("cannot isolate: {}", fault);
  for (const Write& write : isolation_->set_up) prefetch_control_ = prefetch_control_.value_or(0) | write.value;
}

std::vector<std::string> Attempt::isolation_faults() {
  std::vector<std::string> faults;
  if (!isolation_ || !session_.is_open()) return faults;
  for (const Write& write : isolation_->set_up) {
    for (const auto& mismatch : session_.verify({&write.control.reg, 1})) faults.push_back(mismatch.message);
  }
  for (const Setting& setting : isolation_->settings) {
    if (setting.value && host_.bus().read_setting(setting.path) != setting.value)
      faults.push_back(fmt::format("{} is not {}", setting.path, *setting.value));
  }
  return faults;
}

void Attempt::step_aside() {
  if (affinity_ || placement_.counted.empty() || host_.simulator() != nullptr) return;
  const std::vector<CpuId>& allowed = affinity_.emplace().saved();
  std::vector<CpuId> elsewhere;
  std::set_difference(allowed.begin(), allowed.end(), placement_.counted.begin(), placement_.counted.end(),
                      std::back_inserter(elsewhere));
  const std::vector<CpuId>& going = placement_.isolation.offline;
  std::erase_if(elsewhere, [&](CpuId cpu) { return std::binary_search(going.begin(), going.end(), cpu); });
  if (!elsewhere.empty()) set_affinity(elsewhere);
}

std::unique_ptr<Subject> Attempt::launch() const { return pmukit::launch(host_, options_.subject, placement_.pinned); }

void Attempt::note(const std::string& text) {
  constexpr std::size_t enough = 50;
  if (add_once(notes_, text, enough)) host_.bus().comment(text);
}

std::string Attempt::route_name() const {
  return fmt::format("{}{}", to_string(route_), cores_through_perf_ && route_ != Route::perf ? "+perf" : "");
}

std::string Attempt::heading() const {
  std::vector<std::string> counted;
  if (counts_cpus_or_process_ || !counts_sockets()) {
    counted.push_back(placement_.is_process() ? "the process and its children"
                                              : "all that runs on CPU " + format_list(placement_.counted));
  }
  if (counts_sockets()) counted.emplace_back(counted.empty() ? "whole sockets" : "boxes count whole sockets");
  return fmt::format("{}, through {}: {}", host_.title(), route_name(), join(counted, "; "));
}

void Attempt::finish(Result& result) {
  for (const std::string& fault : isolation_faults()) {
    note("the isolation did not last: " + fault);
    result.invalid = true;
  }
  if (!session_.finish()) result.invalid = true;
  const std::vector<std::string> session_notes = session_.take_notes();
  result.notes.insert(result.notes.begin(), notes_.begin(), notes_.end());
  result.notes.insert(result.notes.end(), session_notes.begin(), session_notes.end());
  Value::Map machine = host_.describe();
  machine.emplace_back("prefetchers", !prefetch_control_        ? Value()
                                      : prefetch_control_ == 0U ? "on"
                                                                : "0x1a4=" + hex(*prefetch_control_));
  machine.emplace_back("access", route_name());
  machine.emplace_back("isolate", options_.isolate);
  machine.emplace_back("offline", Value::list_of(placement_.isolation.offline));
  result.facts.insert(result.facts.begin(), {{"machine", machine},
                                             {"command_line", Value::list_of(options_.command_line)},
                                             {"counted", counts_sockets() && !counts_cpus_or_process_ ? "sockets"
                                                         : placement_.is_process()                    ? "process"
                                                                                                      : "cpus"},
                                             {"cpus", Value::list_of(placement_.counted)}});
  result.heading.insert(result.heading.begin(), heading());
  result.simulated = host_.machine().simulated();
}

Result measure(Host& host, const MeasureOptions& options, const Placement& placement, const Selection& selection,
               const std::function<Result(Attempt&)>& body) {
  const InterruptGuard interrupts;
  std::vector<Route> routes = routes_to_try(host, options, placement, selection);
  const std::size_t distinct = routes.size();
  RouteFailures failures;
  std::vector<std::string> session_notes;
  for (std::size_t i = 0; i < routes.size(); ++i) {
    Attempt attempt(host, options, placement, routes[i], distinct == 1 || i >= distinct);
    bool final = false;
    try {
      Result result = body(attempt);
      attempt.finish(result);
      if (i < distinct) result.notes.insert(result.notes.begin(), failures.notes.begin(), failures.notes.end());
      result.notes.insert(result.notes.begin(), session_notes.begin(), session_notes.end());
      return result;
    } catch (const Error& error) {
      failures.add(routes[i], error);
      final = attempt.committed() || error.fault() == Fault::bad_input || dynamic_cast<const Busy*>(&error) != nullptr;
      if (final) failures.replace_with(error);
      // If no other route works, this one is run after all, for its statuses.
      if (dynamic_cast<const Unsound*>(&error) != nullptr && routes.size() == distinct) routes.push_back(routes[i]);
    }
    const bool had_changed = attempt.session().is_open();
    const bool restored = attempt.session().finish();
    for (std::string& text : attempt.session().take_notes()) session_notes.push_back(std::move(text));
    if (had_changed && restored && (final || i + 1 == routes.size()))
      session_notes.emplace_back("The machine is as it was found.");
    if (final || interruption().signal != 0) break;
  }
  failures.raise(session_notes);
}

}  // namespace pmukit
