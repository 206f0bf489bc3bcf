#include "pmukit/tools/measure/engine/meter.hpp"

#include <algorithm>
#include <set>

#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {

std::optional<std::vector<std::vector<const Plan*>>> single_passes(std::span<const Track> tracks) {
  std::vector<std::vector<const Plan*>> passes;
  for (const Track& track : tracks) {
    if (track.size() != 1) return std::nullopt;
    passes.push_back({track.data()});
  }
  return passes;
}

void Meter::RunningPass::each(void (Counters::*step)()) const {
  for (const auto& [key, counters] : perf) (*counters.*step)();
  (*registers.*step)();
}

std::vector<const Counters*> Meter::RunningPass::all() const {
  std::vector<const Counters*> every;
  every.reserve(perf.size() + 1);
  for (const auto& [key, counters] : perf) every.push_back(counters.get());
  every.push_back(registers.get());
  return every;
}

bool Meter::RunningTrack::always_runs() const {
  return passes[loaded].plan->start.empty() && passes[loaded].perf.empty();
}

Meter::Meter(Engine& engine, const std::vector<std::vector<const Plan*>>& tracks, const PerfTarget& target)
    : engine_(engine) {
  const bool has_turns = std::any_of(tracks.begin(), tracks.end(), [](const auto& plans) { return plans.size() > 1; });
  for (const auto& plans : tracks) {
    RunningTrack& running = tracks_.emplace_back();
    for (const Plan* plan : plans) {
      const bool starts_at_exec = target.starts_at_exec && running.passes.empty();
      RunningPass& pass =
          running.passes.emplace_back(RunningPass{plan, {}, register_counters(engine.session(), *plan)});
      if (plan->perf.empty()) continue;
      if (has_turns && plan->perf[0].cpu >= 0) {
        open_perf_events_by_cpu(pass);
      } else {
        open_perf_events(pass, {target.pid, starts_at_exec, target.running_threads});
      }
    }
  }
}

void Meter::open_perf_events(RunningPass& pass, const PerfTarget& target) {
  Bus& bus = engine_.host().bus();
  if (target.running_threads.empty() || pass.plan->perf[0].cpu >= 0) {
    pass.perf.emplace(0, perf_counters(bus, *pass.plan, {target.pid, target.starts_at_exec}));
    return;
  }
  for (const int thread : target.running_threads) {
    try {
      pass.perf.emplace(thread, perf_counters(bus, *pass.plan, {thread}));
    } catch (const Error&) {
      if (is_running(thread)) throw;
    }
  }
}

void Meter::open_perf_events_by_cpu(RunningPass& pass) {
  std::map<CpuId, Plan> of_cpu;
  for (const PerfGroup& group : pass.plan->perf) of_cpu[group.cpu].perf.push_back(group);
  for (auto& [cpu, plan] : of_cpu)
    pass.perf.emplace(cpu, perf_counters(engine_.host().bus(), plans_of_one_cpu_.emplace_back(std::move(plan)), {}));
}

void Meter::schedule_poll(RunningTrack& running) const {
  running.next_poll = engine_.host().machine().now() + running.passes[running.loaded].registers->poll_interval();
}

void Meter::expect_sound_set_up() const {
  for (const RunningTrack& running : tracks_) {
    const Counters& registers = *running.passes[running.loaded].registers;
    if (registers.problems().empty()) continue;
    const auto& all = registers.readings();
    if (std::any_of(all.begin(), all.end(), [](const Reading& one) { return one.status >= Status::access_failed; })) {
      refuse("{}", registers.problems().front());
    }
    const auto useless = [](const Reading& one) { return one.event == no_event || !has_value(one.status); };
    if (!engine_.last_resort() && std::all_of(all.begin(), all.end(), useless))
      throw Unsound(registers.problems().front());
  }
}

void Meter::start() {
  Bus& bus = engine_.host().bus();
  bus.comment("set up");
  for (const RunningTrack& running : tracks_) {
    running.each(&Counters::set_up);
    if (running.passes[running.loaded].registers->problems().empty()) running.each(&Counters::verify);
    expect_sound_set_up();
  }
  // Counters that cannot be stopped are read as late, and at the end as early, as can be.
  for (const bool always_runs : {false, true}) {
    for (const RunningTrack& running : tracks_) {
      if (running.always_runs() == always_runs) running.each(&Counters::prime);
    }
  }
  bus.comment("start");
  for (const RunningTrack& running : tracks_) running.each(&Counters::start);
  for (RunningTrack& running : tracks_) schedule_poll(running);
  started_ = bus.machine().now();
}

