#include "pmukit/tools/chart/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/label.hpp"
#include "pmukit/tools/results/html.hpp"

namespace pmukit {

double ChartAxis::fraction(double value) const {
  return logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

void ChartFrame::apply(Chart& chart) const {
  chart.add("set lmargin at screen {:.4f}; set rmargin at screen {:.4f}", left / chart.width, right / chart.width);
  chart.add("set tmargin at screen {:.4f}; set bmargin at screen {:.4f}", 1 - top / chart.height,
            1 - bottom / chart.height);
  chart.add("set xrange [{:.8g}:{:.8g}]; set yrange [{:.8g}:{:.8g}]", x.low, x.high, y.low, y.high);
  if (!x.logarithmic) return;
  // Powers of two are too few on an axis of a few octaves. That gets even steps, over each octave or over all of it.
  constexpr double many_octaves = 5;
  const double octaves = std::log2(x.high / x.low);
  chart.add("set logscale x 2; set xtics 2; unset mxtics");
  if (octaves >= many_octaves || !(octaves > 0)) return;
  std::vector<std::string> tics;
  const auto step_at = [&](double value) {
    return octaves < 2 ? round_step(x.high - x.low, 10) : std::exp2(std::floor(std::log2(value))) / 2;
  };
  double tic = std::ceil(x.low / step_at(x.low)) * step_at(x.low);
  while (tic <= x.high) tics.push_back(fmt::format("{:.8g}", std::exchange(tic, tic + step_at(tic))));
  chart.add("set xtics ({})", join(tics, ", "));
}

Chart start_chart(std::string title, std::string_view subtitle, bool simulated, int height) {
  constexpr std::size_t longest_title = 90;
  constexpr std::size_t longest_subtitle = 135;
  Chart chart{.title = std::move(title), .height = height};
  chart.add("set encoding utf8; set pointintervalbox 0.01");
  chart.add("set border 3 lc rgb '#666666'; set tics nomirror out scale 0.6 textcolor rgb '#222222'");
  chart.add("set grid ytics lt 1 lw 0.6 lc rgb '#dddddd' back");
  add_text(chart, 16, 18, short_name(chart.title, longest_title), "left font ',15'");
  add_text(chart, 16, 40, short_name(subtitle, longest_subtitle), "left textcolor rgb '#555555'");
  if (simulated) add_text(chart, chart.width - 16, 18, "simulated, not measured", "right textcolor rgb '#b34700'");
  return chart;
}

void add_text(Chart& chart, double x, double y, std::string_view text, std::string_view options) {
  chart.add("set label {} at screen {:.4f},{:.4f} {} front noenhanced", gnuplot_string(text), x / chart.width,
            1 - y / chart.height, options);
}

void add_legend(Chart& chart, const ChartFrame& frame) {
  chart.add("set key at screen {:.4f},{:.4f} left top horizontal Left reverse samplen 1.5 noenhanced",
            frame.left / chart.width, 1 - 54.0 / chart.height);
}

// Double quotes, since gnuplot has no way to start a single-quoted string with a quote.
std::string gnuplot_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : clean_text(text)) {
    if (c == '#' && result.ends_with('&')) result += ' ';  // The SVG terminal passes "&#x" on as markup.
    if (c == '"' || c == '\\') result += '\\';
    if (c == '`' || c == '@') {  // These would run a command, and expand a macro.
      result += fmt::format("\\{:o}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + '"';
}

// Okabe and Ito's colours, with grey for their yellow, which is too faint on white.
std::string_view series_colour(std::size_t index) {
  constexpr std::array<std::string_view, series_colours> colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                                 "#e69f00", "#56b4e9", "#000000", "#999999"};
  return colours[index % colours.size()];
}

double round_step(double range, int steps) {
  const double least = range / steps;
  const double power = std::pow(10, std::floor(std::log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

std::string percent_text(double share) { return fmt::format("{:.3g}%", 100 * share); }

}  // namespace pmukit
