#include "pmukit/tools/metrics/topdown.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

using TreeNode = TopdownTree::Node;

/// Below the top, nodes are rough estimates, so a lead of fewer points than this does not single one out.
constexpr double least_lead = 5;

double percent_of(const TreeNode& node) { return node.value->value.value_or(0); }

/// Lays the tree out for the terminal.
class TreePrinter {
 public:
  TreePrinter(const TopdownTree& tree, const Metric* bottleneck) : tree_(tree), bottleneck_(bottleneck) {
    add_children("", 0);
  }

  Table table() && { return std::move(table_); }

 private:
  /// A node that has no value is shown as well, or it would pass for a small one.
  [[nodiscard]] bool is_worth_showing(const TreeNode& node) const {
    return !node.value->value || leads_above_threshold(node);
  }

  [[nodiscard]] bool leads_above_threshold(const TreeNode& node) const {
    const auto children = tree_.children(node.metric->name);
    return node.is_above_threshold() || std::any_of(children.begin(), children.end(), [&](const TreeNode& child) {
             return leads_above_threshold(child);
           });
  }

  void add_children(const std::string& parent, std::size_t depth) {
    const std::string indent(2 * depth, ' ');
    std::size_t folded = 0;
    for (const TreeNode& node : tree_.children(parent)) {
      if (depth > 0 && !is_worth_showing(node)) {
        ++folded;
        continue;
      }
      add_row(indent, node);
      if (leads_above_threshold(node)) add_children(node.metric->name, depth + 1);
    }
    if (folded == 0) return;
    table_.rows.emplace_back(table_.columns.size(), Value(""));
    table_.rows.back().front() = fmt::format("{}({} under threshold)", indent, folded);
  }

  void add_row(const std::string& indent, const TreeNode& node) {
    const MetricValue& value = *node.value;
    const auto fraction = [](std::optional<double> percent) { return percent ? Value(*percent / 100) : Value(); };
    const auto tenths = [](double percent) { return std::round(10 * percent) / 10 + 0.0; };  // Never -0.0.
    const std::string interval =
        value.interval ? fmt::format("[{:.1f}, {:.1f}]", tenths(value.interval->low), tenths(value.interval->high))
                       : "";
    table_.rows.push_back({indent + value.name, fraction(value.value), interval,
                           value.interval ? "" : value.status_text(), value.assumes.empty() ? "" : "a latency",
                           node.metric == bottleneck_  ? "<== bottleneck"
                           : node.is_above_threshold() ? "high"
                                                       : ""});
  }

  const TopdownTree& tree_;
  const Metric* bottleneck_;
  Table table_{.columns = {{"node"},
                           {"share", Show::percent},
                           {"95% interval", Show::sparse},
                           {"status", Show::sparse},
                           {"assumes", Show::sparse},
                           {"verdict", Show::sparse}},
               .title = std::string(topdown_group_name),
               .in_csv = false};
};

/// With the events of the deepest node on the path that has any.
std::string record_command(std::span<const TreeNode> path, const std::string& arguments) {
  for (auto node = path.rbegin(); node != path.rend(); ++node) {
    const auto& place = node->metric->node;
    // Some must be sampled alone, so one is named.
    if (place && !place->locate_with.empty())
      return fmt::format("pmukit record -e {} {}", place->locate_with.front(), arguments);
  }
  return fmt::format("pmukit record -e cycles {}", arguments);
}

/// For the terminal, as a table of one column.
Table explanation_table(const std::string& heading, std::string_view text, const std::string& command) {
  constexpr std::size_t line_characters = 100;
  std::vector<std::string> lines;
  for (const std::string_view word : words(text)) {
    if (lines.empty() || lines.back().size() + word.size() >= line_characters) lines.emplace_back(" ");
    lines.back().append(" ").append(word);
  }
  if (!command.empty()) lines.push_back("Find it in the code with: " + command);
  Table table{.columns = {{heading}}, .in_csv = false};
  for (const std::string& line : lines) table.rows.push_back({line});
  return table;
}

}  // namespace

int parse_topdown_level(std::string_view text) {
  if (equal_ignoring_case(text, "auto")) return max_tree_level;
  const std::uint64_t level = to_number(text).value_or(0);
  if (level < 1 || level > max_tree_level)
    bad_input("--topdown takes a level from 1 to {}, or auto, not '{}'", max_tree_level, text);
  return static_cast<int>(level);
}

TopdownTree::TopdownTree(const Group& group, std::span<const MetricValue> values) {
  std::map<std::string_view, const MetricValue*> totals;
  for (const MetricValue& value : values) {
    if (value.group == group.name && value.scope.is_total()) totals.emplace(value.name, &value);
  }
  std::map<std::string_view, int> levels{{"", 0}};
  for (const Metric& metric : group.metrics) levels.emplace(metric.name, metric.node ? metric.node->level : 0);
  for (const Metric& metric : group.metrics) {
    // Levels only rise on the way down, so a damaged file cannot lead in a circle.
    if (metric.node && totals.contains(metric.name) && levels[metric.node->parent] < levels[metric.name])
      children_[metric.node->parent].push_back({&metric, totals.at(metric.name)});
  }
}

std::span<const TreeNode> TopdownTree::children(const std::string& parent) const {
  const auto found = children_.find(parent);
  return found == children_.end() ? std::span<const Node>() : found->second;
}

std::vector<TreeNode> TopdownTree::path_to_bottleneck() const {
  std::vector<Node> path;
  while (true) {
    std::vector<Node> ranked;
    for (const Node& node : children(path.empty() ? "" : path.back().metric->name)) {
      const auto& place = node.metric->node;
      if (node.is_above_threshold() && place && !place->overlaps) ranked.push_back(node);
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const Node& a, const Node& b) { return percent_of(a) > percent_of(b); });
    if (ranked.empty()) return path;
    if (!path.empty() && ranked.size() > 1 && percent_of(ranked[0]) - percent_of(ranked[1]) < least_lead) return path;
    path.push_back(ranked.front());
  }
}

void add_topdown_tables(Result& result, const Group& group, std::span<const MetricValue> values,
                        const std::string& record_arguments) {
  const TopdownTree tree(group, values);
  const std::vector<TreeNode> path = tree.path_to_bottleneck();
  result.tables.push_back(TreePrinter(tree, path.empty() ? nullptr : path.back().metric).table());
  if (path.empty()) {
    result.facts.emplace_back("bottleneck", Value());
    return;
  }
  std::vector<std::string> names;
  names.reserve(path.size());
  for (const TreeNode& node : path) names.push_back(node.metric->name);
  const TreeNode& found = path.back();
  const std::string command = record_command(path, record_arguments);
  result.facts.emplace_back("bottleneck", Value::Map{{"name", found.metric->name},
                                                     {"path", Value::list_of(names)},
                                                     {"scope", to_string(found.value->scope)},
                                                     {"value", found.value->value},
                                                     {"description", found.metric->description},
                                                     {"record", command}});
  result.tables.push_back(
      explanation_table(fmt::format("Bottleneck: {}, {:.1f}%", join(names, " > "), percent_of(found)),
                        found.metric->description, command));
}

}  // namespace pmukit
