#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "pmukit/tools/metrics/metric_machine.hpp"
#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

/// Each event's readings, and their sums by core, by socket and in total.
class ScopedSums {
 public:
  struct Sum {
    Reading reading{.status = Status::absent};
    int parts = 0;  ///< The readings in it.
    std::set<int> sockets;
    Scope::Level part_level = Scope::Level::none;  ///< What those readings are of.
  };

  ScopedSums(std::span<const Reading> readings, const MetricMachine& machine);

  [[nodiscard]] const Sum& at(std::size_t event, const Scope& scope) const;
  /// The scopes of one level in which an event has a sum, in the order of its readings.
  [[nodiscard]] std::vector<Scope> scopes(std::size_t event, Scope::Level level) const;

 private:
  std::map<std::pair<std::size_t, Scope>, Sum> sums_;
  std::map<std::size_t, std::vector<Scope>> scopes_;
  Sum nothing_;
};

/// The readings but those of CPUs that were counted only as siblings.
[[nodiscard]] std::vector<Reading> without_siblings(std::span<const Reading> readings, const std::set<CpuId>& siblings);
/// Of each event, the first box that is present in each socket.
[[nodiscard]] std::vector<Reading> first_boxes(std::span<const Reading> readings);

}  // namespace pmukit
