#include "pmukit/tools/measure/stat.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/self_check.hpp"
#include "pmukit/tools/results/moments.hpp"

namespace pmukit {
namespace {

/// The mean and spread of readings over repeats.
class Repeats {
 public:
  void add(std::span<const Reading> run) {
    if (moments_.empty()) mean_.assign(run.begin(), run.end());
    moments_.resize(mean_.size());
    for (std::size_t i = 0; i < mean_.size(); ++i) {
      moments_[i].add(run[i].value);
      mean_[i].value = moments_[i].mean;
      mean_[i].status = worse(mean_[i].status, run[i].status);
    }
  }

  [[nodiscard]] const std::vector<Reading>& mean() const { return mean_; }
  [[nodiscard]] Value deviation(std::size_t i) const {
    return has_value(mean_[i].status) ? moments_[i].deviation() : Value();
  }

 private:
  std::vector<Reading> mean_;
  std::vector<Moments> moments_;
};

Table readings_table(std::string key, const Selection& selection, const Repeats& repeats) {
  Table table{std::move(key),
              {{"event"},
               {"scope"},
               {"value", Show::count},
               {"status", Show::sparse},
               {"unit", Show::sparse},
               {"time_share", Show::sparse},
               {"stddev", Show::sparse}}};
  for (const Reading& reading : repeats.mean()) {
    const Event& event = selection.rows[reading.event].event;
    table.rows.push_back({event.name, to_string(reading.scope), value_of(reading), to_string(reading.status),
                          event.value_unit, reading.status == Status::estimated ? Value(reading.time_share) : Value(),
                          repeats.deviation(table.rows.size())});
  }
  return table;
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
    table.columns.push_back({selection.rows[own[0].event].event.name, Show::count});
    for (std::size_t i = 0; i < own.size(); ++i) {
      table.rows[i].push_back(has_value(own[i].status) ? value_of(own[i]) : to_string(own[i].status));
    }
  }
  return tables;
}

/// One note for each erratum, however many events have it.
void add_errata_notes(const Selection& selection, std::vector<std::string>& notes) {
  std::map<std::string, std::vector<std::string>> events_of;
  for (const Selection::Counted& one : selection.counted) {
    for (const std::string_view erratum : split(one.event.errata, '.')) {
      if (!erratum.empty()) events_of[std::string(erratum)].push_back(one.event.name);
    }
  }
  for (const auto& [erratum, names] : events_of)
    notes.push_back(fmt::format("Intel lists errata for {}: {}", join(names, ", "), erratum));
}

/// Hardware accepts any code, and only Intel's lists can tell that it means nothing here.
void note_doubtful_codes(Host& host, Selection& selection) {
  for (const auto& [event, core] : selection.counted) {
    if (!event.caution.empty()) selection.notes.push_back(fmt::format("{}: {}", event.name, event.caution));
    if (event.source != "raw" || event.counters == 0) continue;
    const Catalogue& catalogue = (core != nullptr ? *core : host.cores().front()).catalogue;
    if (catalogue.has_intel_list() && catalogue.relatives(event).empty()) {
      selection.notes.push_back(event.name + " is undocumented on this CPU: it may count nothing, or anything");
    }
  }
}

class Stat {
 public:
  Stat(Attempt& attempt, const StatRequest& request, Selection selection, const MetricSet& metrics)
      : attempt_(attempt),
        request_(request),
        metrics_(metrics),
        selection_(std::move(selection)),
        tracks_(request.steps.plan(attempt, selection_)) {}

  Result run() && {
    for (int repeat = 0; repeat < request_.repeat && interruption().signal == 0; ++repeat) {
      std::vector<Reading> counted = count_all_passes();
      doubt_silent_load_latency(counted);
      // A repeat that a signal cut short would pull the mean down.
      if (repeat > 0 && interruption().signal != 0) break;
      const std::vector<Reading> readings = row_readings(selection_, counted);
      readings_.add(readings);
      sockets_.add(socket_sums(readings));
      totals_.add(totals_of(readings));
      ++repeats_;
      if (attempt_.host().bus().dry_run()) break;
    }
    return result();
  }

