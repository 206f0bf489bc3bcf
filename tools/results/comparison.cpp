#include "pmukit/tools/results/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/latency_fit.hpp"

namespace pmukit {
namespace {

using Quantity = StoredResult::Quantity;

/// Clocks and rates that are measured never come out the same twice.
constexpr double same_within = 0.02;

/// An interval wider than this share of its value comes from coarse thresholds: `auto` steps by an eighth of an octave.
constexpr double coarse_width = 0.25;

/// What may explain a difference, by its place in the JSON.
constexpr std::string_view condition_paths[] = {"machine.model",
                                                "machine.stepping",
                                                "machine.microcode",
                                                "machine.host",
                                                "machine.simulated",
                                                "machine.smt",
                                                "machine.prefetchers",
                                                "machine.access",
                                                "machine.isolate",
                                                "machine.hold",
                                                "machine.msr",
                                                "machine.core_hz",
                                                "machine.uncore_hz",
                                                "machine.throttling",
                                                "counted",
                                                "cpus",
                                                "method",
                                                "reference.threshold",
                                                "workload.name",
                                                "workload.bytes",
                                                "workload.node",
                                                "workload.page_bytes",
                                                "load.cpus",
                                                "load.limit",
                                                "load.bytes_per_second",
                                                "version.pmukit",
                                                "version.intel_lists",
                                                "exit_status",
                                                "command"};

Value condition_of(const StoredResult& result, std::string_view path) {
  if (path == "command") {
    const std::string typed = result["command_line"].text();
    const std::size_t dashes = typed.find(" -- ");
    return dashes != std::string::npos ? Value(typed.substr(dashes + 4)) : Value();
  }
  const auto keys = split(path, '.');
  return keys.size() == 1 ? result[keys[0]] : result[keys[0]][keys[1]];
}

bool is_same_condition(std::string_view path, const Value& a, const Value& b) {
  const auto first = a.number(), other = b.number();
  const bool is_measured = path.ends_with("_hz") || path.ends_with("_per_second");
  return is_measured && first && other ? std::abs(*first - *other) <= same_within * *first : a.text() == b.text();
}

/// A row for each file and condition; and for the terminal, the files across.
std::vector<Table> condition_tables(std::span<const StoredResult> results) {
  Table listed{
      .key = "conditions", .columns = {{"condition"}, {"file"}, {"value"}}, .in_terminal = false, .in_csv = false};
  Table across{.columns = {{"condition"}}, .title = "Conditions that differ", .in_csv = false};
  for (const StoredResult& result : results) across.columns.push_back({result.label(), Show::count});
  for (const std::string_view path : condition_paths) {
    std::vector<Value> row{path};
    for (const StoredResult& result : results) row.push_back(condition_of(result, path));
    if (std::all_of(row.begin() + 2, row.end(),
                    [&](const Value& value) { return is_same_condition(path, row[1], value); }))
      continue;
    for (std::size_t i = 0; i < results.size(); ++i) listed.rows.push_back({path, results[i].label(), row[i + 1]});
    for (Value& cell : row) cell = cell.text().empty() ? Value() : cell;
    across.rows.push_back(std::move(row));
  }
  return {listed, across};
}

Quantity difference_of(const Quantity& base, const Quantity& other) {
  Quantity difference{other.name, other.unit};
  if (base.value && other.value) difference.value = *other.value - *base.value;
  if (other.is_bounded) {
    if (other.low && base.high) difference.low = *other.low - *base.high;
    if (other.high && base.low) difference.high = *other.high - *base.low;
  } else if (base.value && other.value && base.low && base.high && other.low && other.high) {
    difference.low = *other.value - *base.value - std::hypot(*other.value - *other.low, *base.high - *base.value);
    difference.high = *other.value - *base.value + std::hypot(*other.high - *other.value, *base.value - *base.low);
  }
  return difference;
}

/// The cells from "base" to "verdict".
void append_difference(std::vector<Value>& row, const Quantity& base, const Quantity& other) {
  const Quantity difference = difference_of(base, other);
  const bool has_change = difference.value && base.value != 0.0;
  const char* verdict = difference.low > 0.0                       ? "higher"
                        : difference.high && difference.high < 0.0 ? "lower"
                        : difference.low && difference.high        ? "not-told-apart"
                                                                   : "no-interval";
  row.insert(row.end(), {base.value, other.value, difference.value, difference.low, difference.high,
                         has_change ? Value(difference.value.value_or(0) / base.value.value_or(1)) : Value(), verdict});
}

Table difference_table(std::string key, std::vector<Column> columns, Show show) {
  for (const char* name : {"base", "value", "difference", "low", "high"}) columns.push_back({name, show});
  columns.insert(columns.end(), {{"change", Show::percent}, {"verdict"}});
  return {std::move(key), std::move(columns)};
}

std::map<std::pair<std::string, std::string>, Quantity> by_name(const std::vector<Quantity>& quantities) {
  std::map<std::pair<std::string, std::string>, Quantity> found;
  for (const Quantity& one : quantities) found.try_emplace({one.name, one.unit}, one);
  return found;
}

Table quantity_differences(std::span<const StoredResult> results, std::vector<std::string>& notes) {
  Table table = difference_table("differences", {{"file"}, {"name"}, {"unit", Show::sparse}}, Show::count);
  table.title = fmt::format("Differences from {}, with 95% intervals", printable(results[0].label()));
  const std::vector<Quantity> bases = results[0].quantities();
  for (const StoredResult& result : results.subspan(1)) {
    auto others = by_name(result.quantities());
    std::vector<std::string> unmatched;
    for (const Quantity& base : bases) {
      const auto other = others.extract({base.name, base.unit});
      if (other)
        append_difference(table.rows.emplace_back(std::vector<Value>{result.label(), base.name, base.unit}), base,
                          other.mapped());
      if (!other) unmatched.push_back(base.name + (base.is_bounded ? " in " + base.unit : ""));
    }
    for (const auto& [key, other] : others)
      unmatched.push_back(other.name + (other.is_bounded ? " in " + other.unit : ""));
    if (!unmatched.empty())
      notes.push_back(printable(
          fmt::format("only one of {} and {} has {}", results[0].label(), result.label(), join(unmatched, ", "))));
  }
  return table;
}

Quantity share_at(const CurvePoint& point) {
  return point.share ? Quantity{.value = point.share->value, .low = point.share->low, .high = point.share->high}
                     : Quantity();
}

Table share_differences(std::span<const StoredResult> results) {
  Table table = difference_table("points", {{"file"}, {"threshold"}}, Show::percent);
  table.title = "Differences of the shares";
  table.in_terminal = table.in_csv = !results[0].is_latency();
  for (const StoredResult& result : results.subspan(1)) {
    auto other = result.points().begin();
    for (const CurvePoint& base : results[0].points()) {
      while (other != result.points().end() && other->threshold < base.threshold) ++other;
      if (other != result.points().end() && other->threshold == base.threshold)
        append_difference(table.rows.emplace_back(std::vector<Value>{result.label(), base.threshold}), share_at(base),
                          share_at(*other));
    }
  }
  return table;
}

void expect_comparable(std::span<const StoredResult> results) {
  if (results.size() < 2 || results.size() > max_compared)
    bad_input("compare takes from 2 to {} results, as in 'pmukit compare before.json after.json'", max_compared);
  for (const StoredResult& result : results) {
    if (result.kind() != results[0].kind())
      bad_input("{} holds {} and {} {}, which have nothing to compare", results[0].label(), results[0].kind(),
                result.label(), result.kind());
    if (result.is_sweep() && result.reference() != results[0].reference()) {
      bad_input("the shares of {} are of the count at {} and those of {} of that at {}, so they do not compare",
                results[0].label(), results[0].reference(), result.label(), result.reference());
    }
  }
}

bool has_coarse_median(const StoredResult& result) {
  const std::vector<Quantity> quantities = result.quantities();
  return std::any_of(quantities.begin(), quantities.end(), [](const Quantity& one) {
    return one.is_bounded && one.name == "p50" && one.value && one.low && one.high &&
           *one.high - *one.low > coarse_width * *one.value;
  });
}

bool any_is_simulated(std::span<const StoredResult> results) {
  return std::any_of(results.begin(), results.end(),
                     [](const StoredResult& one) { return one["simulated"].text() == "true"; });
}

/// Cycles are no common measure of runs at different clocks, so it takes nanoseconds if all have them.
void add_curves(Lines& lines, std::span<const StoredResult> results) {
  const bool latency = results[0].is_latency();
  const bool in_ns =
      latency && std::all_of(results.begin(), results.end(), [](const auto& one) { return one.core_hz(); });
  lines.title = latency ? "Load latency" : "Count over " + results[0]["field"].text();
  lines.subtitle = latency ? "The monotone fits, with the 95% intervals of the raw shares" : "With 95% intervals";
  lines.x = {in_ns ? "latency (ns)" : latency ? "latency (core cycles)" : results[0]["field"].text(), latency};
  lines.y.label = latency ? "share of the loads that are slower (%)" : "share of the first count (%)";
  for (const StoredResult& result : results) {
    Lines::Line& line = lines.lines.emplace_back(Lines::Line{result.label()});
    const LatencyFit fit(result.reference(), result.points());
    for (const CurvePoint& point : result.points()) {
      if (!point.share || (latency && point.threshold == 0)) continue;
      const Share& share = *point.share;
      const double y = latency ? fit.at(point.threshold).value_or(share.value) : share.value;
      const auto x = static_cast<double>(point.threshold);
      const auto percent = [&](double part) { return 100 * (latency ? std::clamp(part, 0.0, 1.0) : part); };
      line.points.push_back({in_ns ? in_nanoseconds(x, result.core_hz()).value_or(x) : x, percent(y),
                             percent(std::min(share.low.value_or(y), y)),
                             percent(std::max(share.high.value_or(y), y))});
    }
  }
}

void add_ratios(Lines& lines, std::span<const StoredResult> results) {
  lines.title = "Counts side by side";
  lines.subtitle = "With 95% intervals, where there are any";
  lines.y.label = fmt::format("% of {}", results[0].label());
  lines.joined = false;
  std::vector<Quantity> bases = results[0].quantities();
  std::erase_if(bases, [](const Quantity& base) { return !(base.value > 0.0); });
  for (const Quantity& base : bases) lines.x.marks.emplace_back(lines.x.marks.size(), base.name);
  for (const StoredResult& result : results) {
    Lines::Line& line = lines.lines.emplace_back(Lines::Line{result.label()});
    auto own = by_name(result.quantities());
    for (std::size_t i = 0; i < bases.size(); ++i) {
      const Quantity& one = own[{bases[i].name, bases[i].unit}];
      if (!one.value) continue;
      const double scale = 100 / bases[i].value.value_or(1);
      line.points.push_back({static_cast<double>(i), scale * *one.value, scale * one.low.value_or(*one.value),
                             scale * one.high.value_or(*one.value)});
    }
  }
}

}  // namespace

StoredResult load_result(const std::string& path) { return {path, parse_json(read_file(path), path)}; }

Result compare(std::span<const StoredResult> results) {
  expect_comparable(results);
  Result result{.facts = {{"base", results[0].label()}}, .simulated = any_is_simulated(results)};
  result.tables = condition_tables(results);
  if (result.tables[0].rows.empty()) result.heading = {"No recorded condition differs."};
  result.tables.push_back(quantity_differences(results, result.notes));
  if (results[0].is_sweep()) result.tables.push_back(share_differences(results));
  const auto is_single = [](const StoredResult& one) { return one["repeats"].number() == 1.0; };
  if (std::any_of(results.begin(), results.end(), is_single))
    result.notes.emplace_back(
        "one run does not show how much runs differ by themselves; count with --repeat for intervals");
  if (std::any_of(results.begin(), results.end(), has_coarse_median))
    result.notes.emplace_back("wide bins hide differences within them; sweep with --thresholds auto for narrow ones");
  return result;
}

Lines comparison_lines(std::span<const StoredResult> results) {
  expect_comparable(results);
  Lines lines{.simulated = any_is_simulated(results)};
  (results[0].is_sweep() ? add_curves : add_ratios)(lines, results);
  return lines;
}

}  // namespace pmukit
