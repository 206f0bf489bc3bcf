#include "pmukit/tools/chart/timeline.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/report.hpp"

namespace pmukit {
namespace {

constexpr std::size_t most_stretches = 800;
constexpr std::size_t most_panels = 24;
constexpr double panel_pixels = 190;
constexpr double heading_pixels = 50;

/// With more lines than colours, those of one socket, or all CPUs, share one.
std::string family_of(const std::string& scope) {
  const std::size_t slash = scope.find('/');
  return "each " + (slash != std::string::npos ? "box of " + scope.substr(0, slash)
                                               : scope.substr(0, scope.find_first_of("0123456789")));
}

}  // namespace

void Timeline::Line::add(double start, double end, double value) {
  const auto merged = [](const Stretch& a, const Stretch& b) {
    return Stretch{a.start, b.end, std::fmin(a.least, b.least), std::fmax(a.most, b.most)};
  };
  if (intervals == most_stretches * per_stretch) {
    for (std::size_t i = 0; i < most_stretches / 2; ++i) stretches[i] = merged(stretches[2 * i], stretches[2 * i + 1]);
    stretches.resize(most_stretches / 2);
    per_stretch *= 2;
  }
  const Stretch latest{start, end, value, value};
  if (intervals++ % per_stretch == 0) return stretches.push_back(latest);
  stretches.back() = merged(stretches.back(), latest);
}

Timeline::Line& Timeline::line_of(const std::string& name, const std::string& unit, const std::string& scope) {
  const auto [place, added] = places_.try_emplace({name, scope});
  if (added) {
    auto panel = std::find_if(panels_.begin(), panels_.end(), [&](const Panel& known) { return known.name == name; });
    if (panel == panels_.end()) panel = panels_.insert(panel, {name, unit});
    place->second = {panel - panels_.begin(), panel->lines.size()};
    panel->lines.push_back({scope});
  }
  return panels_[place->second.first].lines[place->second.second];
}

void Timeline::add(const Result& part) {
  simulated_ = part.simulated;
  if (!part.heading.empty()) heading_ = part.heading[0];
  const double start = time_;
  const Table& table = part.table("intervals");
  for (const auto& row : table.rows) {
    const auto cell = [&](const char* name) -> const Value& { return row[table.column(name)]; };
    time_ = cell("time").number().value_or(start);
    if (time_ <= start) continue;
    // Intervals differ in length, the last above all, so counts become rates.
    const std::string unit = cell("unit").text();
    const double value = cell("value").number().value_or(NAN);
    line_of(cell("event").text(), (unit.empty() ? "events" : unit) + "/s", cell("scope").text())
        .add(start, time_, value / (time_ - start));
  }
}

void Timeline::draw_panel(Chart& chart, const Panel& panel, ChartFrame frame) const {
  // A total would flatten its parts, so it has the right-hand axis; it is left out if it has only one.
  std::vector<const Line*> parts;
  const Line* total = nullptr;
  for (const Line& line : panel.lines)
    (line.scope == "total" && panel.lines.size() > 1 ? total : parts.emplace_back()) = &line;
  if (parts.size() > 1 && total != nullptr) parts.push_back(total);
  const bool has_total = parts.back() == total;
  std::vector<std::string> families, plots;
  double total_high = 0;
  frame.y = {0, 0};
  for (const Line* line : parts) {
    chart.add("$line{} << END", plots.size());
    for (const Stretch& stretch : line->stretches) {
      chart.add("{:.7g} {:.6g}\n{:.7g} {:.6g}", stretch.start, stretch.least, stretch.end, stretch.most);
      double& high = line == total ? total_high : frame.y.high;
      high = std::fmax(high, stretch.most * 1.08);
      frame.y.low = std::fmin(frame.y.low, line == total ? 0 : stretch.least * 1.08);
    }
    chart.add("END");
    const std::string family = line == total                       ? "total (right axis)"
                               : parts.size() > series_colours - 1 ? family_of(line->scope)
                                                                   : line->scope;
    const bool first = std::count(families.begin(), families.end(), family) == 0;
    if (first) families.push_back(family);
    const std::string_view colour =
        line == total ? "#000000"
                      : series_colour(std::find(families.begin(), families.end(), family) - families.begin());
    plots.push_back(fmt::format("$line{} {}with lines lw 1.5 {}lc rgb '{}' title {}", plots.size(),
                                line == total ? "axes x1y2 " : "", line == total ? "dt 2 " : "", colour,
                                gnuplot_string(first ? family : "")));
  }
  if (frame.y.high <= frame.y.low) frame.y.high = 1;
  frame.apply(chart);
  const auto tics = [&](const char* axis, double low, double high) {
    chart.add("set {0}tics {1:.6g}; set format {0} '{2}'", axis, round_step(high - low, 4),
              high >= 10'000 ? "%.1s %c" : "%g");
  };
  tics("y", frame.y.low, frame.y.high);
  chart.add("unset y2tics; set border {}", has_total ? 11 : 3);
  // Higher than its values, so that the total lies above its parts instead of among them.
  if (has_total) tics("y2", 0, total_high = std::max(total_high, 1e-9));
  if (has_total) chart.add("set y2range [0:{:.6g}]; set yrange [:{:.6g}]", total_high, frame.y.high * 1.3);
  add_text(chart, frame.left, frame.top - 12, short_name(panel.name, 100), "left font ',13'");
  chart.add("set key at screen {:.4f},{:.4f} left top vertical Left reverse samplen 1.5 noenhanced",
            (frame.right + 66) / chart.width, 1 - frame.top / chart.height);
  chart.add("set ylabel {}\nplot {}\nunset label", gnuplot_string(short_name(panel.unit, 20)),
            join(plots, ", \\\n     "));
}

Chart Timeline::chart() const {
  std::vector<const Panel*> shown;
  for (const Panel& panel : panels_) {
    const bool measured = std::any_of(panel.lines.begin(), panel.lines.end(), [](const Line& line) {
      return std::any_of(line.stretches.begin(), line.stretches.end(),
                         [](const Stretch& s) { return !std::isnan(s.most); });
    });
    if (measured && shown.size() < most_panels) shown.push_back(&panel);
  }
  if (shown.empty()) throw Error(Fault::invalid, "no interval has a value, so nothing is drawn");
  const std::string missing =
      shown.size() < panels_.size() ? fmt::format(" ({} of {} events and metrics)", shown.size(), panels_.size()) : "";
  Chart chart = start_chart("Timeline" + missing, heading_, simulated_,
                            static_cast<int>(heading_pixels + panel_pixels * static_cast<double>(shown.size()) + 28));
  chart.add("set multiplot");
  double top = heading_pixels;
  for (const Panel* panel : shown) {
    if (panel == shown.back()) chart.add("set xlabel 'time (s)'");
    draw_panel(chart, *panel, {100, 760, top + 32, top + panel_pixels - 28, {0, time_}});
    top += panel_pixels;
  }
  chart.add("unset multiplot");
  return chart;
}

}  // namespace pmukit
