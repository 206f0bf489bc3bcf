#include "pmukit/tools/chart/spots.hpp"

#include <algorithm>
#include <numeric>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

/// The caches that a level lies beyond.
int caches_missed(MemoryLevel level) {
  if (level == MemoryLevel::l1 || level >= MemoryLevel::io || level == MemoryLevel::any_cache) return 0;
  return level <= MemoryLevel::l2 ? 1 : level <= MemoryLevel::l3 ? 2 : 3;
}

bool measures_time(const ReducedEvent& event) {
  const std::string name = lower(event.recorded->name);
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  return event.recorded->is_clock() || has("cpu_clk_unhalted") || (has("cycles") && !has("stall") && !has("."));
}

SpotSeries series_of(const ReducedEvent& event) {
  const char* unit = event.has_latency() ? "cycles of latency" : event.recorded->is_clock() ? "ns" : "events";
  const char* kind = event.has_latency() ? " (latency)" : measures_time(event) ? " (time)" : "";
  return {event.name + kind, event.name, unit, false, event.measure(event.totals)};
}

/// Cuts spots into runs, at each change of the value that `value_of` gives for a named key.
template <typename ValueOf>
std::vector<SpotRun> runs_by(const Spots& spots, ValueOf value_of) {
  std::vector<SpotRun> runs;
  std::vector<std::uint64_t> values;
  for (std::size_t spot = 0; spot < spots.places.size(); ++spot) {
    const std::uint64_t value = value_of(spots.places[spot]);
    if (spot == 0 || value != values.back()) {
      runs.push_back({spot, spot});
      values.push_back(value);
    }
    ++runs.back().end;
  }
  Vocabulary& vocabulary = spots.profiles->vocabulary();
  vocabulary.settle();
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const Label label = vocabulary.label({}, values[run]);
    runs[run].name = label.name == unknown_label ? label.with_dso(label.name) : label.full_text();
  }
  return runs;
}

std::uint64_t value_at(const Spots& spots, Key::Kind kind, CodePlace place) {
  return spots.profiles->vocabulary().code_value(kind, place.binary(), place.address());
}

Binary& binary_at(const Spots& spots, CodePlace place) { return spots.profiles->binaries()[place.binary()]; }

const Symbol* function_at(const Spots& spots, CodePlace place) {
  return binary_at(spots, place).function(place.address());
}

Spots without_spots(const Spots& spots) {
  Spots empty{spots.profiles, spots.noun, spots.bytes};
  for (const SpotSeries& series : spots.series)
    empty.series.push_back({series.name, series.event, series.unit, series.derived, series.total});
  return empty;
}

void add_values(Spots& into, std::size_t target, const Spots& from, std::size_t spot) {
  for (std::size_t series = 0; series < into.series.size(); ++series) {
    into.series[series].values.resize(into.size());
    into.series[series].values[target] += from.series[series].values[spot];
  }
}

}  // namespace

double SpotSeries::scale(Normalize normalize) const {
  const double scale = normalize == Normalize::total ? total : *std::max_element(values.begin(), values.end());
  return scale > 0 ? scale : 1;
}

std::string Spots::count_text(std::size_t count) const {
  const std::string size = !places.empty() && bytes > 1 ? fmt::format(" of {} bytes", bytes) : "";
  return fmt::format("{} {}{}{}", show_value(count, Show::count), noun, count == 1 ? "" : "s", size);
}

std::string Spots::name(std::size_t spot) const {
  if (places.empty()) return names[spot];
  const CodePlace place = places[spot];
  Binary& binary = binary_at(*this, place);
  std::string where = fmt::format("{} {:#x}", binary.name(), address(spot));
  const Symbol* function = function_at(*this, place);
  if (function == nullptr) return where;
  const auto offset = static_cast<std::int64_t>(place.address() - function->address);
  const Label label = profiles->vocabulary().label({}, value_at(*this, Key::Kind::function, place));
  return fmt::format("{}{:+#x} ({})", label.text(), offset, where);
}

std::string Spots::values_text(std::size_t spot) const {
  std::string text;
  for (const SpotSeries& one : series) {
    const std::string value = show_value(static_cast<long double>(one.values[spot]), Show::count);
    text += fmt::format("\n{}: {} ({} {})", one.name, percent_text(one.values[spot] / one.total), value, one.unit);
  }
  return text;
}

double Spots::heat(const SpotRun& run) const {
  double most = 0;
  for (const SpotSeries& one : series) {
    most = std::max(most, std::accumulate(one.values.data() + run.first, one.values.data() + run.end, 0.0) / one.total);
  }
  return most;
}

std::vector<SpotRun> Spots::binaries() const {
  return runs_by(*this, [&](CodePlace place) { return profiles->vocabulary().code_value(Key::Kind::dso, place); });
}

std::vector<SpotRun> Spots::functions() const {
  return runs_by(*this, [&](CodePlace place) { return value_at(*this, Key::Kind::function, place); });
}

std::vector<SpotRun> Spots::lines() const {
  return runs_by(*this, [&](CodePlace place) {
    // Without lines, the addresses themselves are the best names; but not a million of them.
    constexpr std::size_t most_named = 4096;
    if (binary_at(*this, place).debug_info() != nullptr || size() > most_named)
      return value_at(*this, Key::Kind::line, place);
    return profiles->vocabulary().intern(Key::Kind::line, {{hex(place.address()), binary_at(*this, place).name()}});
  });
}

