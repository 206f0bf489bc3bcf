#include "pmukit/tools/measure/sweep/answers.hpp"

#include <fmt/format.h>

#include <map>

#include "pmukit/tools/results/latency_fit.hpp"

namespace pmukit {
namespace {

/// In cycles, and as NAME_ns in nanoseconds.
void add_latency_figure(Result& result, const std::string& name, const LatencyFigure& latency,
                        std::optional<double> core_hz) {
  if (!latency.cycles) return;
  const auto add = [&](const std::string& full_name, const char* unit, const auto& in_unit) {
    result.figures.push_back({.name = full_name,
                              .value = in_unit(latency.cycles),
                              .unit = unit,
                              .status = "ok",
                              .low = in_unit(latency.low),
                              .high = in_unit(latency.high),
                              .is_metric = true});
  };
  add(name, "cycles", [](std::optional<double> cycles) { return cycles; });
  if (core_hz) add(name + "_ns", "ns", [&](std::optional<double> cycles) { return in_nanoseconds(cycles, core_hz); });
}

}  // namespace

void add_latency_answers(Result& result, const LatencyCurve& curve) {
  const std::vector<LatencyFigure> summary = LatencyFit(curve.reference, curve.points).summary();
  for (Table& table : latency_tables(curve, summary)) result.tables.push_back(std::move(table));
  if (!curve.core_hz && curve.points.back().share)
    result.notes.emplace_back("there are no nanoseconds, since the core's clock could not be read");
  std::vector<std::string_view> beyond;
  for (const LatencyFigure& figure : summary) {
    add_latency_figure(result, std::string(figure.name), figure, curve.core_hz);
    if (!figure.cycles) beyond.push_back(figure.name);
  }
  if (!beyond.empty() && curve.points.back().share) {
    result.notes.push_back(fmt::format("too many loads are slower than the last threshold, {}, to tell the {}",
                                       curve.points.back().threshold, fmt::join(beyond, ", ")));
  }
}

void add_modes(Result& result, std::span<const Mode> modes, std::span<const std::uint64_t> thresholds,
               std::span<const LevelLatency> levels, std::optional<double> core_hz) {
  Table table{.key = "modes",
              .columns = {{"latency"},
                          {"ns", Show::sparse},
                          {"name"},
                          {"from"},
                          {"to"},
                          {"share", Show::percent},
                          {"low", Show::percent},
                          {"high", Show::percent}},
              .title = "Modes, each named for the level that is nearest to it on this machine",
              .bar = "share",
              .in_csv = false};
  std::map<std::string, int> times_named;
  for (const Mode& mode : modes) {
    const std::string name = nearest_level(levels, mode.latency);
    append_share(table.rows.emplace_back(std::vector<Value>{static_cast<long double>(mode.latency),
                                                            in_nanoseconds(mode.latency, core_hz), Value::or_null(name),
                                                            thresholds[mode.from], thresholds[mode.to]}),
                 mode.share);
    const int nth = ++times_named[name];
    const std::string figure = fmt::format("mode_{}{}", name, nth > 1 || name.empty() ? fmt::format("_{}", nth) : "");
    add_latency_figure(result, figure, {"", mode.latency, thresholds[mode.from] + 1, thresholds[mode.to]}, core_hz);
    result.figures.push_back({.name = figure + "_share",
                              .value = mode.share.value,
                              .status = "ok",
                              .low = mode.share.low,
                              .high = mode.share.high,
                              .is_metric = true});
  }
  Table timed{.key = "levels", .columns = {{"name"}, {"cycles"}}, .in_terminal = false, .in_csv = false};
  for (const LevelLatency& level : levels) timed.rows.push_back({level.name, level.cycles});
  result.tables.insert(result.tables.end(), {table, timed});
}

}  // namespace pmukit
