#include "pmukit/tools/metrics/metric_tables.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "pmukit/msr/support/text.hpp"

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

std::vector<Column> all_columns() {
  return {{"name"}, {"scope"}, {"value"}, {"unit"}, {"status"}, {"group"}, {"low"}, {"high"}};
}

void add_all_cells(std::vector<Value>& row, const MetricValue& metric) {
  row.insert(row.end(), {metric.name, to_string(metric.scope), number_cell(metric.value), metric.unit,
                         metric.status_text(), metric.group, low_of(metric), high_of(metric)});
}

std::vector<Column> total_columns() {
  return {{"metric"},
          {"scope", Show::sparse},
          {"value", Show::count},
          {"unit", Show::sparse},
          {"status", Show::sparse},
          {"low", Show::sparse},
          {"high", Show::sparse}};
}

void add_total_cells(std::vector<Value>& row, const MetricValue& metric) {
  row.insert(row.end(),
             {metric.name, metric.scope == Scope::total() ? "" : to_string(metric.scope), number_cell(metric.value),
              metric.unit, metric.status_text(), low_of(metric), high_of(metric)});
}

/// For the terminal: a group's metrics by CPU, socket or box, where there is more than one.
std::vector<Table> tables_by_part(std::span<const MetricValue> values, const std::string& group) {
  constexpr std::size_t metrics_across = 6;
  std::map<std::string, std::vector<const MetricValue*>> parts_of;
  std::vector<std::string> names;
  for (const MetricValue& metric : values) {
    if (metric.group != group || metric.scope.is_total()) continue;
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
    for (const MetricValue* part : parts) pivots.back().add(to_string(part->scope), name, number_cell(part->value));
  }
  std::vector<Table> tables;
  tables.reserve(pivots.size());
  for (const Pivot& pivot : pivots) tables.push_back(pivot.table(group, "scope"));
  return tables;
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
  Table table{.key = "metrics", .columns = all_columns(), .in_terminal = false, .in_csv = !values.empty()};
  for (const MetricValue& metric : values) add_all_cells(table.rows.emplace_back(), metric);
  return table;
}

void add_metric_tables(Result& result, const MetricSet& metrics, std::span<const MetricValue> values) {
  std::set<std::string> shown;
  Value::Map parameters;
  for (const BoundGroup& bound : metrics.groups) {
    const Group& group = bound.group;
    if (!shown.insert(group.name).second) continue;
    for (Table& table : tables_by_part(values, group.name)) result.tables.push_back(std::move(table));
    Table totals = totals_table(values, group.name);
    Value::Map own;
    for (const auto& [name, parameter] : group.parameters) own.emplace_back(name, parameter.value);
    if (!own.empty()) {
      totals.title += ", with " + Value(own).text();
      parameters.emplace_back(group.name, own);
    }
    result.tables.push_back(std::move(totals));
  }
  result.tables.push_back(metrics_table(values));
  if (!parameters.empty()) result.facts.emplace_back("parameters", parameters);
  result.notes.insert(result.notes.end(), metrics.notes.begin(), metrics.notes.end());
}

void add_interval_metric_tables(Result& part, std::span<const MetricValue> values, double time) {
  if (values.empty()) return;
  const auto after_time = [](std::vector<Column> columns) {
    columns.insert(columns.begin(), {"time"});
    return columns;
  };
  Table all{.key = "interval_metrics", .columns = after_time(all_columns()), .in_terminal = false};
  Table brief{.columns = after_time(total_columns()), .in_csv = false};
  for (const MetricValue& metric : values) {
    add_all_cells(all.rows.emplace_back(1, Value(time)), metric);
    if (metric.scope.is_total())
      add_total_cells(brief.rows.emplace_back(1, Value(fmt::format("{:.3f}", time))), metric);
  }
  part.tables.push_back(std::move(all));
  part.tables.push_back(std::move(brief));
}

}  // namespace pmukit
