#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pmukit/msr/support/time.hpp"
#include "pmukit/pebs/perf_data/records.hpp"
#include "pmukit/tools/measure/engine/subject.hpp"
#include "pmukit/tools/record/live_objects.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Follows the objects of a command beside its samples, whose times must be those of CLOCK_MONOTONIC.
class AllocationTracker {
 public:
  /// Puts the hooks into the command's environment.
  explicit AllocationTracker(SubjectSpec& command);
  ~AllocationTracker();

  void take(std::span<const Sample> samples);
  void take(const TaskChange& change);
  /// Call it each time that the kernel's rings have been emptied. Returns how full ours was, from 0 to 1.
  double advance();
  /// After the last sample.
  [[nodiscard]] AllocationLog finish(std::vector<std::string>& notes);
  /// Says what it cost a run of that length.
  void describe(Nanoseconds elapsed, Result& result) const;

 private:
  struct Access {
    std::int64_t time;
    std::uint64_t address;
    std::uint32_t pid;
  };
  /// Every event before that time has one of that many tickets.
  struct Mark {
    Nanoseconds time = 0;
    std::uint64_t tickets = 0;
  };

  std::uint64_t read_ring(Nanoseconds patience);
  void settle_before(Nanoseconds time);
  void end_vanished_processes();

  std::unique_ptr<AllocationRing, void (*)(AllocationRing*)> ring_;
  std::uint64_t read_ = 0;
  Mark mark_;
  Nanoseconds stuck_since_ = never;
  Nanoseconds next_census_ = 0;
  std::vector<AllocationEvent> events_;
  std::vector<Access> accesses_;
  LiveObjects objects_;
  std::uint64_t made_ = 0, programs_ = 0, followed_programs_ = 0, lost_ = 0;
  Nanoseconds cost_ = 0;
};

}  // namespace pmukit
