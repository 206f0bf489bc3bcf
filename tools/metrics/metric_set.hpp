#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/groups.hpp"
#include "pmukit/tools/metrics/metric_value.hpp"

namespace pmukit {

/// A group on one type of core, with the readings that its events stand for.
struct BoundGroup {
  struct Input {
    std::size_t event = no_event;  ///< As in Reading::event.
    std::string unit;              ///< As in Event::unit.
  };

  Group group;
  std::map<std::string, Input> inputs;  ///< By variable.
  Scope total = Scope::total();         ///< Of its core events: the type of core, where several are counted.

  /// Whether a metric's plain `count` could be that of CPUs or of boxes, or of several types of box.
  [[nodiscard]] bool is_ambiguous(const Metric& metric) const;
};

/// What formulas may know of the machine that was measured.
struct MetricMachine {
  std::optional<double> tsc_hz;
};

/// The metrics of one measurement, live or stored.
struct MetricSet {
  std::vector<BoundGroup> groups;
  MetricMachine machine;
  std::vector<std::string> notes;

  /// Adds a group, and its notes.
  void add(BoundGroup bound);
  /// Each metric in each of its scopes, the total last, from readings over `seconds`.
  [[nodiscard]] std::vector<MetricValue> values(std::span<const Reading> readings, double seconds) const;
};

}  // namespace pmukit
