#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/metrics/metric_machine.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// The counts of an earlier measurement, ours or perf's. What the file does not tell is left unset.
struct StoredCounts {
  struct Event {
    std::string name;  ///< As the file has it.
    std::string code;  ///< Its bits as an event that can be typed, where the name may be a mere label.
  };
  /// Readings, whose Reading::event indexes `events`.
  struct Stretch {
    std::vector<Reading> readings;
    std::optional<double> seconds;
    double end = 0;  ///< Of an interval, in seconds since the start.
  };

  std::vector<Event> events;
  Stretch whole;
  std::vector<Stretch> intervals;
  std::string model;
  bool simulated = false;
  MetricMachine machine;
};

/// The JSON of `pmukit stat`, or the CSV of `perf stat -x,`.
[[nodiscard]] StoredCounts read_stored_counts(const std::string& path);

[[nodiscard]] StoredCounts parse_perf_csv(std::string_view text, const std::string& origin);
[[nodiscard]] StoredCounts parse_stat_json(std::string_view text, const std::string& origin);

/// The member "formula_inputs" of our JSON: what parse_stat_json() needs beside the readings.
[[nodiscard]] Value describe_for_formulas(const MetricMachine& machine);

}  // namespace pmukit
