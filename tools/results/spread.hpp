#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/results/moments.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The range, mean and standard deviation of values. Nulls stay out.
class Spread {
 public:
  void add(const Value& value, const std::string& where = {}) {
    const auto number = value.number();
    if (!number) return;
    if (count() == 0 || number < least_.first.number()) least_ = {value, where};
    if (count() == 0 || number > most_.first.number()) most_ = {value, where};
    moments_.add(*number);
  }

  static void add_columns(Table& table) {
    for (const char* name : {"n", "min", "mean", "max", "stddev"}) table.columns.push_back({name, Show::count});
  }

  void add_cells(std::vector<Value>& row) const {
    row.insert(row.end(), {count(), least_.first, count() > 0 ? Value(moments_.mean) : Value(), most_.first,
                           moments_.deviation()});
  }

  [[nodiscard]] int count() const { return moments_.count; }
  [[nodiscard]] const std::string& where_least() const { return least_.second; }
  [[nodiscard]] const std::string& where_most() const { return most_.second; }

 private:
  Moments moments_;
  std::pair<Value, std::string> least_, most_;
};

/// Something for each distinct list of values, in the order in which they first come.
template <typename T>
class Grouped {
 public:
  T& operator[](const std::vector<Value>& key) {
    std::string text;
    for (const Value& part : key) (text += part.text()) += '\0';
    const auto [entry, is_new] = places_.try_emplace(std::move(text), groups_.size());
    if (is_new) groups_.emplace_back(key, T{});
    return groups_[entry->second].second;
  }

  [[nodiscard]] auto begin() const { return groups_.begin(); }
  [[nodiscard]] auto end() const { return groups_.end(); }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<std::pair<std::vector<Value>, T>> groups_;
};

/// Whether a stored status says that a measurement went wrong, as opposed to there being nothing to measure.
[[nodiscard]] inline bool is_failure(const Value& status) {
  constexpr std::array harmless{"ok", "estimated", "absent", "unmodelled", "undefined", "unavailable"};
  return std::find(harmless.begin(), harmless.end(), status.text()) == harmless.end();
}

/// A simulated machine is a model of its own.
[[nodiscard]] inline std::string model_label(const Value& model, bool simulated) {
  return model.text() + (simulated ? " (simulated)" : "");
}

}  // namespace pmukit
