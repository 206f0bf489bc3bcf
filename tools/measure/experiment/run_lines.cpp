#include "pmukit/tools/measure/experiment/run_lines.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/spread.hpp"

namespace pmukit {
namespace {

using RunRow = const std::vector<Value>*;

/// Values that span this factor get a logarithmic axis.
constexpr double wide_range = 30;

/// `256`, `32K` or `2.4GHz`.
std::optional<double> magnitude_of(const std::string& text) {
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  if (rest == text.c_str() || !std::isfinite(number)) return std::nullopt;
  const std::string unit = lower(trim(rest));
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string after = unit.substr(power > 0 ? 1 : 0);
  if (after == "hz") return number * std::pow(1000, power);
  return after.empty() || after == "b" || after == "ib" ? std::optional(number * std::pow(1024, power)) : std::nullopt;
}

/// Rates and clocks are shown in billions.
std::pair<double, std::string> shown_unit(const std::string& unit) {
  if (unit == "B/s" || unit == "Hz") return {1e-9, " (G" + unit + ")"};
  return {1, unit.empty() ? "" : " (" + unit + ")"};
}

class RunPlot {
 public:
  RunPlot(const Result& result, PlotChoice choice) : table_(result.table("results")), choice_(std::move(choice)) {
    for (const auto& row : table_.rows) {
      if (row[table_.column("exit_status")].number() == 0.0 && value_of(&row))
        rows_by_event_[cell(&row, "event")].push_back(&row);
    }
    if (rows_by_event_.empty()) throw Error(Fault::invalid, "no run has a value, so nothing is drawn");
    for (std::size_t i = table_.column("subject") + 1; i < table_.column("measured"); ++i)
      factors_.push_back(table_.columns[i].name);
    factors_.insert(factors_.end(), {"cpus", "isolate", "subject", "measured", "threshold", "scope", "host", "model"});
    if (choice_.y.empty()) choice_.y = {obvious_y()};
    for (const std::string& name : choice_.y) rows_.insert(rows_.end(), rows_of(name).begin(), rows_of(name).end());
    std::stable_sort(rows_.begin(), rows_.end(), [&](RunRow a, RunRow b) {
      return (*a)[table_.column("cell")].number() < (*b)[table_.column("cell")].number();
    });
    const auto is_x = [&](const std::string& name) { return equal_ignoring_case(name, choice_.x); };
    const auto named = std::find_if(factors_.begin(), factors_.end(), is_x);
    along_ = named != factors_.end() ? *named : most_varied_factor();
    x_is_measured_ = named == factors_.end() && !choice_.x.empty();
    choose_line_factors();
  }

  Lines lines() && {
    const auto [y_scale, y_unit] = shown_unit(cell(rows_[0], "unit"));
    Lines lines{.title = fmt::format("{} against {}", join(choice_.y, ", "), x_is_measured_ ? choice_.x : along_),
                .subtitle = fmt::format("{} on {}. Means of the repeats; bars span them and their intervals",
                                        cell(rows_[0], "model"), cell(rows_[0], "host")),
                .y = {join(choice_.y, ", ") + y_unit}};
    const std::map<std::string, double> places = x_is_measured_ ? measured_places(lines) : factor_places(lines);
    Grouped<Grouped<std::vector<RunRow>>> grouped;
    for (const RunRow row : rows_)
      grouped[{label_of(row)}][{cell(row, x_is_measured_ ? "cell" : along_)}].push_back(row);
    double least = HUGE_VAL, most = 0;
    for (const auto& [label, by_place] : grouped) {
      Lines::Line& line = lines.lines.emplace_back(Lines::Line{label[0].text()});
      for (const auto& [place, repeats] : by_place) {
        if (!places.contains(place[0].text())) continue;
        const double y = line.points.emplace_back(point_of(repeats, places.at(place[0].text()), y_scale)).y;
        least = std::min(least, y);
        most = std::max(most, y);
      }
      std::sort(line.points.begin(), line.points.end(), [](const auto& a, const auto& b) { return a.x < b.x; });
    }
    lines.y.logarithmic = least > 0 && most > wide_range * least && choice_.y[0] != "load-latency";
    return lines;
  }

 private:
  [[nodiscard]] std::string cell(RunRow row, std::string_view column) const {
    return (*row)[table_.column(column)].text();
  }

  /// The count of tagged loads depends on the length of the slices; the share does not.
  [[nodiscard]] std::optional<double> value_of(RunRow row) const {
    return (*row)[table_.column(cell(row, "event") == "load-latency" ? "share" : "value")].number();
  }

  [[nodiscard]] const std::vector<RunRow>& rows_of(const std::string& event) const {
    std::vector<std::string> names;
    for (const auto& [name, rows] : rows_by_event_) {
      if (equal_ignoring_case(name, event)) return rows;
      names.push_back(name);
    }
    bad_input(
        "the results have no '{}' to draw; they have {}.\nThey are kept, so the same command with another choice only "
        "draws.",
        event, printable(join(names, ", ")));
  }

  [[nodiscard]] std::string obvious_y() const {
    for (const char* name : {"p50_ns", "p50"}) {
      if (rows_by_event_.contains(name)) return name;
    }
    const auto first = std::min_element(rows_by_event_.begin(), rows_by_event_.end(),
                                        [](const auto& a, const auto& b) { return a.second[0] < b.second[0]; });
    return first->first;
  }

