#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/groups.hpp"
#include "pmukit/tools/metrics/metric_machine.hpp"
#include "pmukit/tools/metrics/metric_value.hpp"

namespace pmukit {

/// The groups that hold the metrics of -M and the nodes of --topdown.
inline constexpr std::string_view intel_group_name = "INTEL";
inline constexpr std::string_view topdown_group_name = "TOPDOWN";

/// A group on one type of core, with the readings that its events stand for.
struct BoundGroup {
  struct Input {
    std::size_t event = no_event;  ///< As in Reading::event.
    std::string unit;              ///< As in Event::unit.
  };

  Group group;
  std::map<std::string, Input> inputs;  ///< By variable. An event that cannot be had is missing.
  Scope total = Scope::total();         ///< Of its core events: the type of core, where several are counted.
  Siblings siblings = Siblings::none;

  [[nodiscard]] bool has_inputs(const Metric& metric) const;
  /// Whether a metric's plain `count` could be that of CPUs or of boxes, or of several types of box.
  [[nodiscard]] bool is_ambiguous(const Metric& metric) const;
};

/// The metrics of one measurement, live or stored.
struct MetricSet {
  std::vector<BoundGroup> groups;
  MetricMachine machine;
  std::vector<std::string> notes;
  bool descends = false;            ///< Only the part of the top-down tree that leads to the bottleneck is wanted.
  bool hides_counts = false;        ///< The terminal shows the metrics alone.
  std::size_t first_own_event = 0;  ///< Events before it were asked for by name.
  std::string record_arguments =
      "-- COMMAND";  ///< What makes `pmukit record` sample the same subject in the same place.

  /// Adds a group, and its notes.
  void add(BoundGroup bound);
  /// Each metric in each of its scopes, the total last, from readings over `seconds`.
  [[nodiscard]] std::vector<MetricValue> values(std::span<const Reading> readings, std::optional<double> seconds) const;
  /// Whether some metric needs the counts of the other threads of its core.
  [[nodiscard]] bool needs_siblings() const;
};

}  // namespace pmukit
