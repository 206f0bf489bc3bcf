#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/metrics/metric_set.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The deepest level that `--topdown LEVEL|auto` may reach.
[[nodiscard]] int parse_topdown_level(std::string_view text);

/// The top-down tree with the values of one measurement's total.
class TopdownTree {
 public:
  struct Node {
    const Metric* metric = nullptr;
    const MetricValue* value = nullptr;

    [[nodiscard]] bool is_above_threshold() const { return value->above_threshold.value_or(false); }
  };

  /// It refers to both arguments. Nodes that are not among `values` are left out.
  TopdownTree(const Group& group, std::span<const MetricValue> values);

  /// Those of a node by its name; the roots for "".
  [[nodiscard]] std::span<const Node> children(const std::string& parent) const;
  /// From a root down, the largest node over its threshold at each level. It ends above two that are nearly equal.
  [[nodiscard]] std::vector<Node> path_to_bottleneck() const;

 private:
  std::map<std::string, std::vector<Node>> children_;
};

/// Adds the tree for the terminal, and the fact "bottleneck".
void add_topdown_tables(Result& result, const Group& group, std::span<const MetricValue> values,
                        const std::string& record_arguments);

}  // namespace pmukit
