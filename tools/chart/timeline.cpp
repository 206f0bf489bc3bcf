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
constexpr std::size_t most_colours = 6;  // Black is the total's.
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
  // Metrics first, since they say more than the events behind them.
  for (const std::string_view key : {"interval_metrics", "intervals"}) {
    for (const Table& table : part.tables) {
      if (table.key == key) add_rows(table, start, key == "intervals");
    }
  }
}

// Intervals differ in length, the last above all, so counts become rates.
void Timeline::add_rows(const Table& table, double start, bool counts) {
  for (const auto& row : table.rows) {
    const auto cell = [&](const char* name) -> const Value& { return row[table.column(name)]; };
    time_ = cell("time").number().value_or(start);
    if (time_ <= start) continue;
    std::string unit = cell("unit").text();
    unit = counts ? (unit.empty() ? "events" : unit) + "/s" : unit.empty() ? "ratio" : unit;
    const double value = cell("value").number().value_or(NAN) / (counts ? time_ - start : 1);
    line_of(cell(counts ? "event" : "name").text(), unit, cell("scope").text()).add(start, time_, value);
  }
}

bool Timeline::Line::measured() const {
  return std::any_of(stretches.begin(), stretches.end(),
                     [](const Stretch& stretch) { return !std::isnan(stretch.most); });
}

ChartAxis Timeline::Line::range(ChartAxis range) const {
  constexpr double headroom = 1.08;
  for (const Stretch& stretch : stretches) {
    range = {std::fmin(range.low, stretch.least * headroom), std::fmax(range.high, stretch.most * headroom)};
  }
  return range;
}

std::vector<std::string> Timeline::add_lines(Chart& chart, const std::vector<const Line*>& lines, bool total_apart) {
  std::vector<std::string> families, plots;
  for (const Line* line : lines) {
    chart.add("$line{} << END", plots.size());
    for (const Stretch& stretch : line->stretches) {
      chart.add("{:.7g} {:.6g}\n{:.7g} {:.6g}", stretch.start, stretch.least, stretch.end, stretch.most);
    }
    chart.add("END");
    const bool total = line->scope == "total";
    const std::string family = total && total_apart                        ? "total (right axis)"
                               : !total && lines.size() > most_colours + 1 ? family_of(line->scope)
                                                                           : line->scope;
    const bool first = std::count(families.begin(), families.end(), family) == 0;
    if (first) families.push_back(family);
    const std::size_t colour = (std::find(families.begin(), families.end(), family) - families.begin()) % most_colours;
    plots.push_back(fmt::format("$line{} {}with lines lw 1.5 {}lc rgb '{}' title {}", plots.size(),
                                total && total_apart ? "axes x1y2 " : "", total ? "dt 2 " : "",
                                total ? "#000000" : series_colour(colour), gnuplot_string(first ? family : "")));
  }
  return plots;
}

void Timeline::draw_panel(Chart& chart, const Panel& panel, ChartFrame frame) {
  std::vector<const Line*> lines;
  const Line* total = nullptr;
  for (const Line& line : panel.lines) {
    if (line.measured()) (line.scope == "total" ? total : lines.emplace_back()) = &line;
  }
  frame.y = {0, 0};
  for (const Line* line : lines) frame.y = line->range(frame.y);
  // A total of one part says nothing new. One of many would flatten them, so it gets the right-hand axis.
  const bool with_total = total != nullptr && lines.size() != 1;
  const ChartAxis whole = with_total ? total->range(frame.y) : frame.y;
  const bool total_apart = !lines.empty() && whole.high > 2.5 * frame.y.high;
  if (with_total) lines.push_back(total);
  frame.y = total_apart ? ChartAxis{frame.y.low, frame.y.high * 1.3} : whole;
  if (frame.y.high <= frame.y.low) frame.y.high = 1;
  const std::vector<std::string> plots = add_lines(chart, lines, total_apart);
  frame.apply(chart);
  const auto tics = [&](const char* axis, ChartAxis range) {
    chart.add("set {0}tics {1:.6g} nomirror out textcolor rgb '#222222'; set format {0} '{2}'", axis,
              round_step(range.high - range.low, 5), range.high >= 1e6 ? "%.1s %c" : "%g");
  };
  tics("y", frame.y);
  chart.add("unset y2tics; set y2range [{:.6g}:{:.6g}]; set border {}", whole.low, std::max(whole.high, frame.y.high),
            total_apart ? 11 : 3);
  if (total_apart) tics("y2", whole);
  add_text(chart, frame.left, frame.top - 12, short_name(panel.name, 100), "left font ',13'");
  chart.add("set key at screen {:.4f},{:.4f} left top vertical Left reverse samplen 1.5 noenhanced",
            (frame.right + 66) / chart.width, 1 - frame.top / chart.height);
  chart.add("set ylabel {}\nplot {}\nunset label", gnuplot_string(short_name(panel.unit, 20)),
            join(plots, ", \\\n     "));
}

Chart Timeline::chart() const {
  std::vector<const Panel*> shown;
  for (const Panel& panel : panels_) {
    const bool measured =
        std::any_of(panel.lines.begin(), panel.lines.end(), [](const Line& line) { return line.measured(); });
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
