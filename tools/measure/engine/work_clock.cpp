#include "pmukit/tools/measure/engine/work_clock.hpp"

#include <linux/perf_event.h>

#include <algorithm>
#include <set>

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {
namespace {

constexpr int fixed_cycles = 1;
constexpr int fixed_reference_cycles = 2;

/// What a clock must be like to serve a track that takes turns.
struct ClockNeed {
  const Core* core = nullptr;
  bool user = false, kernel = false;
};

std::optional<ClockNeed> need_of(const Selection& selection, const Track& track) {
  if (track.size() < 2) return std::nullopt;
  ClockNeed need;
  for (const Plan& plan : track) {
    for (const std::size_t index : events_of(plan)) {
      const Selected& one = selection.events[index];
      // Boxes, and events of both threads of a core, also count while this CPU is idle.
      if (one.core == nullptr || evtsel::any_thread.get(one.event.encoding.config) != 0) return std::nullopt;
      need = {one.core, need.user || one.event.user, need.kernel || one.event.kernel};
    }
  }
  return need;
}

bool is_task_clock(const Event& event) {
  return event.unit == software_unit && event.encoding.config == PERF_COUNT_SW_TASK_CLOCK;
}

bool counts_cycles(const Selected& one, const ClockNeed& need) {
  const int fixed = one.event.fixed.value_or(-1);
  const bool of_cycles = fixed == fixed_cycles || fixed == fixed_reference_cycles;
  return of_cycles && one.core == need.core && one.event.user >= need.user && one.event.kernel >= need.kernel &&
         evtsel::any_thread.get(one.event.encoding.config) == 0;
}

/// Reference cycles first, since the watchdog may have the other counter.
std::optional<Event> spare_cycles(const Selection& selection, const ClockNeed& need) {
  for (const auto& [name, counter] : {std::pair{"ref-cycles", fixed_reference_cycles}, {"cycles", fixed_cycles}}) {
    const auto takes_it = [&, counter = counter](const Selected& one) {
      return one.core == need.core && one.event.fixed == counter;
    };
    if ((need.core->pmu.counters.fixed & bit(counter)) == 0 || selection.counts_any(takes_it)) continue;
    Event event = need.core->catalogue.resolve(name).at(0);
    event.counters = 0;
    event.user = need.user;
    event.kernel = need.kernel;
    return event;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::size_t> events_of(const Plan& plan) {
  std::set<std::size_t> events;
  for (const Counter& counter : plan.counters) events.insert(counter.event);
  for (const Reading& known : plan.known) events.insert(known.event);
  for (const PerfGroup& group : plan.perf) {
    for (const PerfEvent& event : group.events) events.insert(event.event);
  }
  events.erase(no_event);
  return {events.begin(), events.end()};
}

std::optional<WorkClock> find_work_clock(const Selection& selection, std::span<const Track> tracks, std::size_t track) {
  const auto need = need_of(selection, tracks[track]);
  if (!need) return std::nullopt;
  const auto& groups = tracks[track][0].perf;
  // On a hybrid part the process's time is also spent on other types of core.
  const bool task_clock_serves = !groups.empty() && groups[0].cpu < 0 && !groups[0].one_core_type;
  std::optional<WorkClock> found;
  for (std::size_t other = 0; other < tracks.size(); ++other) {
    for (const std::size_t event :
         tracks[other].size() == 1 ? events_of(tracks[other][0]) : std::vector<std::size_t>()) {
      if (counts_cycles(selection.events[event], *need)) return WorkClock{other, event};
      if (task_clock_serves && is_task_clock(selection.events[event].event)) found = WorkClock{other, event};
    }
  }
  return found;
}

std::vector<Track> plan_with_work_clocks(Engine& engine, Selection& selection) {
  std::vector<Track> tracks = engine.plan(selection);
  if (std::all_of(tracks.begin(), tracks.end(), [](const Track& track) { return track.size() == 1; })) return tracks;
  const bool by_task_clock = engine.placement().is_process() && engine.host().cores().size() == 1;
  Selection with_clocks = selection;
  for (std::size_t track = 0; track < tracks.size(); ++track) {
    const auto need = need_of(selection, tracks[track]);
    if (!need || find_work_clock(selection, tracks, track)) continue;
    const auto clock = by_task_clock ? software_event("task-clock:u", false) : spare_cycles(selection, *need);
    if (!clock) continue;
    with_clocks.add(*clock, by_task_clock ? nullptr : need->core);
    with_clocks.events.back().shown = false;
  }
  if (with_clocks.events.size() == selection.events.size()) return tracks;
  try {
    std::vector<Track> better = engine.plan(with_clocks, engine.placement());
    selection = std::move(with_clocks);
    return better;
  } catch (const Error&) {
    return tracks;  // Someone else has that counter, so time must serve.
  }
}

}  // namespace pmukit