 private:
  std::vector<Reading> count_all_passes() {
    CountOptions options{.interval = request_.interval};
    options.on_interval = [&](const Counts& counts, Nanoseconds time) { report_interval(counts, time); };
    std::size_t runs = 1;
    for (const Track& track : tracks_) runs = request_.method == Method::rerun ? std::max(runs, track.size()) : 1;
    std::vector<Reading> counted;
    for (std::size_t run = 0; run < runs && (run == 0 || interruption().signal == 0); ++run) {
      if (request_.method == Method::rerun) options.only_pass = run;
      const auto subject = attempt_.launch();
      if (runs_ == 0) attempt_.admit(tracks_);
      const Counts counts = request_.steps.count(attempt_, tracks_, *subject, options);
      counted.insert(counted.end(), counts.readings.begin(), counts.readings.end());
      ++runs_;
      elapsed_ += counts.elapsed;
      if (counts.outcome.status != 0) status_ = counts.outcome.status;
      if (counts.outcome.cpu_time) own_time_ = own_time_.value_or(0) + *counts.outcome.cpu_time;
      if (counts.busy) busy_time_ = busy_time_.value_or(0) + *counts.busy;
    }
    return counted;
  }

  /// Zero slow loads is a result only if the event counts at all.
  void doubt_silent_load_latency(std::vector<Reading>& counted) {
    for (const Reading& total : totals_of(counted)) {
      const auto& [event, core] = selection_.counted[total.event];
      const bool silent = has_value(total.status) && total.value == 0;
      if (!silent || core == nullptr || !is_load_latency(core->pmu, event.encoding) || attempt_.host().bus().dry_run())
        continue;
      if (!checks_.contains(core)) checks_[core] = check_load_latency(attempt_, *core);
      if (checks_[core].status == Status::ok) continue;
      attempt_.note(checks_[core].finding);
      for (Reading& reading : counted) {
        if (reading.event == total.event) reading.status = checks_[core].status;
      }
    }
  }

  void report_interval(const Counts& counts, Nanoseconds time) {
    const std::vector<Reading> readings = row_readings(selection_, counts.readings);
    Table all{"intervals", {{"time"}, {"event"}, {"scope"}, {"value"}, {"status"}, {"unit"}}};
    all.in_terminal = false;
    Table brief{.columns = {{"time"}, {"event"}, {"value", Show::count}, {"status", Show::sparse}}, .in_csv = false};
    for (const auto& some : {readings, totals_of(readings)}) {
      for (const Reading& reading : some) {
        const Event& event = selection_.rows[reading.event].event;
        const Value value = value_of(reading);
        all.rows.push_back({in_seconds(time), event.name, to_string(reading.scope), value, to_string(reading.status),
                            event.value_unit});
        if (reading.scope.is_total())
          brief.rows.push_back({fmt::format("{:.3f}", in_seconds(time)), event.name, value, to_string(reading.status)});
      }
    }
    Result part{
        .heading = {attempt_.heading()}, .tables = {all, brief}, .simulated = attempt_.host().machine().simulated()};
    add_interval_metric_tables(part, metrics_.values(readings, in_seconds(counts.elapsed)), in_seconds(time));
    if (request_.on_interval) request_.on_interval(part);
  }

  /// Counters on CPUs see all that runs there, so say how much of it was not the subject.
  void add_times(Result& result) const {
    const auto mean = [&](Nanoseconds sum) { return in_seconds(sum) / std::max(runs_, 1); };
    result.facts = {{"seconds", mean(elapsed_)}, {"repeats", repeats_}, {"exit_status", status_}};
    std::string line =
        fmt::format("{:.6f} s{}", mean(elapsed_), runs_ > 1 ? fmt::format(", mean of {} runs", runs_) : "");
    const auto cpus = std::ssize(attempt_.placement().counted);
    if (own_time_ && cpus > 0 && elapsed_ > 0) {
      const auto share = [&](Nanoseconds time) {
        return std::clamp(in_seconds(time) / in_seconds(cpus * elapsed_), 0.0, 1.0);
      };
      const double others = share(busy_time_.value_or(0) - *own_time_);
      result.facts.emplace_back("cpu_time", Value::Map{{"command_seconds", mean(*own_time_)},
                                                       {"not_command_share", 1 - share(*own_time_)},
                                                       {"other_work_share", busy_time_ ? Value(others) : Value()}});
      line += fmt::format("; {:.1f}% of the CPU time was not the command's", 100 * (1 - share(*own_time_)));
      if (busy_time_) line += fmt::format(" ({:.1f}% other work, the rest idle)", 100 * others);
    }
    result.heading.push_back(line);
  }

