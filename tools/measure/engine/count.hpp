#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pmukit/tools/measure/engine/attempt.hpp"
#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

/// What was counted over a run or an interval.
struct Counts {
  std::vector<Reading> readings;  ///< Reading::event indexes Selection::counted.
  Nanoseconds elapsed = 0;
  Outcome outcome;
  std::optional<Nanoseconds> busy;  ///< How long the CPUs counted were not idle, by the kernel's ticks.
};

struct CountOptions {
  std::optional<std::size_t> only_pass;  ///< Otherwise passes take turns, and their counts are scaled.
  std::optional<Nanoseconds> interval;
  std::function<void(const Counts& interval, Nanoseconds since_start)> on_interval;
  bool commits = true;  ///< False for a run of our own, after which another route may still be tried.
};

/// Counts admitted tracks over one run of a subject.
[[nodiscard]] Counts count_run(Attempt& attempt, std::span<const Track> tracks, Subject& subject,
                               const CountOptions& options = {});

/// How long these CPUs have not been idle since boot, in the kernel's ticks of 10 ms.
[[nodiscard]] std::optional<Nanoseconds> busy_time(Machine& machine, std::span<const CpuId> cpus);

/// Ends a subject's run; after a signal, restores the machine first, since a command may take its time to end.
[[nodiscard]] Outcome end_run(Attempt& attempt, Subject& subject);

/// Readings of the selection's rows, which sum their terms: Reading::event then indexes Selection::rows.
[[nodiscard]] std::vector<Reading> row_readings(const Selection& selection, std::span<const Reading> counted);

}  // namespace pmukit