  [[nodiscard]] std::size_t combinations(std::span<const std::string> factors) const {
    std::set<std::vector<std::string>> seen;
    for (const RunRow row : rows_) {
      std::vector<std::string> key;
      for (const std::string& factor : factors) key.push_back(cell(row, factor));
      seen.insert(std::move(key));
    }
    return seen.size();
  }

  /// A parameter if one varies, since the subject varies with them all.
  [[nodiscard]] std::string most_varied_factor() const {
    const auto fewer = [&](const std::string& a, const std::string& b) {
      return combinations({&a, 1}) < combinations({&b, 1});
    };
    const auto parameter =
        std::max_element(factors_.begin(), std::find(factors_.begin(), factors_.end(), "subject"), fewer);
    return combinations({&*parameter, 1}) > 1 ? *parameter : *std::max_element(factors_.begin(), factors_.end(), fewer);
  }

  /// A factor makes lines only if it tells rows apart that those before it do not.
  void choose_line_factors() {
    std::vector<std::string> telling{along_, "event"};
    for (const std::string& factor : factors_) {
      const std::size_t before = combinations(telling);
      telling.push_back(factor);
      if (combinations(telling) == before) telling.pop_back();
    }
    line_factors_.assign(telling.begin() + 2, telling.end());
  }

  [[nodiscard]] std::string label_of(RunRow row) const {
    std::vector<std::string> parts;
    if (choice_.y.size() > 1) parts.push_back(cell(row, "event"));
    for (const std::string& factor : line_factors_) {
      // These hold the parameter of the x axis too, which is not to split the line.
      const bool holds_parameters = factor == "subject" || factor == "measured" || factor == "hold" || factor == "msr";
      const std::string text =
          holds_parameters ? without_value(cell(row, factor), cell(row, along_)) : cell(row, factor);
      parts.push_back(factor == "subject" ? text : fmt::format("{}={}", factor, text));
    }
    return join(parts, ", ");
  }

  [[nodiscard]] std::string without_value(std::string text, const std::string& value) const {
    const std::size_t at = value.empty() ? std::string::npos : text.rfind(value);
    return at == std::string::npos ? text : text.replace(at, value.size(), "{" + along_ + "}");
  }

  [[nodiscard]] std::map<std::string, double> factor_places(Lines& lines) const {
    std::map<std::string, double> places;
    auto& marks = lines.x.marks;
    for (const RunRow row : rows_) {
      const std::string text = cell(row, along_);
      if (places.emplace(text, 0).second) marks.emplace_back(magnitude_of(text).value_or(NAN), text);
    }
    lines.joined = std::none_of(marks.begin(), marks.end(), [](const auto& mark) { return std::isnan(mark.first); });
    for (std::size_t i = 0; !lines.joined && i < marks.size(); ++i) marks[i].first = static_cast<double>(i);
    std::sort(marks.begin(), marks.end());
    for (const auto& [place, text] : marks) places[text] = place;
    lines.x.label = along_;
    lines.x.logarithmic =
        lines.joined && marks.front().first > 0 && marks.back().first > wide_range * marks.front().first;
    return places;
  }

  /// By cell.
  [[nodiscard]] std::map<std::string, double> measured_places(Lines& lines) const {
    const std::vector<RunRow>& rows = rows_of(choice_.x);
    const auto [scale, unit] = shown_unit(cell(rows[0], "unit"));
    std::map<std::string, std::vector<RunRow>> by_cell;
    for (const RunRow row : rows) by_cell[cell(row, "cell")].push_back(row);
    std::map<std::string, double> places;
    for (const auto& [number, repeats] : by_cell) places[number] = point_of(repeats, 0, scale).y;
    lines.x.label = choice_.x + unit;
    return places;
  }

  [[nodiscard]] Lines::Point point_of(std::span<const RunRow> repeats, double x, double scale) const {
    Lines::Point point{x, 0, HUGE_VAL, -HUGE_VAL};
    for (const RunRow row : repeats) {
      const double value = value_of(row).value_or(0);
      // In a sweep over a field, the interval is that of the share beside the value.
      const bool has_own = cell(row, "event") == "load-latency" || cell(row, "share").empty();
      const auto end = [&](const char* name) {
        return has_own ? (*row)[table_.column(name)].number().value_or(value) : value;
      };
      point.y += scale * value / static_cast<double>(repeats.size());
      point.low = std::min(point.low, scale * end("low"));
      point.high = std::max(point.high, scale * end("high"));
    }
    return point;
  }

  const Table& table_;
  PlotChoice choice_;
  std::map<std::string, std::vector<RunRow>> rows_by_event_;
  std::vector<RunRow> rows_;  // Those of the y axis.
  std::vector<std::string> factors_, line_factors_;
  std::string along_;  // The factor that changes along a line.
  bool x_is_measured_ = false;
};

}  // namespace

Lines experiment_lines(const Result& result, PlotChoice choice) {
  const Value own = Value(result.facts)["plot"];
  if (choice.x.empty()) choice.x = own["x"].text();
  if (const auto* names = std::get_if<Value::List>(&own["y"].get()); names != nullptr && choice.y.empty()) {
    for (const Value& name : *names) choice.y.push_back(name.text());
  }
  Lines lines = RunPlot(result, std::move(choice)).lines();
  lines.simulated = result.simulated;
  return lines;
}

}  // namespace pmukit
