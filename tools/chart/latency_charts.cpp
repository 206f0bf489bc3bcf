#include "pmukit/tools/chart/latency_charts.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/spots.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

constexpr double bins_per_octave = 4;

/// The upper edge of a latency's bin. Edges are whole, so that no bin is empty by its place alone.
double bin_edge(int index) { return std::round(std::exp2(index / bins_per_octave)); }

int bin_of(std::uint64_t latency) {
  int index =
      std::max(static_cast<int>(std::log2(std::max<double>(static_cast<double>(latency), 1)) * bins_per_octave) - 2, 0);
  while (bin_edge(index) < static_cast<double>(latency)) ++index;
  return index;
}

/// A level keeps its colour from chart to chart. Those beyond the palette are rare, and get the remaining shades.
std::string_view level_colour(MemoryLevel level) {
  constexpr std::array<std::string_view, memory_levels> colours{
      "#0072b2", "#56b4e9", "#88ccee", "#009e73", "#44aa99", "#117733", "#f0e442", "#ddcc77", "#999933", "#bbbbbb",
      "#aa4499", "#e69f00", "#cc79a7", "#d55e00", "#882255", "#000000", "#332288", "#661100", "#555555", "#999999"};
  return colours[static_cast<int>(level)];
}

Chart histogram(const Reduction& reduction, const ReducedEvent& event) {
  const auto all = static_cast<double>(event.totals.samples);
  std::map<int, std::map<MemoryLevel, double>> bins;
  std::map<MemoryLevel, double> levels;
  for (const Reduction::RowId row : reduction.rows()) {
    const MemoryLevel level = reduction.keys().empty() ? MemoryLevel::unknown : MemoryLevel(reduction.value(row, 0));
    for (const auto& [latency, samples] : reduction.latencies(row, event).counts) {
      bins[bin_of(latency)][level] += static_cast<double>(samples) / all;
      levels[level] += static_cast<double>(samples) / all;
    }
  }
  const auto lower_edge = [](int bin) { return bin == 0 ? 0.5 : bin_edge(bin - 1); };
  Chart chart = start_chart("Latency by data source",
                            fmt::format("{}: {} samples of {}", file_names(reduction.profiles()),
                                        show_value(event.totals.samples, Show::count), event.name),
                            reduction.profiles().simulated());
  ChartFrame frame{.top = 104,
                   .x = {std::exp2(std::floor(std::log2(lower_edge(bins.begin()->first)))),
                         std::exp2(std::ceil(std::log2(bin_edge(bins.rbegin()->first)))), true},
                   .y = {0, 0}};
  chart.hover_by_column = true;
  chart.add("# A bin's edges, and the top of each source's part of the stack in percent.\n$data << END");
  for (auto& [bin, shares] : bins) {
    std::string line = fmt::format("{} {} 0", lower_edge(bin), bin_edge(bin));
    std::string hover = fmt::format("{} to {} cycles", bin == 0 ? 0 : lower_edge(bin) + 1, bin_edge(bin));
    // Whole edges make low bins uneven, so it is a bar's area that stands for its share.
    const double width = std::log2(bin_edge(bin) / lower_edge(bin)) * bins_per_octave;
    double top = 0;
    for (const auto& entry : levels) {
      const double share = shares[entry.first];
      line += fmt::format(" {:.5g}", top += 100 * share / width);
      if (share > 0)
        hover += fmt::format("\n{}: {} ({:.0f} samples)", to_string(entry.first), percent_text(share), share * all);
    }
    chart.add("{}", line);
    chart.hovers.push_back({frame.pixel_x(std::sqrt(lower_edge(bin) * bin_edge(bin))), frame.top, hover});
    frame.y.high = std::max(frame.y.high, top * 1.05);
  }
  chart.add("END");
  frame.apply(chart);
  add_legend(chart, frame);
  chart.add(
      "set xlabel 'latency (core cycles)'; set ylabel 'share of the samples (% per quarter octave)'; set format '%g'");
  std::vector<std::string> plots;
  plots.reserve(levels.size());
  for (const auto& [level, share] : levels) {
    plots.push_back(
        fmt::format("$data using 1:(${1} > ${0} ? ${1} : NaN):1:2:{0}:{1} with boxxyerror fs solid border rgb "
                    "'#ffffff' lw 0.5 fc rgb '{2}' title {3}",
                    plots.size() + 3, plots.size() + 4, level_colour(level),
                    gnuplot_string(fmt::format("{}: {}", to_string(level), percent_text(share)))));
  }
  chart.add("plot {}", join(plots, ", \\\n     "));
  return chart;
}

/// A row of a sweep's table, in percent. Without an interval its ends are the share itself.
struct SweepMark {
  double from, to, share, low, high, fitted;
};

std::vector<SweepMark> marks_of(const Table& table, const char* from, const char* to) {
  std::vector<SweepMark> marks;
  for (const auto& row : table.rows) {
    const auto cell = [&](const char* name) { return row[table.column(name)].number(); };
    const auto share = cell("share");
    if (!share) continue;
    const double start = cell(from).value_or(0);
    const bool has_fit = table.columns.back().name == "fitted";
    marks.push_back({start, cell(to).value_or(2 * std::max(start, 1.0)), 100 * *share,
                     100 * cell("low").value_or(*share), 100 * cell("high").value_or(*share),
                     100 * (has_fit ? cell("fitted") : share).value_or(*share)});
  }
  return marks;
}

