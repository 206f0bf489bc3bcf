#pragma once

#include <functional>
#include <random>
#include <vector>

#include "pmukit/tools/measure/engine/engine.hpp"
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

  [[nodiscard]] const Rounds& rounds() const { return rounds_; }
  [[nodiscard]] Status status(std::size_t point) const { return statuses_[point]; }
  /// The point's count, scaled from its slices to the whole of a run.
  [[nodiscard]] long double count_per_run(std::size_t point) const;
  [[nodiscard]] Nanoseconds elapsed() const { return elapsed_; }
  [[nodiscard]] int exit_status() const { return exit_status_; }

 private:
  class Slices;

  [[nodiscard]] std::vector<std::size_t> shuffled(const std::vector<std::size_t>& stand_ins);
  [[nodiscard]] Slice sum_of(std::size_t point, std::span<const Reading> readings);
  void note_outcome(const Outcome& outcome);

  Engine& engine_;
  const Selection& selection_;
  const Track& points_;
  Rounds rounds_;
  std::vector<Status> statuses_;
  std::vector<std::size_t> themselves_;
  std::mt19937_64 random_;
  double exposure_ = 0;  // Of all sliced runs, whole.
  int sliced_runs_ = 0;
  Nanoseconds elapsed_ = 0;
  int exit_status_ = 0;
};

}  // namespace pmukit
