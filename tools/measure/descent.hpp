#pragma once

#include <optional>
#include <set>
#include <vector>

#include "pmukit/tools/measure/engine/engine.hpp"
#include "pmukit/tools/metrics/metric_set.hpp"

namespace pmukit {

/// --topdown auto, within one run. The whole tree is planned, but only the passes of its top take turns at first. Each
/// time that a node proves to be the bottleneck so far, those of its children join them.
class Descent {
 public:
  Descent(Selection& selection, const MetricSet& metrics);

  /// For CountOptions::on_round.
  [[nodiscard]] std::optional<std::vector<std::size_t>> steer(const Measurement& stage);
  /// Gives the events that joined late their estimates for the whole run, and leaves out those that never did.
  void complete(Measurement& run);

 private:
  using Counters = std::set<std::size_t>;

  void add_counters(const BoundGroup& bound, const Metric& metric, Counters& counters) const;
  /// Those of the children of each node on the path to the bottleneck.
  [[nodiscard]] Counters counters_on_path(const Measurement& measured) const;
  [[nodiscard]] std::vector<Reading> late_estimates(std::span<const Reading> whole_run) const;

  Selection& selection_;
  const MetricSet& metrics_;
  const BoundGroup& tree_;
  Counters throughout_;  ///< Of the top of the tree, and of all that is not the tree's.
  Counters wanted_;
  std::size_t cycles_ = no_event;  ///< A counter of cycles or slots that runs throughout.
  std::vector<std::vector<Reading>> stages_;
  Nanoseconds next_look_ = 0;
};

}  // namespace pmukit
