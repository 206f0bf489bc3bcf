#include "pmukit/tools/measure/engine/meter.hpp"

#include <algorithm>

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

void Meter::RunningTrack::each(void (Counters::*step)()) const {
  for (const auto& counters : passes[loaded]) (*counters.*step)();
}

bool Meter::RunningTrack::always_runs() const { return plans[loaded]->start.empty() && plans[loaded]->perf.empty(); }

Meter::Meter(Engine& engine, const std::vector<std::vector<const Plan*>>& tracks, const PerfTarget& target, Switch how)
    : engine_(engine), switch_(how) {
  for (const auto& plans : tracks) {
    RunningTrack& running = tracks_.emplace_back(RunningTrack{plans});
    for (const Plan* plan : plans) {
      const bool starts_at_exec = target.starts_at_exec && running.passes.empty();
      Backends& backends = running.passes.emplace_back();
      if (!plan->perf.empty()) open_perf_events(*plan, target, starts_at_exec, backends);
      backends.push_back(register_counters(engine.session(), *plan));
      poll_interval_ = std::min(poll_interval_, backends.back()->poll_interval());
    }
  }
}

void Meter::open_perf_events(const Plan& plan, const PerfTarget& target, bool starts_at_exec, Backends& backends) {
  Bus& bus = engine_.host().bus();
  if (target.running_threads.empty() || plan.perf[0].cpu >= 0)
    return backends.push_back(perf_counters(bus, plan, {target.pid, starts_at_exec}));
  for (const int thread : target.running_threads) {
    try {
      backends.push_back(perf_counters(bus, plan, {thread}));
    } catch (const Error&) {
      if (is_running(thread)) throw;
    }
  }
}

void Meter::expect_sound_set_up() const {
  for (const RunningTrack& running : tracks_) {
    const Counters& registers = *running.passes[running.loaded].back();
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
    for (const auto& counters : running.passes[running.loaded]) counters->set_up(false);
    if (running.passes[running.loaded].back()->problems().empty()) running.each(&Counters::verify);
    expect_sound_set_up();
  }
  // Counters that cannot be stopped are read as late, and at the end as early, as can be.
  for (const bool always_runs : {false, true}) {
    for (const RunningTrack& running : tracks_) {
      if (running.always_runs() == always_runs) running.each(&Counters::prime);
    }
  }
  bus.comment("start");
  last_poll_ = bus.machine().now();
  for (const RunningTrack& running : tracks_) running.each(&Counters::start);
}

void Meter::turn(std::size_t track, std::size_t pass) {
  RunningTrack& running = tracks_[track];
  engine_.host().bus().comment("next pass");
  for (const auto step : {&Counters::stop, &Counters::poll, &Counters::verify}) running.each(step);
  const bool retune = switch_ == Switch::retune && !running.plans[pass]->retune.empty();
  if (!retune) running.each(&Counters::tear_down);
  running.loaded = pass;
  for (const auto& counters : running.passes[pass]) counters->set_up(retune);
  running.each(&Counters::prime);
  running.each(&Counters::start);
}

void Meter::poll() {
  last_poll_ = engine_.host().machine().now();
  for (const RunningTrack& running : tracks_) running.each(&Counters::poll);
}

void Meter::poll(std::size_t track) { tracks_[track].each(&Counters::poll); }

void Meter::verify() {
  for (const RunningTrack& running : tracks_) running.each(&Counters::verify);
}

void Meter::stop() {
  Host& host = engine_.host();
  host.bus().comment("stop");
  for (auto running = tracks_.rbegin(); running != tracks_.rend(); ++running) running->each(&Counters::stop);
  for (const bool always_runs : {true, false}) {
    for (const RunningTrack& running : tracks_) {
      if (running.always_runs() == always_runs) running.each(&Counters::poll);
    }
  }
  for (const RunningTrack& running : tracks_) {
    running.each(&Counters::verify);
    running.each(&Counters::tear_down);
    for (const Backends& pass : running.passes) {
      for (const auto& counters : pass) {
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

Nanoseconds Meter::next_poll() const { return poll_interval_ == never ? never : last_poll_ + poll_interval_; }

bool Meter::wait_until(Subject& subject, Nanoseconds deadline) {
  while (next_poll() < deadline) {
    if (subject.wait_until(next_poll())) return true;
    poll();
  }
  return subject.wait_until(deadline);
}

std::vector<Reading> Meter::readings(std::size_t track, std::size_t pass) const {
  std::vector<Reading> all;
  std::map<std::size_t, std::size_t> of_process;
  for (const auto& counters : tracks_[track].passes[pass]) {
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
