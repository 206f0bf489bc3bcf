#pragma once

#include <list>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/measure/engine/work_clock.hpp"

namespace pmukit {

/// The one pass of each track, for a Meter; nothing if some track has several.
[[nodiscard]] std::optional<std::vector<std::vector<const Plan*>>> single_passes(std::span<const Track> tracks);

/// Drives admitted tracks side by side through one run of a subject. Of each track, one pass is loaded at a time.
class Meter {
 public:
  /// The passes of each track that take part; the first of each is loaded.
  Meter(Engine& engine, const std::vector<std::vector<const Plan*>>& tracks, const PerfTarget& target);

  /// Sets up, checks and starts every track. Refuses if the set-up cannot be written.
  void start();
  /// Gives one track to another of its passes: a core or box at a time, so that all the others count on meanwhile.
  /// The clock is read on each CPU as it turns.
  void turn(std::size_t track, std::size_t pass, const std::optional<WorkClock>& clock = std::nullopt);
  /// Reads all running counters, and leaves them running.
  void poll();
  void poll(std::size_t track);
  /// Reads the controls of all that runs back.
  void verify();
  /// Stops all tracks, and only then reads and checks them. What went wrong goes to the engine's notes.
  void stop();

  /// When poll() must next be called so that no wrap, and no zeroing of a counter, is missed.
  [[nodiscard]] Nanoseconds next_poll() const;
  /// As Subject::wait_until, polling on the way.
  [[nodiscard]] bool wait_until(Subject& subject, Nanoseconds deadline);

  [[nodiscard]] std::size_t tracks() const { return tracks_.size(); }
  [[nodiscard]] std::size_t passes(std::size_t track) const { return tracks_[track].passes.size(); }
  [[nodiscard]] std::size_t loaded(std::size_t track) const { return tracks_[track].loaded; }
  /// All that a pass has counted so far, while it was loaded.
  [[nodiscard]] std::vector<Reading> readings(std::size_t track, std::size_t pass) const;
  /// Those of every track's first pass.
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  struct RunningPass {
    const Plan* plan;
    std::map<int, std::unique_ptr<Counters>> perf;  // By CPU or thread, where they are opened apart.
    std::unique_ptr<Counters> registers;

    void each(void (Counters::*step)()) const;
    [[nodiscard]] std::vector<const Counters*> all() const;
  };
  struct RunningTrack {
    std::vector<RunningPass> passes;
    std::size_t loaded = 0;
    Nanoseconds next_poll = never;

    void each(void (Counters::*step)()) const { passes[loaded].each(step); }
    [[nodiscard]] bool always_runs() const;
  };

  void open_perf_events(RunningPass& pass, const PerfTarget& target);
  void open_perf_events_by_cpu(RunningPass& pass);
  void expect_sound_set_up() const;
  [[nodiscard]] Nanoseconds share_of_each_cpu(const RunningPass& pass, Nanoseconds time) const;
  void schedule_poll(RunningTrack& running) const;

  Engine& engine_;
  std::list<Plan> plans_of_one_cpu_;
  std::vector<RunningTrack> tracks_;
  Nanoseconds started_ = 0;
  Nanoseconds interrupted_ = 0;  // For how long turns have kept each measured CPU, at most.
  std::vector<Scope> offline_scopes_;
};

}  // namespace pmukit
