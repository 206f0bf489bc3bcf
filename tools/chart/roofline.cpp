#include "pmukit/tools/chart/roofline.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr double mega_in_a_giga = 1000;

/// A metric's total, if it can be drawn on a logarithmic axis.
std::optional<double> positive_total(const Result& result, std::string_view name) {
  for (const Figure& figure : result.figures) {
    if (figure.is_metric && figure.scope.is_total() && figure.name == name && figure.value > 0.0L)
      return static_cast<double>(figure.value.value_or(0));
  }
  return std::nullopt;
}

std::optional<Roofline::Point> roofline_point(const Result& result) {
  const auto intensity = positive_total(result, "operational_intensity");
  const auto rate = positive_total(result, "flop_rate");
  return intensity && rate ? std::optional(Roofline::Point{*intensity, *rate / mega_in_a_giga}) : std::nullopt;
}

/// Whole powers of ten, with room around the values.
ChartAxis decades_around(const std::vector<double>& values) {
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  return {std::pow(10, std::floor(std::log10(*least / 2))), std::pow(10, std::ceil(std::log10(*most * 2))), true};
}

}  // namespace

void Roofline::add_interval(const Result& part) {
  constexpr std::size_t most_points = 2000;
  const auto point = roofline_point(part);
  if (!point || seen_++ % stride_ != 0) return;
  intervals_.push_back(*point);
  if (intervals_.size() < most_points) return;
  for (std::size_t kept = 0; kept < most_points / 2; ++kept) intervals_[kept] = intervals_[2 * kept];
  intervals_.resize(most_points / 2);
  stride_ *= 2;
}

Chart Roofline::chart(const Result& result) const {
  const auto run = roofline_point(result);
  if (!run) bad_input("there is no roofline to draw: the run has no floating-point operations, or no traffic to DRAM");
  const double peak_rate = positive_total(result, "peak_flop_rate").value_or(0) / mega_in_a_giga;
  const double peak_bandwidth = positive_total(result, "peak_bandwidth").value_or(0) / mega_in_a_giga;

  std::vector<double> across{run->intensity};
  std::vector<double> up{run->rate};
  for (const Point& point : intervals_) {
    across.push_back(point.intensity);
    up.push_back(point.rate);
  }
  if (peak_rate > 0) up.push_back(peak_rate);
  if (peak_rate > 0 && peak_bandwidth > 0) across.push_back(peak_rate / peak_bandwidth);
  const ChartFrame frame{.x = decades_around(across), .y = decades_around(up)};

  Chart chart = start_chart("Roofline", result.heading.empty() ? "" : result.heading.front(), result.simulated);
  frame.apply(chart);
  add_legend(chart, frame);
  chart.add("set logscale xy 10; set xtics 10; set mxtics 10; set grid xtics; set format '%g'; set samples 1000");
  chart.add("set xlabel 'operational intensity (FLOP per byte of DRAM traffic)'; set ylabel 'GFLOP/s'");
  chart.add("$run << END\n{:.6g} {:.6g}\nEND\n$intervals << END", run->intensity, run->rate);
  for (const Point& point : intervals_) chart.add("{:.6g} {:.6g}", point.intensity, point.rate);
  chart.add("END\nplot \\");
  // Each roof ends where it meets the other.
  const double ridge = peak_rate > 0 && peak_bandwidth > 0 ? peak_rate / peak_bandwidth : 0;
  if (peak_rate > 0) {
    chart.add("  (x >= {:.6e} ? {:.6e} : NaN) with lines lw 2 lc rgb '{}' title 'busy cores: {:.4g} GFLOP/s', \\",
              ridge, peak_rate, series_colour(0), peak_rate);
  }
  if (peak_bandwidth > 0) {
    chart.add("  (x <= {:.6e} ? x * {:.6e} : NaN) with lines lw 2 lc rgb '{}' title 'DRAM: {:.4g} GB/s', \\",
              ridge > 0 ? ridge : frame.x.high, peak_bandwidth, series_colour(2), peak_bandwidth);
  }
  if (!intervals_.empty()) chart.add("  $intervals with points pt 6 ps 0.6 lc rgb '#888888' title 'intervals', \\");
  chart.add("  $run with points pt 7 ps 1.2 lc rgb '{}' title 'run: {:.3g} FLOP/B, {:.4g} GFLOP/s'", series_colour(1),
            run->intensity, run->rate);
  return chart;
}

}  // namespace pmukit
