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

/// All that a request counts, and the metrics made of it.
struct ChosenEvents {
  Selection selection;
  MetricSet metrics;
};

/// The steps of stat() that ranks and regions take in their own way.
struct StatSteps {
  /// May leave events to others, and say which sockets' boxes count.
  std::function<void(ChosenEvents&, Placement&)> narrow = [](ChosenEvents&, Placement&) {};
  std::function<Measurement(Engine&, const Selection&, std::span<const Track>, Subject&, const CountOptions&)> count =
      count_run;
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
  /// Gets a way to the counts so far, as CountOptions::on_counting does.
  std::function<void(std::function<Result()> so_far)> on_counting;
};

/// Tables: "readings" per CPU or box, "sockets" for boxes, "totals", "metrics", and "events" with the encodings.
[[nodiscard]] Result stat(Host& host, const StatRequest& request);

[[nodiscard]] ChosenEvents choose_events(Host& host, const StatRequest& request, const Placement& placement);

}  // namespace pmukit
