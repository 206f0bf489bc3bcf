#include "pmukit/tools/measure/engine/meter.hpp"

#include <algorithm>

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

void Meter::Lane::each(void (Counters::*step)()) const {
  for (const auto& counters : passes[loaded]) (*counters.*step)();
}

bool Meter::Lane::always_runs() const { return plans[loaded]->start.empty() && plans[loaded]->perf.empty(); }

Meter::Meter(Attempt& attempt, const std::vector<std::vector<const Plan*>>& tracks, PerfTarget target, bool same_layout)
    : attempt_(attempt), same_layout_(same_layout) {
  for (const auto& plans : tracks) {
    Lane& lane = lanes_.emplace_back(Lane{plans});
    for (const Plan* plan : plans) {
      const PerfTarget own{target.pid, target.starts_at_exec && lane.passes.empty()};
      Backends& backends = lane.passes.emplace_back();
      if (!plan->perf.empty()) backends.push_back(perf_counters(attempt.host().bus(), *plan, own));
      backends.push_back(register_counters(attempt.session(), *plan));
      poll_interval_ = std::min(poll_interval_, backends.back()->poll_interval());
    }
  }
}

void Meter::expect_sound_set_up() const {
  for (const Lane& lane : lanes_) {
    const Counters& registers = *lane.passes[lane.loaded].back();
    if (registers.problems().empty()) continue;
    const auto& all = registers.readings();
    if (std::any_of(all.begin(), all.end(), [](const Reading& one) { return one.status >= Status::access_failed; })) {
      refuse("{}", registers.problems().front());
    }
    const auto useless = [](const Reading& one) { return one.event == no_event || !has_value(one.status); };
    if (!attempt_.last_resort() && std::all_of(all.begin(), all.end(), useless))
      throw Unsound(registers.problems().front());
  }
}

void Meter::start() {
  Bus& bus = attempt_.host().bus();
  bus.comment("set up");
  for (const Lane& lane : lanes_) {
    for (const auto& counters : lane.passes[lane.loaded]) counters->set_up(false);
    if (lane.passes[lane.loaded].back()->problems().empty()) lane.each(&Counters::verify);
    expect_sound_set_up();
  }
  // Counters that cannot be stopped are read as late, and at the end as early, as can be.
  for (const bool always_runs : {false, true}) {
    for (const Lane& lane : lanes_) {
      if (lane.always_runs() == always_runs) lane.each(&Counters::prime);
    }
  }
  bus.comment("start");
  last_poll_ = bus.machine().now();
  for (const Lane& lane : lanes_) lane.each(&Counters::start);
}

void Meter::turn(std::size_t track, std::size_t pass) {
  Lane& lane = lanes_[track];
  attempt_.host().bus().comment("next pass");
  for (const auto step : {&Counters::stop, &Counters::poll, &Counters::verify}) lane.each(step);
  const bool retune = same_layout_ && !lane.plans[pass]->retune.empty();
  if (!retune) lane.each(&Counters::tear_down);
  lane.loaded = pass;
  for (const auto& counters : lane.passes[pass]) counters->set_up(retune);
  lane.each(&Counters::prime);
  lane.each(&Counters::start);
}

void Meter::poll() {
  last_poll_ = attempt_.host().machine().now();
  for (const Lane& lane : lanes_) lane.each(&Counters::poll);
}

void Meter::stop() {
  Host& host = attempt_.host();
  host.bus().comment("stop");
  for (auto lane = lanes_.rbegin(); lane != lanes_.rend(); ++lane) lane->each(&Counters::stop);
  for (const bool always_runs : {true, false}) {
    for (const Lane& lane : lanes_) {
      if (lane.always_runs() == always_runs) lane.each(&Counters::poll);
    }
  }
  for (const Lane& lane : lanes_) {
    lane.each(&Counters::verify);
    lane.each(&Counters::tear_down);
    for (const Backends& pass : lane.passes) {
      for (const auto& counters : pass) {
        for (const std::string& problem : counters->problems()) attempt_.note(problem);
      }
    }
  }
  // The kernel detaches the events of a CPU that goes offline, and they read on with no error.
  if (attempt_.placement().is_process()) return;
  const auto online = listed_cpus(host.machine(), "online");
  for (const CpuId cpu : attempt_.placement().counted) {
    if (online.empty() || std::binary_search(online.begin(), online.end(), cpu)) continue;
    offline_scopes_.push_back(Scope::cpu(cpu));
    attempt_.note(fmt::format("CPU {} went offline during the run", cpu));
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
  for (const auto& counters : lanes_[track].passes[pass]) {
    for (const Reading& reading : counters->readings()) {
      if (reading.event == no_event) continue;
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
