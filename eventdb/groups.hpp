#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/formula.hpp"
#include "pmukit/msr/scope.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// What every formula may use: seconds, the number of CPUs or boxes summed, and the time-stamp counter's rate.
inline constexpr std::string_view time_variable = "time";
inline constexpr std::string_view count_variable = "count";
inline constexpr std::string_view tsc_variable = "tsc_hz";
/// The same unless a group defines them itself: the sockets and the CPUs in the scope.
inline constexpr std::string_view sockets_variable = "num_sockets";
inline constexpr std::string_view cpus_variable = "num_cpus";

/// What is known of the other threads of the measured cores.
enum class Siblings {
  none,     ///< There are none, or they are offline.
  counted,  ///< CPUs are counted, and so their siblings can be.
  unseen,   ///< A process is counted, which shares its core with no one knows what.
};

/// A number that formulas assume and users may replace, such as a penalty.
struct Parameter {
  double value = 0;
  /// If set, a sweep supplies it: the mean latency of the loads from `first` to `second` cycles.
  std::optional<std::pair<double, double>> latencies;
  bool is_assumed = false;  ///< It stands for something that could be measured, and results say so.
};

inline constexpr int max_tree_level = 6;

/// Where a metric stands in the top-down tree.
struct TreePlace {
  int level = 1;
  std::string parent;
  bool overlaps = false;                 ///< It shares its cycles with its siblings, so it is not ranked among them.
  std::vector<std::string> locate_with;  ///< Events whose samples find its cause in the code.
};

struct Metric {
  std::string name;
  std::string unit;
  Scope::Level finest = Scope::Level::cpu;  ///< The smallest scope in which it holds: cpu, core, socket or total.
  std::string description;
  std::optional<TreePlace> node;
  std::optional<Formula> threshold;  ///< Over metrics: whether the value deserves attention.

  // Group::add_metric works out the rest: what the formula needs, however indirectly.
  std::set<std::string> events;
  std::set<std::string> parameters;
  bool uses_count = false;  ///< `count`, with no event named.
  bool uses_core = false;   ///< `core(EVENT)`.

  [[nodiscard]] bool needs_siblings() const { return finest == Scope::Level::core || uses_core; }
};

/// Events and formulas, as they apply to one type of core.
struct Group {
  std::string name;
  std::string description;
  std::vector<std::string> notes;
  bool per_box = false;                                     ///< Whether metrics of boxes also come for each box.
  std::vector<std::pair<std::string, std::string>> events;  ///< A variable and its event.
  std::set<std::string> zero_if_absent;  ///< Variables of single boxes, which add nothing where the machine lacks them.
  std::map<std::string, Parameter> parameters;
  std::map<std::string, Formula> formulas;
  std::vector<Metric> metrics;

  /// Adds a metric, with its `events` worked out. The events, parameters and formulas that it names must be there.
  void add_metric(Metric metric, Formula formula);

  /// The value of an event's variable or of a given one such as time, if it has one.
  using Inputs = std::function<std::optional<double>(const Variable& variable)>;
  /// Nothing if an input is missing, or the result is not a finite number.
  [[nodiscard]] std::optional<double> evaluate(const Metric& metric, const Inputs& inputs) const;
  /// Nothing if the metric has no threshold, or the answer depends on a missing input.
  [[nodiscard]] std::optional<bool> is_above_threshold(const Metric& metric, const Inputs& inputs) const;
};

/// The user's groups and the built-in ones, sorted.
[[nodiscard]] std::vector<std::string> group_names();
/// The TOML of a group. Here and below, a name that ends in .toml is a file.
[[nodiscard]] std::string group_text(std::string_view name);
/// Nothing if the group is not for this type of core.
[[nodiscard]] std::optional<Group> load_group(std::string_view name, const CpuModel& model, CoreType type,
                                              Siblings siblings = Siblings::none);

}  // namespace pmukit
