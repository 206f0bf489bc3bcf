#pragma once

#include <map>
#include <span>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/results/rounds.hpp"

namespace pmukit {

/// The readings of each pass of a track, since the run began.
using PassReadings = std::vector<std::vector<Reading>>;

/// Scales what the passes of one track counted in their turns to a whole stretch of time, and says how sure that is.
///
/// A count is scaled by work, not by time, if there is a clock: an event that runs throughout, and only while its CPU
/// or process does. An idle slice then says nothing about a busy one.
class TrackEstimate {
 public:
  /// The stretch begins with these readings. `clock` has one for each scope, or none.
  TrackEstimate(PassReadings readings, std::span<const Reading> clock);

  /// A pass has had `length` of the time on the wall, and these are the readings now.
  void end_slice(std::size_t pass, std::span<const Reading> readings, std::span<const Reading> clock,
                 Nanoseconds length);
  void end_round();
  /// The readings over the stretch, which has lasted `elapsed`. Statuses come from `now`.
  [[nodiscard]] std::vector<Reading> finish(const PassReadings& now, Nanoseconds elapsed) const;

 private:
  /// The work of one CPU, box or process, by the pass in which it was done.
  struct Work {
    Rounds rounds;
    std::vector<Slice> round;
    Reading clock_at_start, clock_now;
    double per_nanosecond = 1;  // In the last slice.
    bool has_clock = false;
  };
  class Scaling;

  [[nodiscard]] Work new_work() const;

  PassReadings at_start_, last_;
  std::vector<std::size_t> first_series_;  // Each reading of each pass is a series of `counts_`.
  std::vector<Slice> round_;
  Rounds counts_;
  std::map<Scope, Work> work_;
  Work all_work_;
  bool round_is_open_ = false;
};

}  // namespace pmukit
