#pragma once

#include <string>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// What the index in a reading stands for.
struct EventLabel {
  std::string name;
  std::string unit;
};

/// The one way from readings to rows. It fills the columns event, scope, value, status, unit, time_share, low and high,
/// in whatever order a table has them.
class ReadingTable {
 public:
  ReadingTable(Table empty, std::vector<EventLabel> labels) : table_(std::move(empty)), labels_(std::move(labels)) {}

  /// `others` has the values of the remaining columns, by name.
  void add(const Reading& reading, const Value::Map& others = {});
  [[nodiscard]] Table finish() && { return std::move(table_); }

 private:
  Table table_;
  std::vector<EventLabel> labels_;
};

}  // namespace pmukit
