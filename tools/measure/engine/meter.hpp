#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

/// The one pass of each track, for a Meter; nothing if some track has several.
[[nodiscard]] std::optional<std::vector<std::vector<const Plan*>>> single_passes(std::span<const Track> tracks);

/// Drives admitted tracks side by side through one run of a subject. Of each track, one pass is loaded at a time.
class Meter {
 public:
  /// How one pass gives way to the next: with a whole tear-down and set-up, or as Plan::retune says.
  enum class Switch { set_up, retune };

  /// The passes of each track that take part; the first of each is loaded.
  Meter(Engine& engine, const std::vector<std::vector<const Plan*>>& tracks, const PerfTarget& target,
        Switch how = Switch::set_up);

  /// Sets up, checks and starts every track. Refuses if the set-up cannot be written.
  void start();
  /// Stops one track, reads and checks it, and starts another of its passes.
  void turn(std::size_t track, std::size_t pass);
  /// Reads all running counters, and leaves them running.
  void poll();
  void poll(std::size_t track);
  /// Reads the controls of all that runs back.
  void verify();
  /// Stops all tracks, and only then reads and checks them. What went wrong goes to the engine's notes.
  void stop();

  /// When poll() must next be called so that no wrap is missed.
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
  using Backends = std::vector<std::unique_ptr<Counters>>;
  struct RunningTrack {
    std::vector<const Plan*> plans;
    std::vector<Backends> passes;
    std::size_t loaded = 0;

    void each(void (Counters::*step)()) const;
    [[nodiscard]] bool always_runs() const;
  };

  void open_perf_events(const Plan& plan, const PerfTarget& target, bool starts_at_exec, Backends& backends);
  void expect_sound_set_up() const;

  Engine& engine_;
  Switch switch_;
  std::vector<RunningTrack> tracks_;
  Nanoseconds poll_interval_ = never;
  Nanoseconds last_poll_ = 0;
  std::vector<Scope> offline_scopes_;
};

}  // namespace pmukit
