// The output of `perf stat -x`, as perf-stat(1) describes it under CSV FORMAT:
//   [time,] [CPU, or a part of the machine and its number of CPUs,] count, unit, event, [cgroup,] [variance,]
//   nanoseconds counted, percent of the time counted, metric, unit
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/metrics/stored_counts.hpp"
#include "pmukit/tools/results/readings.hpp"

namespace pmukit {
namespace {

using CsvCells = std::span<const std::string_view>;

std::optional<double> to_real(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole_text = error == std::errc() && end == text.data() + text.size();
  return is_whole_text && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool is_count_cell(std::string_view cell) { return to_real(cell) || cell.starts_with("<not "); }

std::optional<int> numbered(std::string_view cell, std::string_view prefix) {
  const auto number = cell.starts_with(prefix) ? to_number(cell.substr(prefix.size()), 10) : std::nullopt;
  return number && *number <= INT16_MAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

/// CPU3, S0, S0-D0 or S0-D0-C3. Anything else, such as a thread or a node, only adds to the total.
Scope scope_of_part(std::string_view cell) {
  if (const auto cpu = numbered(cell, "CPU")) return Scope::cpu(*cpu);
  const auto steps = split(cell, '-');
  const auto socket = numbered(steps.front(), "S");
  if (!socket) return Scope::total();
  const auto core = numbered(steps.back(), "C");
  return core ? Scope::core(*socket, *core) : Scope::socket(*socket);
}

/// What one of perf's units is in ours. It shows the memory controllers' lines of 64 bytes as MiB.
double factor_of_unit(std::string_view unit) {
  constexpr double lines_in_a_mebibyte = (1 << 20) / 64.0;
  constexpr double nanoseconds_in_a_millisecond = 1e6;
  return unit == "MiB" ? lines_in_a_mebibyte : unit == "msec" ? nanoseconds_in_a_millisecond : 1;
}

struct CsvLine {
  std::optional<double> time;
  std::string part;  ///< The cell that says what was counted, and the PMU after the name of an unmerged event.
  std::string event;
  Reading reading;
  std::optional<double> nanoseconds;  ///< For which it was enabled.
};

/// Nothing for a line that holds no count: a second metric of the event above, or the measured program's output.
std::optional<CsvLine> parse_csv_line(std::string_view text, char separator) {
  const std::vector<std::string_view> all = split(text, separator);
  CsvCells cells = all;
  CsvLine line{.reading = {.scope = Scope::total()}};
  const auto has_count_first = [&] { return cells.size() > 2 && is_count_cell(cells[0]) && !is_count_cell(cells[1]); };
  // A time has nine decimals, and a count at most two.
  constexpr std::size_t time_decimals = 9;
  if (to_real(cells[0]) && cells[0].size() > time_decimals && cells[0][cells[0].size() - time_decimals - 1] == '.') {
    line.time = to_real(cells[0]);
    cells = cells.subspan(1);
  }
  if (cells.size() > 3 && !cells[0].empty() && !is_count_cell(cells[0])) {
    line.part = cells[0];
    line.reading.scope = scope_of_part(cells[0]);
    cells = cells.subspan(is_count_cell(cells[2]) ? 2 : 1);
  }
  if (!has_count_first() || cells[2].empty() || line.part == "summary") return std::nullopt;
  const std::optional<double> count = to_real(cells[0]);
  line.reading.value = count.value_or(0) * factor_of_unit(cells[1]);
  if (!count) line.reading.status = Status::not_counted;

  // perf does not quote the commas in cpu/event=1,umask=2/.
  line.event = cells[2];
  for (cells = cells.subspan(3); !cells.empty() && std::count(line.event.begin(), line.event.end(), '/') == 1;) {
    line.event.append(",").append(cells[0]);
    cells = cells.subspan(1);
  }
  while (!cells.empty() && !to_real(cells[0])) cells = cells.subspan(1);
  const std::optional<double> percent = cells.size() > 1 ? to_real(cells[1]) : std::nullopt;
  if (count && percent > 0.0) {
    line.nanoseconds = to_real(cells[0]).value_or(0) * 100 / percent.value_or(100);
    if (percent < 100.0) line.reading.status = Status::estimated;
  }
  return line;
}

class PerfCsvReader {
 public:
  void add(CsvLine line) {
    if (line.time && (counts_.intervals.empty() || *line.time != counts_.intervals.back().end)) {
      const double start = counts_.intervals.empty() ? 0 : counts_.intervals.back().end;
      counts_.intervals.push_back({.seconds = *line.time - start, .end = *line.time});
      places_.clear();
    }
    if (!line.time && !counts_.intervals.empty()) return;  // A summary of the intervals.
    StoredCounts::Stretch& stretch = line.time ? counts_.intervals.back() : counts_.whole;
    if (line.event.starts_with("duration_time")) {
      if (!line.time && line.reading.value > 0) stretch.seconds = static_cast<double>(line.reading.value) / second;
      return;
    }
    // A counter of one CPU is enabled for as long as the run lasts.
    if (!stretch.seconds && line.nanoseconds && line.reading.scope.level == Scope::Level::cpu)
      stretch.seconds = *line.nanoseconds / second;
    take_box_from_name(line);
    const auto [name, is_new] = index_of_.try_emplace(line.event, counts_.events.size());
    if (is_new) counts_.events.push_back({line.event == "msr/tsc/" ? "TSC" : line.event});
    line.reading.event = name->second;
    // perf counts an event again in each group that needs it. The best of those counts is kept.
    const auto [place, is_first] = places_.try_emplace({name->second, line.part}, stretch.readings.size());
    if (is_first) stretch.readings.push_back(line.reading);
    if (line.reading.status < stretch.readings[place->second].status) stretch.readings[place->second] = line.reading;
  }

  StoredCounts counts() && {
    if (counts_.intervals.empty()) return std::move(counts_);
    std::vector<Reading> all;
    for (const StoredCounts::Stretch& interval : counts_.intervals)
      all.insert(all.end(), interval.readings.begin(), interval.readings.end());
    counts_.whole = {sum_readings(all, [](const Scope& scope) { return scope; }), counts_.intervals.back().end};
    return std::move(counts_);
  }

 private:
  /// With --no-merge an event is "NAME [uncore_cha_3]". Only --per-socket or -A then tell the sockets apart.
  static void take_box_from_name(CsvLine& line) {
    const std::size_t bracket = line.event.find(" [");
    if (bracket == std::string::npos) return;
    const std::string pmu = line.event.substr(bracket + 2, line.event.size() - bracket - 3);
    line.event.resize(bracket);
    line.part += pmu;
    if (pmu.starts_with("cpu_")) line.event = fmt::format("{}/{}/", pmu, line.event);
    if (pmu.starts_with("uncore_") && line.reading.scope.level == Scope::Level::socket)
      line.reading.scope = Scope::box(line.reading.scope.number, pmu);
  }

  StoredCounts counts_;
  std::map<std::string, std::size_t> index_of_;
  std::map<std::pair<std::size_t, std::string>, std::size_t> places_;  ///< In the present stretch.
};

}  // namespace

StoredCounts parse_perf_csv(std::string_view text, const std::string& origin) {
  PerfCsvReader reader;
  for (const std::string_view quoted : lines(text)) {
    // perf quotes nothing, but a spreadsheet that saves its file may.
    std::string line(quoted);
    std::erase(line, '"');
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t other = line.find_first_of(";\t|");
    if (auto parsed = parse_csv_line(line, other == std::string_view::npos ? ',' : line[other]))
      reader.add(std::move(*parsed));
  }
  StoredCounts counts = std::move(reader).counts();
  if (counts.events.empty())
    bad_input("{} has no counts; --from reads `pmukit stat --format json` and `perf stat -x,`", origin);
  return counts;
}

}  // namespace pmukit
