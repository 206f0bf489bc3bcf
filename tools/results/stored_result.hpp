#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/results/curve.hpp"

namespace pmukit {

/// The JSON of a sweep or of counts, of this release or an earlier one, read as numbers that can be compared.
class StoredResult {
 public:
  struct Quantity {
    std::string name, unit;
    std::optional<double> value, low, high;
    /// Its interval is mostly the width of a bin. Such errors add up, where random ones partly cancel.
    bool is_bounded = false;
  };

  /// Bad input if it is of neither kind.
  StoredResult(std::string label, Value json);

  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] const Value& operator[](std::string_view key) const { return json_[key]; }
  /// "counts", "a sweep of load latency" or "a sweep over FIELD".
  [[nodiscard]] std::string kind() const;
  [[nodiscard]] bool is_sweep() const { return !json_["points"].is_null(); }
  [[nodiscard]] bool is_latency() const { return json_["field"].text() == "ldlat"; }
  [[nodiscard]] std::optional<double> core_hz() const;
  [[nodiscard]] std::uint64_t reference() const;
  [[nodiscard]] const std::vector<CurvePoint>& points() const { return points_; }
  [[nodiscard]] std::vector<Quantity> quantities() const;

 private:
  void add_latencies(std::vector<Quantity>& quantities) const;
  void add_counts(std::vector<Quantity>& quantities) const;

  std::string label_;
  Value json_;
  std::vector<CurvePoint> points_;
};

}  // namespace pmukit
