#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/formula.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// What every formula may use: seconds, the number of CPUs or boxes summed, and the time-stamp counter's rate.
inline constexpr std::string_view time_variable = "time";
inline constexpr std::string_view count_variable = "count";
inline constexpr std::string_view tsc_variable = "tsc_hz";

/// A number that formulas assume and users may replace, such as a penalty.
struct Parameter {
  double value = 0;
  /// If set, a sweep supplies it: the mean latency of the loads from `first` to `second` cycles.
  std::optional<std::pair<double, double>> latencies;
};

struct Metric {
  std::string name;
  std::string unit;
  std::set<std::string> events;  ///< The variables of the events that it needs, however indirectly.
  bool uses_count = false;       ///< Whether it needs `count` with no event named.
};

/// Events and formulas, as they apply to one type of core.
struct Group {
  std::string name;
  std::string description;
  std::vector<std::string> notes;
  bool per_box = false;                                     ///< Whether metrics of boxes also come for each box.
  std::vector<std::pair<std::string, std::string>> events;  ///< A variable and its event.
  std::map<std::string, Parameter> parameters;
  std::map<std::string, Formula> formulas;
  std::vector<Metric> metrics;

  /// Adds a metric, with its `events` worked out. The events, parameters and formulas that it names must be there.
  void add_metric(Metric metric, Formula formula);

  /// The value of an event's variable or of time, count or tsc_hz, if it has one.
  using Inputs = std::function<std::optional<double>(const Variable& variable)>;
  /// Nothing if an input is missing, or the result is not a finite number.
  [[nodiscard]] std::optional<double> evaluate(const Metric& metric, const Inputs& inputs) const;
};

/// The user's groups and the built-in ones, sorted.
[[nodiscard]] std::vector<std::string> group_names();
/// The TOML of a group. Here and below, a name that ends in .toml is a file.
[[nodiscard]] std::string group_text(std::string_view name);
/// Nothing if the group is not for this type of core.
[[nodiscard]] std::optional<Group> load_group(std::string_view name, const CpuModel& model, CoreType type);

}  // namespace pmukit