Spots Spots::binned(std::uint64_t bin_bytes) const {
  Spots result = without_spots(*this);
  result.bytes = bin_bytes;
  result.noun = bin_bytes > 1 ? "bin" : noun;
  double hottest = 0;
  for (std::size_t spot = 0; spot < places.size(); ++spot) {
    if (spot == 0 || (places[spot - 1].word ^ places[spot].word) >= bin_bytes ||
        function_at(*this, places[spot - 1]) != function_at(*this, places[spot])) {
      result.places.emplace_back();
      hottest = -1;
    }
    if (const double own = heat({spot, spot + 1}); own > hottest)
      std::tie(hottest, result.places.back()) = std::tie(own, places[spot]);
    add_values(result, result.size() - 1, *this, spot);
  }
  return result;
}

Spots Spots::merged(const std::vector<SpotRun>& runs, std::string new_noun) const {
  Spots result = without_spots(*this);
  result.noun = std::move(new_noun);
  std::unordered_map<std::string_view, std::size_t> numbers;
  for (const SpotRun& run : runs) {
    const auto [entry, added] = numbers.try_emplace(run.name, result.size());
    if (added) result.names.push_back(run.name);
    for (std::size_t spot = run.first; spot < run.end; ++spot) add_values(result, entry->second, *this, spot);
  }
  return result;
}

std::vector<const SpotSeries*> Spots::opposed_series() const {
  std::vector<const SpotSeries*> chosen;
  for (const SpotSeries& one : series) {
    if (!one.derived) chosen.push_back(&one);
  }
  if (chosen.size() == 1 && series.size() > 1) chosen.push_back(&series.back());
  return chosen;
}

Spots read_spots(Profiles& profiles, const std::string& key, const SampleChoice& choice) {
  const Key asked = Key::parse(key);
  ReportOptions options{{asked.is_code_address() ? "pc" : key}, 0, "key", choice, false};
  const auto tells_sources = [](const ProfileEvent& event) {
    return event.weighted() && event.has(PERF_SAMPLE_DATA_SRC);
  };
  const bool by_source =
      asked.kind != Key::Kind::source && std::any_of(profiles.events().begin(), profiles.events().end(),
                                                     [&](const auto& e) { return tells_sources(*e.recorded); });
  if (by_source) options.by.emplace_back("source");
  const Reduction reduction(profiles, options);
  if (reduction.rows().empty()) bad_input("there are no samples to draw");

  std::vector<const ReducedEvent*> events;
  for (const ReducedEvent& event : reduction.events()) {
    if (event.totals.samples != 0) events.push_back(&event);
  }
  const auto time =
      std::find_if(events.begin(), events.end(), [](const ReducedEvent* event) { return measures_time(*event); });
  if (choice.events.empty() && time != events.end()) std::rotate(events.begin(), time, time + 1);
  const auto loads = std::find_if(events.begin(), events.end(), [&](const ReducedEvent* event) {
    return by_source && event->has_latency() && tells_sources(*event->recorded);
  });

  Spots spots{&profiles, std::string(asked.is_code_address() ? "instruction" : asked.name()), 1};
  for (const ReducedEvent* event : events) spots.series.push_back(series_of(*event));
  for (int cache = 1; cache <= 3 && loads != events.end(); ++cache) {
    const std::string name = fmt::format("L{} misses", cache);
    spots.series.push_back({name, name, "samples", true});
  }
  std::optional<std::uint64_t> last;
  const std::span<const Reduction::RowId> rows = reduction.rows();
  for (const Reduction::RowId& row : rows) {
    constexpr std::size_t batch = 256;
    if (const std::size_t done = &row - rows.data(); done % batch == 0)
      reduction.prefetch(rows.subspan(done, std::min(batch, rows.size() - done)));
    if (std::exchange(last, reduction.value(row, 0)) != last) {
      if (asked.is_code_address()) {
        spots.places.push_back({reduction.value(row, 0)});
      } else {
        spots.names.push_back(reduction.label(row, 0).full_text());
      }
      for (SpotSeries& series : spots.series) series.values.push_back(0);
    }
    for (std::size_t i = 0; i < events.size(); ++i)
      spots.series[i].values.back() += events[i]->measure(reduction.totals(row, *events[i]));
    for (int cache = 0; loads != events.end() && cache < caches_missed(MemoryLevel(reduction.value(row, 1))); ++cache) {
      const auto samples = static_cast<double>(reduction.totals(row, **loads).samples);
      spots.series[events.size() + cache].values.back() += samples;
      spots.series[events.size() + cache].total += samples;
    }
  }
  std::erase_if(spots.series, [](const SpotSeries& series) { return series.total == 0; });
  if (asked.is_code_address()) std::ignore = spots.functions();  // So that each spot's name knows its namesakes.
  if (asked.kind == Key::Kind::bin) return spots.binned(asked.bytes);
  return spots;
}

std::string file_names(const Profiles& profiles) {
  std::vector<std::string> names;
  for (const Profile& profile : profiles.files())
    names.push_back(profile.file().name().substr(profile.file().name().rfind('/') + 1));
  return join(names, ", ");
}

}  // namespace pmukit
