#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pmukit/msr/machine.hpp"
#include "pmukit/msr/plan.hpp"
#include "pmukit/msr/support/file.hpp"

struct perf_event_mmap_page;

namespace pmukit {

inline constexpr std::size_t max_thread_counters = 32;
using ThreadCounts = std::array<std::uint64_t, max_thread_counters>;

/// Running perf events of one thread, which only that thread may read. Reading allocates nothing, and makes a system
/// call only for an event that rdpmc cannot read.
class ThreadCounters {
 public:
  /// `not_by_rdpmc` has a bit for each event that only a system call may read.
  explicit ThreadCounters(std::vector<PerfDescriptor> events, std::uint32_t not_by_rdpmc = 0);
  ThreadCounters(const ThreadCounters&) = delete;

  /// The last event is read last before the work and first after it, and so counts the least of the others' reads.
  void read_before(ThreadCounts& counts);
  void read_after(ThreadCounts& counts);

  /// Whether a simulated machine has no model for this one.
  [[nodiscard]] bool unmodelled(std::size_t i) const { return events_[i].machine().unmodelled(events_[i].get()); }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// A bit for each event that has ever lost its counter.
  [[nodiscard]] std::uint32_t lost() const { return lost_; }

 private:
  /// From `index` on in the direction `step`, with system calls where they are needed.
  void read_rest(ThreadCounts& counts, std::size_t index, int step);

  std::vector<PerfDescriptor> events_;
  std::size_t size_;
  std::array<perf_event_mmap_page*, max_thread_counters> pages_{};
  std::uint32_t lost_ = 0;
};

/// The perf groups that count a thread's events all at once.
class ThreadPlan {
 public:
  /// From the tracks for a process. Nothing if the events take turns, or are too many.
  [[nodiscard]] static std::optional<ThreadPlan> of(std::span<const Track> tracks);

  /// Opens and starts the events, or refuses. They are pinned: one that loses its counter fails, and is never scaled.
  [[nodiscard]] std::vector<PerfDescriptor> open(Machine& machine, int thread) const;
  /// For ThreadCounters.
  [[nodiscard]] std::uint32_t not_by_rdpmc() const;
  /// Differences of counts as readings.
  [[nodiscard]] std::vector<Reading> readings(const ThreadCounts& counts, std::uint32_t lost, const Scope& scope,
                                              std::uint32_t unmodelled = 0) const;

 private:
  std::vector<PerfGroup> groups_;
};

}  // namespace pmukit
