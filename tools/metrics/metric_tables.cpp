#include "pmukit/tools/metrics/metric_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/metrics/stored_counts.hpp"
#include "pmukit/tools/metrics/topdown.hpp"

namespace pmukit {
namespace {

/// For the terminal: sockets, boxes or CPUs down, and metrics across.
class Pivot {
 public:
  void add(const std::string& line, const std::string& column, const Value& value) {
    if (cells_.try_emplace(line).second) lines_.push_back(line);
    add_once(columns_, column);
    cells_[line][column] = value;
  }

  [[nodiscard]] Table table(const std::string& title, const std::string& corner) const {
    Table table{.columns = {{corner}}, .title = title, .in_csv = false};
    for (const std::string& column : columns_) table.columns.push_back({column, Show::count});
    for (const std::string& line : lines_) {
      auto& row = table.rows.emplace_back(std::vector<Value>{line});
      const auto& cells = cells_.at(line);
      for (const std::string& column : columns_) row.push_back(cells.contains(column) ? cells.at(column) : Value(""));
    }
    return table;
  }

 private:
  std::vector<std::string> lines_, columns_;
  std::map<std::string, std::map<std::string, Value>> cells_;
};

Value number_cell(std::optional<double> number) { return std::optional<long double>(number); }
Value low_of(const MetricValue& metric) { return metric.interval ? Value(metric.interval->low) : Value(); }
Value high_of(const MetricValue& metric) { return metric.interval ? Value(metric.interval->high) : Value(); }

/// The rows of all metrics, for JSON and CSV, each after the cells of `start`.
void fill_with_all(Table& table, std::span<const MetricValue> values, const std::vector<Value>& start) {
  const bool has_intels = std::any_of(values.begin(), values.end(), [](const MetricValue& metric) {
    return metric.group == intel_group_name || metric.group == topdown_group_name;
  });
  table.columns.insert(table.columns.end(),
                       {{"name"}, {"scope"}, {"value"}, {"unit"}, {"status"}, {"group"}, {"low"}, {"high"}});
  if (has_intels) table.columns.insert(table.columns.end(), {{"level"}, {"parent"}, {"above_threshold"}, {"assumes"}});
  for (const MetricValue& metric : values) {
    auto& row = table.rows.emplace_back(start);
    row.insert(row.end(), {metric.name, to_string(metric.scope), number_cell(metric.value), metric.unit,
                           metric.status_text(), metric.group, low_of(metric), high_of(metric)});
    if (!has_intels) continue;
    row.insert(row.end(), {metric.level > 0 ? Value(metric.level) : Value(), Value::or_null(metric.parent),
                           metric.above_threshold, Value::list_of(metric.assumes)});
  }
}

std::vector<Column> total_columns() {
  return {{"metric"},
          {"scope", Show::sparse},
          {"value", Show::count},
          {"unit", Show::sparse},
          {"status", Show::sparse},
          {"low", Show::sparse},
          {"high", Show::sparse},
          {"assumes", Show::sparse}};
}

void add_total_cells(std::vector<Value>& row, const MetricValue& metric) {
  row.insert(row.end(),
             {metric.name, metric.scope == Scope::total() ? "" : to_string(metric.scope), number_cell(metric.value),
              metric.unit, metric.status_text(), low_of(metric), high_of(metric), join(metric.assumes, " ")});
}

/// For the terminal: a group's metrics by CPU, socket or box, where there is more than one.
std::vector<Table> tables_by_part(std::span<const MetricValue> values, const std::string& group,
                                  const std::map<Scope, std::string>& labels) {
  constexpr std::size_t metrics_across = 6;
  std::map<std::string, std::vector<const MetricValue*>> parts_of;
  std::vector<std::string> names;
  for (const MetricValue& metric : values) {
    if (metric.group != group || metric.scope.is_total() || (group == topdown_group_name && metric.level > 1)) continue;
    if (!parts_of.contains(metric.name)) names.push_back(metric.name);
    parts_of[metric.name].push_back(&metric);
  }
  std::vector<Pivot> pivots;
  Scope first_scope;
  std::size_t across = 0;
  for (const std::string& name : names) {
    const auto& parts = parts_of[name];
    if (parts.size() < 2) continue;
    if (parts.front()->scope != first_scope || ++across == metrics_across) {
      pivots.emplace_back();
      first_scope = parts.front()->scope;
      across = 0;
    }
    for (const MetricValue* part : parts) {
      const auto label = labels.find(part->scope);
      pivots.back().add(to_string(part->scope) + (label == labels.end() ? "" : " " + label->second), name,
                        number_cell(part->value));
    }
  }
  std::vector<Table> tables;
  tables.reserve(pivots.size());
  for (const Pivot& pivot : pivots) tables.push_back(pivot.table(group, "scope"));
  return tables;
}

Figure figure_of(const MetricValue& metric) {
  return {.name = metric.name,
          .scope = metric.scope,
          .value = metric.value,
          .unit = metric.unit,
          .status = std::string(metric.status_text()),
          .low = metric.interval ? std::optional(metric.interval->low) : std::nullopt,
          .high = metric.interval ? std::optional(metric.interval->high) : std::nullopt,
          .is_metric = true};
}

Table totals_table(std::span<const MetricValue> values, const std::string& group) {
  Table table{.columns = total_columns(), .title = group, .in_csv = false};
  for (const MetricValue& metric : values) {
    if (metric.group == group && metric.scope.is_total()) add_total_cells(table.rows.emplace_back(), metric);
  }
  return table;
}

}  // namespace

Table metrics_table(std::span<const MetricValue> values) {
  Table table{.key = "metrics", .in_terminal = false, .in_csv = !values.empty()};
  fill_with_all(table, values, {});
  return table;
}

void add_metric_tables(Result& result, const MetricSet& metrics, std::span<const MetricValue> values) {
  std::set<std::string> shown;
  Value::Map parameters;
  for (const BoundGroup& bound : metrics.groups) {
    const Group& group = bound.group;
    if (!shown.insert(group.name).second) continue;
    for (Table& table : tables_by_part(values, group.name, metrics.machine.labels))
      result.tables.push_back(std::move(table));
    Value::Map own;
    Value::Map in_title;
    for (const auto& [name, parameter] : group.parameters) {
      own.emplace_back(name, parameter.value);
      if (!parameter.is_assumed) in_title.push_back(own.back());
    }
    if (!own.empty()) parameters.emplace_back(group.name, own);
    if (group.name == topdown_group_name) {
      add_topdown_tables(result, group, values, metrics.record_arguments);
      continue;
    }
    result.tables.push_back(totals_table(values, group.name));
    if (!in_title.empty()) result.tables.back().title += ", with " + Value(in_title).text();
  }
  result.tables.push_back(metrics_table(values));
  for (const MetricValue& metric : values) result.figures.push_back(figure_of(metric));
  if (metrics.machine.smt) result.facts.emplace_back("formula_inputs", describe_for_formulas(metrics.machine));
  if (!parameters.empty()) result.facts.emplace_back("parameters", parameters);
  Value::Map labels;
  for (const auto& [scope, label] : metrics.machine.labels) labels.emplace_back(to_string(scope), label);
  if (!labels.empty()) result.facts.emplace_back("devices", labels);
  result.notes.insert(result.notes.end(), metrics.notes.begin(), metrics.notes.end());
}

void add_interval_metric_tables(Result& part, std::span<const MetricValue> values, double time) {
  if (values.empty()) return;
  Table all{.key = "interval_metrics", .columns = {{"time"}}, .in_terminal = false};
  fill_with_all(all, values, {time});
  Table brief{.columns = total_columns(), .in_csv = false};
  brief.columns.insert(brief.columns.begin(), {"time"});
  for (const MetricValue& metric : values) {
    const bool is_folded = metric.group == topdown_group_name && metric.level > 1 && metric.above_threshold == false;
    if (metric.scope.is_total() && !is_folded)
      add_total_cells(brief.rows.emplace_back(1, Value(fmt::format("{:.3f}", time))), metric);
  }
  for (const MetricValue& metric : values) part.figures.push_back(figure_of(metric));
  part.tables.push_back(std::move(all));
  part.tables.push_back(std::move(brief));
}

}  // namespace pmukit
