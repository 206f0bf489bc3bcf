#include "pmukit/tools/chart/line_chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/label.hpp"

namespace pmukit {
namespace {

constexpr std::size_t most_lines = 32;
constexpr std::size_t longest_line_label = 44;

ChartAxis padded(ChartAxis axis, double margin) {
  if (axis.logarithmic) {
    const double factor = std::max(std::pow(axis.high / axis.low, margin), 1.05);
    return {axis.low / factor, axis.high * factor, true};
  }
  const double room = axis.high > axis.low ? margin * (axis.high - axis.low) : 0.5;
  return {axis.low - room, axis.high + room};
}

/// A linear y axis holds zero, so that heights compare as the values do.
void fit_ranges(const Lines& lines, ChartFrame& frame) {
  ChartAxis x{HUGE_VAL, -HUGE_VAL, lines.x.logarithmic};
  ChartAxis y{lines.y.logarithmic ? HUGE_VAL : 0, 0, lines.y.logarithmic};
  for (const Lines::Line& line : lines.lines) {
    for (const Lines::Point& point : line.points) {
      x = {std::min(x.low, point.x), std::max(x.high, point.x), x.logarithmic};
      y = {std::min(y.low, y.logarithmic && point.low <= 0 ? point.y : point.low), std::max(y.high, point.high),
           y.logarithmic};
    }
  }
  if (x.low > x.high) throw Error(Fault::invalid, "nothing has a value, so nothing is drawn");
  frame.x = lines.joined ? padded(x, 0.03) : ChartAxis{x.low - 0.5, x.high + 0.5};
  frame.y = padded(y, 0.05);
  if (!y.logarithmic && y.low == 0) frame.y.low = 0;
}

/// Names lean if they have no room side by side. Numbers give way to their neighbours instead.
void add_x_marks(Chart& chart, const Lines& lines, const ChartFrame& frame, bool leaning) {
  std::vector<std::string> marks;
  double free_from = -HUGE_VAL;
  for (const auto& [place, name] : lines.x.marks) {
    const std::string text = short_name(name, 28);
    const double half_width = character_pixels * (leaning ? 1.5 : static_cast<double>(text.size() + 1) / 2);
    if (frame.pixel_x(place) - half_width < free_from) continue;
    free_from = frame.pixel_x(place) + half_width;
    std::string literal;  // A mark is a format.
    for (const char c : text) literal.append(c == '%' ? 2 : 1, c);
    marks.push_back(fmt::format("{} {:.10g}", gnuplot_string(literal), place));
  }
  if (!marks.empty()) chart.add("set xtics noenhanced {} ({})", leaning ? "rotate by 30 right" : "", join(marks, ", "));
}

void add_logarithmic_y(Chart& chart, const ChartAxis& axis) {
  std::vector<std::string> marks;
  for (auto power = static_cast<int>(std::floor(std::log10(axis.low))); std::pow(10, power) <= axis.high; ++power) {
    for (const int step : {1, 2, 5}) marks.push_back(fmt::format("{:g}", step * std::pow(10, power)));
  }
  chart.add("set logscale y 10; set ytics ({}); unset mytics", join(marks, ", "));
}

}  // namespace

Chart line_chart(const Lines& lines) {
  if (lines.lines.size() > most_lines)
    bad_input("a chart has room for {} lines, and this one would have {}", most_lines, lines.lines.size());
  Chart chart = start_chart(lines.title, lines.subtitle, lines.simulated);
  std::size_t longest_label = 0, longest_mark = 0;
  for (const Lines::Line& line : lines.lines) longest_label = std::max(longest_label, line.label.size());
  for (const auto& mark : lines.x.marks) longest_mark = std::max(longest_mark, mark.second.size());
  ChartFrame frame{.top = 70};
  if (longest_label > 0)
    frame.right -= 40 + character_pixels * static_cast<double>(std::min(longest_label, longest_line_label));
  const bool leaning =
      !lines.joined &&
      character_pixels * static_cast<double>((longest_mark + 1) * lines.x.marks.size()) > frame.right - frame.left;
  if (leaning) frame.bottom = 420;
  fit_ranges(lines, frame);
  frame.apply(chart);
  if (frame.y.logarithmic) add_logarithmic_y(chart, frame.y);
  add_x_marks(chart, lines, frame, leaning);
  chart.add("set format '%.10g'; set xlabel {} noenhanced; set ylabel {} noenhanced", gnuplot_string(lines.x.label),
            gnuplot_string(lines.y.label));
  chart.add("set key at screen {:.4f},{:.4f} left top Left reverse samplen 2 noenhanced",
            (frame.right + 10) / chart.width, 1 - frame.top / chart.height);
  constexpr std::array point_shapes{7, 5, 9, 13, 11};
  std::vector<std::string> plots;
  for (const Lines::Line& line : lines.lines) {
    if (line.points.empty()) continue;
    const std::size_t index = plots.size();
    // Points that share a place stand side by side.
    const double shift =
        lines.joined ? 0 : 0.6 * ((static_cast<double>(index) + 0.5) / static_cast<double>(lines.lines.size()) - 0.5);
    chart.add("$line{} << END", index);
    for (const Lines::Point& point : line.points)
      chart.add("{:.10g} {:.8g} {:.8g} {:.8g}", point.x + shift, point.y, std::max(point.low, frame.y.low), point.high);
    chart.add("END");
    plots.push_back(fmt::format("$line{} using 1:2:3:4 with {} lw 1.6 pt {} ps 0.7 lc rgb '{}' title {}", index,
                                lines.joined ? "yerrorlines" : "yerrorbars", point_shapes[index % point_shapes.size()],
                                series_colour(index), gnuplot_string(short_name(line.label, longest_line_label))));
  }
  chart.add("set errorbars 0.6\nplot {}", join(plots, ", \\\n     "));
  return chart;
}

}  // namespace pmukit
