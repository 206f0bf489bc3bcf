#pragma once

#include <span>
#include <vector>

#include "pmukit/tools/measure/metrics.hpp"
#include "pmukit/tools/results/moments.hpp"

namespace pmukit {

/// The mean and spread of readings over repeats, which all have the same events and scopes.
class MeanReadings {
 public:
  void add(std::span<const Reading> repeat);
  [[nodiscard]] std::vector<Reading> mean() const;
  [[nodiscard]] Value deviation(std::size_t i) const;

 private:
  std::vector<Reading> sums_;
  std::vector<Moments> moments_;
};

/// What was counted, in each scope and summed.
struct Counts {
  MeanReadings readings, sockets, totals;

  /// Adds a repeat, from the readings of its counters.
  void add(const Selection& selection, std::span<const Reading> counted);
};

/// Adds the tables "readings", "sockets", "totals", "metrics" and "events", their forms for the terminal, and the
/// figures. The result is invalid if a total is. Counts of assembly are those of one of its `copies` in that time.
void add_count_tables(Result& result, const Selection& selection, const MetricSet& metrics, const Counts& counts,
                      Nanoseconds elapsed, double copies = 1);
/// The same for one interval of a run, which ends at `time`: "intervals", and with groups "interval_metrics".
void add_interval_tables(Result& part, const Selection& selection, const MetricSet& metrics,
                         std::span<const Reading> counted, Nanoseconds length, Nanoseconds time);

}  // namespace pmukit
