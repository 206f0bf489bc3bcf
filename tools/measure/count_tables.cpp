#include "pmukit/tools/measure/count_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace pmukit {
namespace {

Table readings_table(std::string key, const Selection& selection, const MeanReadings& readings) {
  ReadingTable table({std::move(key),
                      {{"event"},
                       {"scope"},
                       {"value", Show::count},
                       {"status", Show::sparse},
                       {"unit", Show::sparse},
                       {"time_share", Show::sparse},
                       {"stddev", Show::sparse},
                       {"low", Show::sparse_count},
                       {"high", Show::sparse_count}}},
                     selection.labels());
  std::size_t row = 0;
  for (const Reading& reading : readings.mean()) table.add(reading, {{"stddev", readings.deviation(row++)}});
  return std::move(table).finish();
}

/// For the terminal: the CPUs or boxes of each unit down, and their events across.
std::vector<Table> tables_by_scope(const Selection& selection, std::span<const Reading> readings) {
  constexpr std::size_t events_across = 4;
  std::vector<Table> tables;
  std::map<std::vector<std::string>, std::size_t> open_table;
  for (auto first = readings.begin(); first != readings.end();) {
    const auto end =
        std::find_if(first, readings.end(), [&](const Reading& other) { return other.event != first->event; });
    const std::span<const Reading> own(first, end);
    first = end;
    if (own.size() == 1) continue;
    std::vector<std::string> scopes;
    for (const Reading& reading : own) scopes.push_back(to_string(reading.scope));
    if (!open_table.contains(scopes) || tables[open_table[scopes]].columns.size() > events_across) {
      open_table[scopes] = tables.size();
      tables.push_back({.columns = {{"scope"}}, .in_csv = false});
      for (const std::string& scope : scopes) tables.back().rows.push_back({scope});
    }
    Table& table = tables[open_table[scopes]];
    table.columns.push_back({selection.events[own[0].event].event.name, Show::count});
    for (std::size_t i = 0; i < own.size(); ++i) {
      table.rows[i].push_back(has_value(own[i].status) ? value_of(own[i]) : to_string(own[i].status));
    }
  }
  return tables;
}

Figure figure_of(const Event& event, const Reading& reading) {
  Figure figure{.name = event.name, .scope = reading.scope, .unit = event.value_unit};
  figure.status = to_string(reading.status);
  if (has_value(reading.status)) figure.value = reading.value;
  if (const auto interval = count_interval(reading))
    std::tie(figure.low, figure.high) = std::pair(interval->low, interval->high);
  return figure;
}

/// Those whose events someone else counts are that one's to give.
std::vector<MetricValue> own_metrics(const Selection& selection, const MetricSet& metrics,
                                     std::span<const Reading> readings, double seconds) {
  std::vector<MetricValue> values = metrics.values(readings, seconds);
  if (std::any_of(selection.events.begin(), selection.events.end(), [](const Selected& one) { return one.left_out; }))
    std::erase_if(values, [](const MetricValue& metric) { return metric.status == Status::absent; });
  return values;
}

}  // namespace

void MeanReadings::add(std::span<const Reading> repeat) {
  for (std::size_t i = sums_.size(); i < repeat.size(); ++i)
    sums_.push_back({repeat[i].event, repeat[i].scope, 0, Status::absent});
  moments_.resize(sums_.size());
  for (std::size_t i = 0; i < repeat.size(); ++i) {
    add_to(sums_[i], repeat[i]);
    moments_[i].add(repeat[i].value);
  }
}

std::vector<Reading> MeanReadings::mean() const {
  std::vector<Reading> means = sums_;
  for (std::size_t i = 0; i < means.size(); ++i) {
    means[i].value /= moments_[i].count;
    for (double& replicate : means[i].replicates) replicate /= moments_[i].count;
  }
  return means;
}

Value MeanReadings::deviation(std::size_t i) const {
  return has_value(sums_[i].status) ? moments_[i].deviation() : Value();
}

void Counts::add(const Selection& selection, std::span<const Reading> counted) {
  const std::vector<Reading> shown = shown_readings(selection, counted);
  readings.add(shown);
  sockets.add(socket_sums(shown));
  totals.add(totals_of(without_siblings(shown, selection.siblings)));
}

void add_count_tables(Result& result, const Selection& selection, const MetricSet& metrics, const Counts& counts,
                      Nanoseconds elapsed, double copies) {
  const std::vector<Reading> readings = counts.readings.mean();
  const std::vector<Reading> totals = counts.totals.mean();
  const double seconds = in_seconds(elapsed) / copies;
  const std::vector<MetricValue> values = own_metrics(selection, metrics, readings, seconds);
  result.tables = tables_by_scope(selection, readings);
  result.tables.push_back(readings_table("readings", selection, counts.readings));
  result.tables.back().in_terminal = false;
  result.tables.push_back(readings_table("sockets", selection, counts.sockets));
  result.tables.push_back(readings_table("totals", selection, counts.totals));
  for (Table& table : result.tables) table.in_terminal = table.in_terminal && !metrics.hides_counts;
  add_metric_tables(result, metrics, values);
  result.facts.emplace_back("counted_seconds", seconds);
  result.tables.push_back(encodings_table(selection));

  for (const auto* some : {&readings, &totals}) {
    for (const Reading& reading : *some)
      result.figures.push_back(figure_of(selection.events[reading.event].event, reading));
  }
  for (const Reading& total : totals) result.invalid = result.invalid || is_invalid(total.status);
}

void add_interval_tables(Result& part, const Selection& selection, const MetricSet& metrics,
                         std::span<const Reading> counted, Nanoseconds length, Nanoseconds time) {
  const std::vector<Reading> readings = shown_readings(selection, counted);
  ReadingTable all({.key = "intervals",
                    .columns = {{"time"}, {"event"}, {"scope"}, {"value"}, {"status"}, {"unit"}, {"low"}, {"high"}},
                    .in_terminal = false},
                   selection.labels());
  ReadingTable brief(
      {.columns = {{"time"}, {"event"}, {"value", Show::count}, {"status", Show::sparse}}, .in_csv = false},
      selection.labels());
  const Value::Map exact_time{{"time", in_seconds(time)}};
  const Value::Map short_time{{"time", fmt::format("{:.3f}", in_seconds(time))}};
  for (const Reading& reading : readings) all.add(reading, exact_time);
  for (const Reading& total : totals_of(without_siblings(readings, selection.siblings))) {
    all.add(total, exact_time);
    brief.add(total, short_time);
  }
  part.tables.push_back(std::move(all).finish());
  part.tables.push_back(std::move(brief).finish());
  add_interval_metric_tables(part, own_metrics(selection, metrics, readings, in_seconds(length)), in_seconds(time));
}

}  // namespace pmukit