void Meter::turn(std::size_t track, std::size_t pass, const std::optional<WorkClock>& clock) {
  RunningTrack& running = tracks_[track];
  engine_.host().bus().comment("next pass");
  const Nanoseconds began = engine_.host().machine().now();
  const RunningPass* pacing = clock ? tracks_[clock->track].passes.data() : nullptr;
  const std::size_t clock_event = clock ? clock->event : no_event;
  const RunningPass& before = running.passes[std::exchange(running.loaded, pass)];
  const RunningPass& next = running.passes[pass];
  // A thread that ended while the passes were opened is in some of them only.
  for (const auto& [key, counters] : before.perf) {
    if (next.perf.contains(key)) {
      const bool is_paced = pacing != nullptr && pacing->perf.contains(key);
      next.perf.at(key)->follow(*counters, {is_paced ? pacing->perf.at(key).get() : nullptr, clock_event});
    } else {
      counters->stop();
      counters->poll();
    }
  }
  next.registers->follow(*before.registers, {pacing != nullptr ? pacing->registers.get() : nullptr, clock_event});
  schedule_poll(running);
  interrupted_ += share_of_each_cpu(next, engine_.host().machine().now() - began);
}

/// A CPU is held for no longer than the calls that reach it last. Boxes are reached through other CPUs.
Nanoseconds Meter::share_of_each_cpu(const RunningPass& pass, Nanoseconds time) const {
  std::set<Scope> interrupted;
  for (const Counter& counter : pass.plan->counters) interrupted.insert(counter.scope);
  for (const PerfGroup& group : pass.plan->perf) interrupted.insert(group.scope);
  std::erase_if(interrupted, [](const Scope& scope) { return scope.whole_socket().has_value(); });
  if (interrupted.empty()) return 0;
  return pass.perf.empty() && engine_.host().bus().batches() ? time : time / std::ssize(interrupted);
}

void Meter::poll() {
  for (std::size_t track = 0; track < tracks_.size(); ++track) poll(track);
}

void Meter::poll(std::size_t track) {
  tracks_[track].each(&Counters::poll);
  schedule_poll(tracks_[track]);
}

void Meter::verify() {
  for (const RunningTrack& running : tracks_) running.each(&Counters::verify);
}

void Meter::stop() {
  Host& host = engine_.host();
  host.bus().comment("stop");
  if (interrupted_ > 0) engine_.add_interruptions(interrupted_, host.machine().now() - started_);
  for (auto running = tracks_.rbegin(); running != tracks_.rend(); ++running) running->each(&Counters::stop);
  for (const bool always_runs : {true, false}) {
    for (const RunningTrack& running : tracks_) {
      if (running.always_runs() == always_runs) running.each(&Counters::poll);
    }
  }
  for (const RunningTrack& running : tracks_) {
    running.each(&Counters::verify);
    running.each(&Counters::tear_down);
    for (const RunningPass& pass : running.passes) {
      for (const Counters* counters : pass.all()) {
        for (const std::string& problem : counters->problems()) engine_.note(problem);
      }
    }
  }
  // The kernel detaches the events of a CPU that goes offline, and they read on with no error.
  if (engine_.placement().is_process()) return;
  const auto online = listed_cpus(host.machine(), "online");
  for (const CpuId cpu : engine_.placement().counted) {
    if (online.empty() || std::binary_search(online.begin(), online.end(), cpu)) continue;
    offline_scopes_.push_back(Scope::cpu(cpu));
    engine_.note(fmt::format("CPU {} went offline during the run", cpu));
  }
}

Nanoseconds Meter::next_poll() const {
  Nanoseconds soonest = never;
  for (const RunningTrack& running : tracks_) soonest = std::min(soonest, running.next_poll);
  return soonest;
}

bool Meter::wait_until(Subject& subject, Nanoseconds deadline) {
  for (Nanoseconds due = next_poll(); due < deadline; due = next_poll()) {
    if (subject.wait_until(due)) return true;
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
      if (tracks_[track].next_poll <= due) poll(track);
    }
  }
  return subject.wait_until(deadline);
}

std::vector<Reading> Meter::readings(std::size_t track, std::size_t pass) const {
  std::vector<Reading> all;
  std::map<std::size_t, std::size_t> of_process;
  for (const Counters* counters : tracks_[track].passes[pass].all()) {
    for (const Reading& reading : counters->readings()) {
      if (reading.event == no_event) continue;
      if (reading.scope == Scope::process()) {  // Threads that were there before us each have events of their own.
        const auto [place, is_first] = of_process.try_emplace(reading.event, all.size());
        if (!is_first) {
          Reading& sum = all[place->second];
          const Nanoseconds counted = sum.counted + reading.counted;
          add_to(sum, reading);
          sum.counted = counted;
          continue;
        }
      }
      all.push_back(reading);
      if (std::count(offline_scopes_.begin(), offline_scopes_.end(), reading.scope) > 0)
        all.back().status = Status::cpu_offline;
    }
  }
  return all;
}

std::vector<Reading> Meter::readings() const {
  std::vector<Reading> all;
  for (std::size_t track = 0; track < tracks(); ++track) {
    for (Reading& reading : readings(track, 0)) all.push_back(std::move(reading));
  }
  return all;
}

}  // namespace pmukit
