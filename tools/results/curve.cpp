#include "pmukit/tools/results/curve.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "pmukit/tools/results/latency_fit.hpp"

namespace pmukit {
namespace {

std::optional<double> fitted_share(const LatencyFit& fit, const CurveBin& bin) {
  const auto slower = fit.at(bin.from);
  const auto beyond = bin.to ? fit.at(*bin.to) : 0;
  return bin.share && slower && beyond ? std::optional(*slower - *beyond) : std::nullopt;
}

Table summary_table(std::span<const LatencyFigure> summary, const LatencyCurve& curve) {
  Table table{
      .key = "summary", .columns = {{"name"}, {"ns", Show::sparse}, {"cycles"}, {"low"}, {"high"}}, .in_csv = false};
  table.title =
      fmt::format("Latency of the {}, with 95% intervals in cycles that include the width of the bins", curve.loads);
  for (const LatencyFigure& figure : summary)
    table.rows.push_back(
        {figure.name, in_nanoseconds(figure.cycles, curve.core_hz), figure.cycles, figure.low, figure.high});
  table.in_terminal =
      std::any_of(summary.begin(), summary.end(), [](const auto& one) { return one.cycles || one.low; });
  return table;
}

/// A row for each bin, which leads with the fit.
Table terminal_curve(const LatencyCurve& curve, const LatencyFit& fit) {
  Table table{.columns = {{"threshold"},
                          {"ns", Show::sparse},
                          {"fitted", Show::percent},
                          {"share", Show::percent},
                          {"low", Show::percent},
                          {"high", Show::percent},
                          {"count", Show::count},
                          {"status", Show::sparse},
                          {"to next", Show::percent}},
              .title = fmt::format("Share of the {} slower than each threshold: fitted, and raw with 95% intervals",
                                   curve.loads),
              .bar = "to next",
              .in_csv = false};
  auto next = curve.points.begin();
  for (const CurveBin& bin : curve.bins) {
    while (next != curve.points.end() && next->threshold < bin.from) ++next;
    const CurvePoint point = next != curve.points.end() && next->threshold == bin.from ? *next : CurvePoint{bin.from};
    std::vector<Value>& row = table.rows.emplace_back(std::vector<Value>{
        bin.from, in_nanoseconds(bin.from, curve.core_hz), point.share || bin.share ? fit.at(bin.from) : std::nullopt});
    append_share(row, point.share);
    row.insert(row.end(), {point.count, to_string(point.status), fitted_share(fit, bin)});
  }
  return table;
}

}  // namespace

std::optional<double> in_nanoseconds(std::optional<double> cycles, std::optional<double> core_hz) {
  return cycles && core_hz ? std::optional(*cycles * second / *core_hz) : std::nullopt;
}

void append_share(std::vector<Value>& row, const std::optional<Share>& share) {
  row.emplace_back(share ? Value(share->value) : Value());
  row.emplace_back(share ? share->low : std::nullopt);
  row.emplace_back(share ? share->high : std::nullopt);
}

Table points_table(std::span<const CurvePoint> points) {
  Table table{"points",
              {{"threshold"},
               {"count", Show::count},
               {"share", Show::percent},
               {"low", Show::percent},
               {"high", Show::percent},
               {"status", Show::sparse}}};
  for (const CurvePoint& point : points) {
    std::vector<Value>& row = table.rows.emplace_back(std::vector<Value>{point.threshold, point.count});
    append_share(row, point.share);
    row.emplace_back(to_string(point.status));
  }
  return table;
}

Table bins_table(std::span<const CurveBin> bins) {
  Table table{"bins", {{"from"}, {"to"}, {"share", Show::percent}, {"low", Show::percent}, {"high", Show::percent}}};
  table.in_csv = false;
  for (const CurveBin& bin : bins)
    append_share(table.rows.emplace_back(std::vector<Value>{bin.from, bin.to}), bin.share);
  return table;
}

std::vector<Table> latency_tables(const LatencyCurve& curve, std::span<const LatencyFigure> summary) {
  const LatencyFit fit(curve.reference, curve.points);
  Table points = points_table(curve.points);
  points.columns.insert(points.columns.end(), {{"ns"}, {"fitted"}});
  for (std::size_t i = 0; i < curve.points.size(); ++i) {
    const CurvePoint& point = curve.points[i];
    points.rows[i].emplace_back(in_nanoseconds(point.threshold, curve.core_hz));
    points.rows[i].emplace_back(point.share ? fit.at(point.threshold) : std::nullopt);
  }
  Table bins = bins_table(curve.bins);
  bins.columns.push_back({"fitted"});
  for (std::size_t i = 0; i < curve.bins.size(); ++i) bins.rows[i].emplace_back(fitted_share(fit, curve.bins[i]));
  points.in_terminal = bins.in_terminal = false;
  return {points, bins, summary_table(summary, curve), terminal_curve(curve, fit)};
}

}  // namespace pmukit
