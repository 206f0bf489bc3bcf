#include "pmukit/tools/results/reading_table.hpp"

#include <algorithm>

#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

void ReadingTable::add(const Reading& reading, const Value::Map& others) {
  const bool estimated = reading.status == Status::estimated;
  const auto interval = count_interval(reading);
  const auto cell = [&](const std::string& column) -> Value {
    if (column == "event") return labels_[reading.event].name;
    if (column == "scope") return to_string(reading.scope);
    if (column == "value") return value_of(reading);
    if (column == "status") return to_string(reading.status);
    if (column == "unit") return labels_[reading.event].unit;
    if (column == "time_share" && estimated) return reading.time_share;
    if (column == "low" && interval) return static_cast<long double>(interval->low);
    if (column == "high" && interval) return static_cast<long double>(interval->high);
    const auto other = std::find_if(others.begin(), others.end(), [&](const auto& one) { return one.first == column; });
    return other != others.end() ? other->second : Value();
  };
  std::vector<Value>& row = table_.rows.emplace_back();
  row.reserve(table_.columns.size());
  for (const Column& column : table_.columns) row.push_back(cell(column.name));
}

}  // namespace pmukit