void add_marks(Chart& chart, ChartFrame& frame, const char* name, std::vector<SweepMark> marks) {
  chart.add("${} << END", name);
  for (SweepMark& mark : marks) {
    if (frame.x.logarithmic) mark.from = std::max(mark.from, 1.0), mark.to = std::max(mark.to, 1.0);
    chart.add("{} {} {:.5g} {:.5g} {:.5g} {:.5g}", mark.from, mark.to, mark.share, mark.low, mark.high, mark.fitted);
    frame.x = {std::min(frame.x.low, mark.from), std::max(frame.x.high, mark.to), frame.x.logarithmic};
    frame.y = {std::min(frame.y.low, mark.low * 1.04), std::max(frame.y.high, mark.high * 1.04)};
  }
  chart.add("END");
}

/// Nanoseconds along the top, and a line at each percentile.
void add_time_and_percentiles(Chart& chart, const ChartFrame& frame, const Result& sweep) {
  if (const auto hz = Value(sweep.facts)["machine"]["core_hz"].number()) {
    std::vector<std::string> marks;
    for (const int power : {1, 10, 100, 1000, 10000}) {
      for (const int ns : {power, 2 * power, 5 * power})
        marks.push_back(fmt::format("'{} ns' {:.6g}", ns, ns * *hz / second));
    }
    chart.add("set x2range [{:.8g}:{:.8g}]; set logscale x2 2; set x2tics ({}); unset mx2tics; set border 7",
              frame.x.low, frame.x.high, join(marks, ", "));
  }
  const Table& summary = sweep.table("summary");
  double label_y = frame.top;
  for (const auto& row : summary.rows) {
    const auto cycles = row[summary.column("cycles")].number();
    const std::string name = row[summary.column("name")].text();
    if (!cycles || name == "mean") continue;
    chart.add("set arrow from {0:.6g}, graph 0 to {0:.6g}, graph 1 nohead dt 3 lc rgb '#555555' front", *cycles);
    add_text(chart, frame.pixel_x(*cycles) + 4, label_y += 15, name, "left textcolor rgb '#555555'");
  }
}

}  // namespace

Chart sweep_chart(const Result& sweep) {
  const std::vector<SweepMark> points = marks_of(sweep.table("points"), "threshold", "threshold");
  const std::vector<SweepMark> bins = marks_of(sweep.table("bins"), "from", "to");
  if (points.empty()) throw Error(Fault::invalid, "no point of the sweep has a value, so nothing is drawn");
  const Value facts(sweep.facts);
  const std::string field = facts["field"].text();
  const std::string reference = facts["reference"]["threshold"].text();
  const bool latency = !bins.empty();
  Chart chart = start_chart(latency ? "Load latency" : "Count over " + field,
                            sweep.heading.empty() ? "" : sweep.heading[0], sweep.simulated);
  ChartFrame frame{.top = latency ? 110.0 : 90.0, .x = {points[0].from + 1, points[0].from, latency}, .y = {0, 1}};
  chart.add("# From, to, and in percent the share, its 95% interval and its fit.");
  add_marks(chart, frame, "points", points);
  if (latency) add_marks(chart, frame, "bins", bins);
  const double margin = std::max((frame.x.high - frame.x.low) * 0.03, 0.5);
  frame.x = latency ? ChartAxis{frame.x.low / 1.1, frame.x.high * 1.05, true}
                    : ChartAxis{frame.x.low - margin, frame.x.high + margin};
  frame.apply(chart);
  add_legend(chart, frame);
  if (!latency) chart.add("set xtics {}", std::max(round_step(frame.x.high - frame.x.low, 12), 1.0));
  chart.add("set format '%.10g'; set xzeroaxis lt 1 lc rgb '#666666'; set xlabel {}; set ylabel {}",
            gnuplot_string(latency ? "latency (core cycles); the last bin has no upper end" : field),
            gnuplot_string(latency ? fmt::format("share of the loads slower than {} cycles (%)", reference)
                                   : fmt::format("count, as a share of that at {} (%)", reference)));
  if (!latency) {
    chart.add("plot $points using 1:3:4:5 with yerrorlines lw 2 pt 7 ps 0.6 lc rgb '{}' title 'with its 95% interval'",
              series_colour(0));
    return chart;
  }
  add_time_and_percentiles(chart, frame, sweep);
  chart.add(
      "plot $bins using 1:6:1:2:(0):6 with boxxyerror fs solid border rgb '#ffffff' fc rgb '{}' title 'between "
      "thresholds', \\",
      series_colour(4));
  chart.add("  $points using 1:6 with lines lw 2.5 lc rgb '{}' title 'slower than the threshold', \\",
            series_colour(0));
  chart.add(
      "  $points using 1:3:4:5 with yerrorbars pt 7 ps 0.35 lc rgb '#444444' title 'raw share, with 95% interval'");
  return chart;
}

std::vector<Chart> latency_charts(Profiles& profiles, const SampleChoice& choice) {
  const auto any_event = [&](std::uint64_t field) {
    return std::any_of(profiles.events().begin(), profiles.events().end(),
                       [&](const auto& event) { return event.recorded->has(field); });
  };
  if (!any_event(PERF_SAMPLE_WEIGHT_TYPE)) return {};
  ReportOptions options{.by = {}, .top = 0, .choice = choice};
  if (any_event(PERF_SAMPLE_DATA_SRC)) options.by = {"source"};
  const Reduction reduction(profiles, options);
  std::vector<Chart> charts;
  for (const ReducedEvent& event : reduction.events()) {
    if (event.has_latency()) charts.push_back(histogram(reduction, event));
  }
  return charts;
}

}  // namespace pmukit
