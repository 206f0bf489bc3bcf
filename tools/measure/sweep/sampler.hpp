#pragma once

#include <functional>
#include <random>
#include <vector>

#include "pmukit/tools/measure/engine/engine.hpp"
#include "pmukit/tools/measure/engine/sound_runs.hpp"
#include "pmukit/tools/results/rounds.hpp"

namespace pmukit {

/// Measures the points of a sweep, one plan each, in rounds of random order. A point's number is that of its event; any
/// other event in its plan counts the cycles that serve as its exposure.
class RoundSampler {
 public:
  /// For each point, the one to measure in its place in the next round.
  using StandIns = std::function<std::vector<std::size_t>(const Rounds&)>;

  RoundSampler(Engine& engine, const Selection& selection, const Track& points);

  /// Rotates the points through one run. The round in which it ends is left out, being incomplete.
  void slice(Subject& subject, Nanoseconds length, const StandIns& stand_ins);
  /// One round, with a run for each point.
  void rerun(const std::function<std::unique_ptr<Subject>()>& launch);

  [[nodiscard]] const Rounds& rounds() const { return kept_.rounds; }
  /// It is `too_short` if the point's slices saw too little of the work.
  [[nodiscard]] Status status(std::size_t point) const;
  /// Says how many repeats were left out, if any were.
  [[nodiscard]] std::optional<std::string> note() const { return sound_runs_.note(); }
  /// The point's count, scaled from its slices to the whole of a run.
  [[nodiscard]] long double count_per_run(std::size_t point) const;
  [[nodiscard]] Nanoseconds elapsed() const { return kept_.elapsed; }
  /// The part of the runs in which the counters ran; of a process, the part of its CPU time.
  [[nodiscard]] std::optional<double> time_share() const;
  [[nodiscard]] int exit_status() const { return exit_status_; }

 private:
  class Slices;
  /// What some repeats gave.
  struct Sampled {
    Rounds rounds;
    std::vector<Status> statuses;
    double exposure = 0;  // Of all sliced runs, whole.
    int sliced_runs = 0;
    Nanoseconds elapsed = 0;
  };

  [[nodiscard]] std::vector<std::size_t> shuffled(const std::vector<std::size_t>& stand_ins);
  [[nodiscard]] Slice sum_of(std::size_t point, std::span<const Reading> readings);
  void settle(std::span<const Outcome> outcomes, std::size_t passes, Sampled before);
  void add_round(std::span<const Slice> round);
  [[nodiscard]] Sampled nothing_yet() const;

  Engine& engine_;
  const Selection& selection_;
  const Track& points_;
  Sampled kept_;
  Sampled latest_;  // The present repeat alone.
  SoundRuns sound_runs_;
  std::vector<bool> enough_;
  std::vector<std::size_t> themselves_;
  std::mt19937_64 random_;
  int exit_status_ = 0;
  double time_counted_ = 0, time_to_count_ = 0;
};

}  // namespace pmukit
