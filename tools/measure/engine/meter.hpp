#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/measure/engine/attempt.hpp"

namespace pmukit {

/// The one pass of each track, for a Meter; nothing if some track has several.
[[nodiscard]] std::optional<std::vector<std::vector<const Plan*>>> single_passes(std::span<const Track> tracks);

/// Drives admitted tracks side by side through one run of a subject. Of each track, one pass is loaded at a time.
class Meter {
 public:
  /// The passes of each track that take part; the first of each is loaded. With `same_layout`, the passes of a track
  /// differ only as their Plan::retune says.
  Meter(Attempt& attempt, const std::vector<std::vector<const Plan*>>& tracks, PerfTarget target,
        bool same_layout = false);

  /// Sets up, checks and starts every track. Refuses if the set-up cannot be written.
  void start();
  /// Stops one track, reads and checks it, and starts another of its passes.
  void turn(std::size_t track, std::size_t pass);
  /// Reads all running counters, and leaves them running.
  void poll();
  /// Stops all tracks, and only then reads and checks them. What went wrong goes to the attempt's notes.
  void stop();

  /// When poll() must next be called so that no wrap is missed.
  [[nodiscard]] Nanoseconds next_poll() const;
  /// As Subject::wait_until, polling on the way.
  [[nodiscard]] bool wait_until(Subject& subject, Nanoseconds deadline);

  [[nodiscard]] std::size_t tracks() const { return lanes_.size(); }
  [[nodiscard]] std::size_t passes(std::size_t track) const { return lanes_[track].passes.size(); }
  [[nodiscard]] std::size_t loaded(std::size_t track) const { return lanes_[track].loaded; }
  /// All that a pass has counted so far, while it was loaded.
  [[nodiscard]] std::vector<Reading> readings(std::size_t track, std::size_t pass) const;
  /// Those of every track's first pass.
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  using Backends = std::vector<std::unique_ptr<Counters>>;
  struct Lane {
    std::vector<const Plan*> plans;
    std::vector<Backends> passes;
    std::size_t loaded = 0;

    void each(void (Counters::*step)()) const;
    [[nodiscard]] bool always_runs() const;
  };

  void expect_sound_set_up() const;

  Attempt& attempt_;
  bool same_layout_;
  std::vector<Lane> lanes_;
  Nanoseconds poll_interval_ = never;
  Nanoseconds last_poll_ = 0;
  std::vector<Scope> offline_scopes_;
};

}  // namespace pmukit
