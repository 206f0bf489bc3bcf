#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

/// Why a metric has no value although nothing went wrong with its readings.
enum class Lack {
  none,
  unavailable,  ///< An input cannot be known here.
  undefined,    ///< The formula gives no number, as after a division by zero.
};

/// One metric in one scope.
struct MetricValue {
  std::string name;
  std::string group;
  Scope scope;
  std::optional<double> value;
  std::string unit;
  Status status = Status::ok;  ///< The worst of its readings'.
  Lack lack = Lack::none;
  std::optional<Interval> interval;  ///< Of an estimate.
  std::vector<std::string> assumes;  ///< The parameters that it rests on, and that were neither measured nor set.

  int level = 0;  ///< In the top-down tree; 0 outside it.
  std::string parent;
  std::optional<bool> above_threshold;  ///< Intel's; nothing if there is none, or it depends on what was not counted.

  /// The status as users see it, which names a lack too.
  [[nodiscard]] std::string_view status_text() const {
    if (lack == Lack::none) return to_string(status);
    return lack == Lack::unavailable ? "unavailable" : "undefined";
  }
};

}  // namespace pmukit
