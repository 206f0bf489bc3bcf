#include "pmukit/tools/measure/stat.hpp"

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/count_tables.hpp"

namespace pmukit {
namespace {

/// Hardware accepts any code, and only Intel's lists can tell that it means nothing here.
void note_doubtful_codes(Host& host, Selection& selection) {
  for (const std::size_t counter : selection.counters()) {
    const Event& event = selection.events[counter].event;
    const Core* core = selection.events[counter].core;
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
  Stat(Engine& engine, const StatRequest& request, ChosenEvents chosen)
      : engine_(engine),
        request_(request),
        selection_(std::move(chosen.selection)),
        metrics_(std::move(chosen.metrics)),
        tracks_(engine.plan(selection_)) {}

  Result run() && {
    for (int repeat = 0; repeat < request_.repeat && interruption().signal == 0; ++repeat) {
      const std::vector<Reading> counted = count_all_passes();
      // A repeat that a signal cut short would pull the mean down.
      if (repeat > 0 && interruption().signal != 0) break;
      counts_.add(selection_, counted);
      ++repeats_;
      if (engine_.host().bus().dry_run()) break;
    }
    return result();
  }

 private:
  std::vector<Reading> count_all_passes() {
    CountOptions options{.interval = request_.interval};
    options.on_interval = [&](const Measurement& interval, Nanoseconds time) { report_interval(interval, time); };
    std::size_t runs = 1;
    for (const Track& track : tracks_) runs = request_.method == Method::rerun ? std::max(runs, track.size()) : 1;
    std::vector<Reading> counted;
    for (std::size_t run = 0; run < runs && (run == 0 || interruption().signal == 0); ++run) {
      if (request_.method == Method::rerun) options.only_pass = run;
      const auto subject = engine_.launch();
      if (runs_ == 0) engine_.admit(tracks_);
      const Measurement one = request_.steps.count(engine_, selection_, tracks_, *subject, options);
      counted.insert(counted.end(), one.readings.begin(), one.readings.end());
      ++runs_;
      elapsed_ += one.elapsed;
      if (one.outcome.status != 0) status_ = one.outcome.status;
      if (one.outcome.cpu_time) own_time_ = own_time_.value_or(0) + *one.outcome.cpu_time;
      if (one.busy) busy_time_ = busy_time_.value_or(0) + *one.busy;
    }
    return counted;
  }

  void report_interval(const Measurement& interval, Nanoseconds time) {
    Result part{.heading = {engine_.heading()}, .simulated = engine_.host().machine().simulated()};
    add_interval_tables(part, selection_, metrics_, interval.readings, interval.elapsed, time);
    if (request_.on_interval) request_.on_interval(part);
  }

  /// Counters on CPUs see all that runs there, so say how much of it was not the subject.
  void add_times(Result& result) const {
    const auto mean = [&](Nanoseconds sum) { return in_seconds(sum) / std::max(runs_, 1); };
    result.facts = {{"seconds", mean(elapsed_)}, {"repeats", repeats_}, {"exit_status", status_}};
    std::string line =
        fmt::format("{:.6f} s{}", mean(elapsed_), runs_ > 1 ? fmt::format(", mean of {} runs", runs_) : "");
    const auto cpus = std::ssize(engine_.placement().counted);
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
    add_count_tables(result, selection_, metrics_, counts_, elapsed_ / std::max(runs_, 1));
    for (const Reading& total : counts_.totals.mean()) {
      if (total.status != Status::not_counted) continue;
      result.notes.push_back(fmt::format(
          "{} never had a counter: the run was too short for its turn (try --method rerun), or others hold them",
          selection_.events[total.event].event.name));
    }
    if (result.invalid && request_.interval)
      result.notes.emplace_back("the intervals of an event with no total are not to be trusted either");
    return result;
  }

  Engine& engine_;
  const StatRequest& request_;
  Selection selection_;
  MetricSet metrics_;
  std::vector<Track> tracks_;
  Counts counts_;
  int repeats_ = 0;
  int runs_ = 0;
  int status_ = 0;
  Nanoseconds elapsed_ = 0;
  std::optional<Nanoseconds> own_time_, busy_time_;
};

}  // namespace

Method parse_method(std::string_view text) { return Method(parse_choice(text, "--method", {"slice", "rerun"})); }

ChosenEvents choose_events(Host& host, const StatRequest& request, const Placement& placement) {
  std::vector<std::string> texts = split_all_events(request.events);
  if (request.events.empty() && request.groups.names.empty()) texts = {"cycles", "instructions"};
  ChosenEvents chosen{select_events(host, texts, placement)};
  chosen.metrics = select_metrics(host, request.groups, placement, chosen.selection);
  note_doubtful_codes(host, chosen.selection);
  return chosen;
}

Result stat(Host& host, const StatRequest& request) {
  if (request.repeat < 1 || request.repeat > max_repeats) bad_input("--repeat must be from 1 to {}", max_repeats);
  if (request.interval && (request.repeat > 1 || request.method == Method::rerun)) {
    bad_input("-I follows one run, so it cannot go with --repeat or --method rerun");
  }
  Placement placement = place(host, request.where);
  ChosenEvents chosen = choose_events(host, request, placement);
  request.steps.narrow(chosen, placement);
  return measure(host, request.where, placement, chosen.selection,
                 [&](Engine& engine) { return Stat(engine, request, chosen).run(); });
}

}  // namespace pmukit