  [[nodiscard]] Result result() const {
    Result result{.command_status = status_};
    add_times(result);
    result.tables = tables_by_scope(selection_, readings_.mean());
    result.tables.push_back(readings_table("readings", selection_, readings_));
    result.tables.back().in_terminal = false;
    result.tables.push_back(readings_table("sockets", selection_, sockets_));
    result.tables.push_back(readings_table("totals", selection_, totals_));
    add_metric_tables(result, metrics_, metrics_.values(readings_.mean(), in_seconds(elapsed_) / std::max(runs_, 1)));
    result.tables.push_back(encodings_table(selection_));
    for (const Reading& total : totals_.mean()) {
      const Event& event = selection_.rows[total.event].event;
      result.invalid = result.invalid || is_invalid(total.status);
      if (total.status == Status::not_counted) {
        result.notes.push_back(fmt::format(
            "{} never had a counter: the run was too short for its turn (try --method rerun), or others hold them",
            event.name));
      }
    }
    add_errata_notes(selection_, result.notes);
    if (result.invalid && request_.interval)
      result.notes.emplace_back("the intervals of an event with no total are not to be trusted either");
    return result;
  }

  Attempt& attempt_;
  const StatRequest& request_;
  const MetricSet& metrics_;
  Selection selection_;
  std::vector<Track> tracks_;
  Repeats readings_, sockets_, totals_;
  std::map<const Core*, SelfCheck> checks_;
  int repeats_ = 0;
  int runs_ = 0;
  int status_ = 0;
  Nanoseconds elapsed_ = 0;
  std::optional<Nanoseconds> own_time_, busy_time_;
};

}  // namespace

Method parse_method(std::string_view text) { return Method(parse_choice(text, "--method", {"slice", "rerun"})); }

Table encodings_table(const Selection& selection) {
  Table table{"events", {{"name"}, {"unit"}, {"config"}, {"extra"}, {"user"}, {"kernel"}, {"source"}, {"errata"}}};
  table.in_terminal = table.in_csv = false;
  for (const Selection::Row& row : selection.rows) {
    for (const std::size_t term : row.counted) {
      const Event& event = selection.counted[term].event;

      table.rows.push_back({row.event.name, event.unit, hex(event.encoding.config), extras_of(event), event.user,
                            event.kernel, event.source, event.errata});
    }
  }
  return table;
}

Result stat(Host& host, const StatRequest& request) {
  if (request.repeat < 1 || request.repeat > max_repeats) bad_input("--repeat must be from 1 to {}", max_repeats);
  if (request.interval && (request.repeat > 1 || request.method == Method::rerun)) {
    bad_input("-I follows one run, so it cannot go with --repeat or --method rerun");
  }
  std::vector<std::string> texts = split_all_events(request.events);
  if (request.events.empty() && request.groups.names.empty()) texts = {"cycles", "instructions"};
  Placement placement = place(host, request.where);
  Selection selection = select_events(host, texts, placement);
  const MetricSet metrics = select_metrics(host, request.groups, placement, selection);
  note_doubtful_codes(host, selection);
  request.steps.narrow(selection, placement);
  if (!selection.has_core_events()) placement.spare_cores(request.where);
  return measure(host, request.where, placement, selection,
                 [&](Attempt& attempt) { return Stat(attempt, request, selection, metrics).run(); });
}

}  // namespace pmukit
