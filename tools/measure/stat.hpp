#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/metrics.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// How events or thresholds that do not fit together share the counters.
enum class Method {
  slice,  ///< They take turns in one run.
  rerun,  ///< Each pass has a run of its own.
};

[[nodiscard]] Method parse_method(std::string_view text);

inline constexpr int max_repeats = 100'000;

/// The steps of stat() that ranks and regions take in their own way.
struct StatSteps {
  /// Sees the whole selection, with the events of groups. It may leave rows uncounted; they keep their numbers.
  std::function<void(Selection&, const Placement&)> narrow = [](Selection&, const Placement&) {};
  std::function<std::vector<Track>(Attempt&, Selection&)> plan = [](Attempt& attempt, Selection& selection) {
    return attempt.plan(selection);
  };
  std::function<Counts(Attempt&, std::span<const Track>, Subject&, const CountOptions&)> count = count_run;
};

struct StatRequest {
  MeasureOptions where;
  std::vector<std::string> events;  ///< Each as one -e option gives it. With no groups either, cycles and instructions.
  GroupRequest groups;
  Method method = Method::slice;
  int repeat = 1;
  std::optional<Nanoseconds> interval;
  /// Gets the table "intervals", with the rows of one interval, and with groups "interval_metrics" too.
  std::function<void(const Result&)> on_interval;
  StatSteps steps;
};

/// Tables: "readings" per CPU or box, "sockets" for boxes, "totals", "metrics", and "events" with the encodings.
[[nodiscard]] Result stat(Host& host, const StatRequest& request);

/// The table "events": each row's encoding and source.
[[nodiscard]] Table encodings_table(const Selection& selection);

}  // namespace pmukit
