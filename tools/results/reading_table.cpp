#include "pmukit/tools/results/reading_table.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

void ReadingTable::add(const Reading& reading, const Value::Map& others) {
  const bool estimated = reading.status == Status::estimated;
  const auto interval = estimated ? interval_of(static_cast<double>(reading.value), reading.replicates) : std::nullopt;
  const auto cell = [&](const std::string& column) -> Value {
    if (column == "event") return labels_[reading.event].name;
    if (column == "scope") return to_string(reading.scope);
    if (column == "value") return value_of(reading);
    if (column == "status") return to_string(reading.status);
    if (column == "unit") return labels_[reading.event].unit;
    if (column == "time_share" && estimated) return reading.time_share;
    // Only a difference of events can be negative.
    if (column == "low" && interval)
      return static_cast<long double>(std::floor(reading.value < 0 ? interval->low : std::max(interval->low, 0.0)));
    if (column == "high" && interval) return static_cast<long double>(std::ceil(interval->high));
    const auto other = std::find_if(others.begin(), others.end(), [&](const auto& one) { return one.first == column; });
    return other != others.end() ? other->second : Value();
  };
  std::vector<Value>& row = table_.rows.emplace_back();
  row.reserve(table_.columns.size());
  for (const Column& column : table_.columns) row.push_back(cell(column.name));
}

}  // namespace pmukit
