#include "pmukit/tools/measure/stat.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/count_tables.hpp"
#include "pmukit/tools/measure/descent.hpp"
#include "pmukit/tools/measure/engine/per_copy.hpp"
#include "pmukit/tools/measure/engine/sound_runs.hpp"
#include "pmukit/tools/measure/engine/work_clock.hpp"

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

/// The sums over the runs that a result rests on.
struct RunSums {
  Counts counts;
  int repeats = 0;
  int runs = 0;
  Nanoseconds elapsed = 0, counted = 0;
  std::optional<Nanoseconds> own_time, busy_time;

  void add(const Selection& selection, std::span<const Measurement> passes) {
    std::vector<Reading> readings;
    for (const Measurement& one : passes) {
      readings.insert(readings.end(), one.readings.begin(), one.readings.end());
      ++runs;
      elapsed += one.elapsed;
      counted += time_counted(one.readings, one.elapsed);
      if (one.outcome.cpu_time) own_time = own_time.value_or(0) + *one.outcome.cpu_time;
      if (one.busy) busy_time = busy_time.value_or(0) + *one.busy;
    }
    counts.add(selection, readings);
    ++repeats;
  }
};

/// Makes a run of many laps one of a single lap.
void divide_by_laps(Measurement& run, Nanoseconds laps) {
  for (Reading& reading : run.readings) {
    reading.value = reading.status == Status::estimated ? std::round(reading.value / laps) : reading.value / laps;
    reading.counted /= laps;
    for (double& replicate : reading.replicates) replicate /= static_cast<double>(laps);
  }
  run.elapsed /= laps;
  for (auto* time : {&run.outcome.cpu_time, &run.busy}) {
    if (*time) **time /= laps;
  }
}

/// A workload times itself, so it has something to say on a machine with no counters too.
std::vector<std::string> usual_events(Host& host, const SubjectSpec& subject) {
  const auto has_pmu = [&](const Core& core) {
    return (core.has_pmu && core.pmu.direct) || find_perf_pmu(host.machine(), core.pmu.perf_name);
  };
  if (!subject.workload.empty() && !has_pmu(host.cores().front())) return {"task-clock"};
  return {"cycles", "instructions"};
}

class Stat {
 public:
  Stat(Engine& engine, const StatRequest& request, ChosenEvents chosen)
      : engine_(engine),
        request_(request),
        subject_(request.where.subject),
        selection_(std::move(chosen.selection)),
        metrics_(std::move(chosen.metrics)),
        tracks_(request.method == Method::slice && !subject_.assembly ? plan_with_work_clocks(engine, selection_)
                                                                      : engine.plan(selection_)) {
    for (const Track& track : tracks_) passes_ = std::max(passes_, track.size());
    if (subject_.assembly) per_copy_.emplace(engine, subject_);
  }

  Result run() && {
    for (int repeat = 0; repeat < request_.repeat && (repeat == 0 || interruption().signal == 0); ++repeat) {
      add_repeat();
      if (engine_.host().bus().dry_run()) break;
    }
    return result();
  }

 private:
  void add_repeat() {
    const bool reruns = request_.method == Method::rerun || per_copy_;
    const std::size_t runs_needed = reruns ? passes_ : 1;
    std::vector<Measurement> runs;
    std::vector<Outcome> outcomes;
    while (runs.size() < runs_needed && (runs.empty() || interruption().signal == 0)) {
      runs.push_back(reruns ? count_once(runs.size()) : count_in_turns());
      outcomes.push_back(runs.back().outcome);
      if (outcomes.back().status != 0) status_ = outcomes.back().status;
    }
    for (Measurement& run : runs) {
      if (!run.outcome.flaw.empty() || !SoundRuns::is_broken(run.outcome, outcomes, runs_needed)) continue;
      engine_.note(fmt::format("the run for one pass ended with status {}, so its counts are not those of a whole run",
                               run.outcome.status));
      mark_subject_lost(run.readings);
    }
    const SoundRuns::Verdict verdict = sound_runs_.judge(outcomes, runs_needed);
    if (verdict == SoundRuns::Verdict::keep_only_this) sums_ = {};
    if (verdict != SoundRuns::Verdict::leave_out) sums_.add(selection_, runs);
  }

  /// A built-in workload that is over too soon does its work several times, and the counts are for one.
  Measurement count_in_turns() {
    constexpr Nanoseconds time_per_pass = 40 * millisecond;
    constexpr std::uint64_t most_laps = 1 << 20;
    const bool can_repeat = !subject_.workload.empty() && !subject_.duration && !request_.interval && passes_ > 1 &&
                            !engine_.host().bus().dry_run();
    for (;;) {
      Measurement run = count_once(std::nullopt);
      const bool lacks_turns = std::any_of(run.readings.begin(), run.readings.end(), [](const Reading& reading) {
        return reading.status == Status::too_short || reading.status == Status::not_counted;
      });
      const auto wanted = static_cast<Nanoseconds>(passes_) * time_per_pass;
      if (!can_repeat || !lacks_turns || run.outcome.status != 0 || run.elapsed > 16 * wanted ||
          subject_.laps >= most_laps) {
        divide_by_laps(run, static_cast<Nanoseconds>(subject_.laps));
        return run;
      }
      subject_.laps *= std::max<Nanoseconds>(wanted / std::max(run.elapsed, millisecond / 10), 4);
    }
  }

  Measurement count_once(std::optional<std::size_t> only_pass) {
    CountOptions options{.only_pass = only_pass, .interval = request_.interval};
    options.on_interval = [&](const Measurement& interval, Nanoseconds time) { report_interval(interval, time); };
    if (request_.on_counting)
      options.on_counting = [&](const auto& so_far) {
        request_.on_counting([this, so_far] { return result_of(so_far()); });
      };
    options.seed = engine_.host().options().seed + launches_;
    const auto subject = per_copy_ ? nullptr : launch(engine_.host(), subject_, engine_.placement().pinned);
    if (launches_++ == 0) engine_.admit(tracks_);
    if (per_copy_) return per_copy_->count(selection_, tracks_, only_pass.value_or(0));
    // Where runs or intervals must all have the same events, the whole tree is counted.
    const bool descends = metrics_.descends && passes_ > 1 && !only_pass && !request_.interval && request_.repeat == 1;
    if (!descends) return request_.steps.count(engine_, selection_, tracks_, *subject, options);
    Descent descent(selection_, metrics_);
    options.on_round = [&](const Measurement& stage) { return descent.steer(stage); };
    Measurement run = request_.steps.count(engine_, selection_, tracks_, *subject, options);
    descent.complete(run);
    for (const Selected& one : selection_.events) {
      if (one.left_out) engine_.forget_errata_of(one.event.name);
    }
    return run;
  }

  [[nodiscard]] Result result_of(const Measurement& part) const {
    Counts counts;
    counts.add(selection_, part.readings);
    Result result{.facts = {{"seconds", in_seconds(part.elapsed)}},
                  .heading = {engine_.heading()},
                  .simulated = engine_.host().machine().simulated()};
    add_count_tables(result, selection_, metrics_, counts, part.elapsed);
    return result;
  }

  void report_interval(const Measurement& interval, Nanoseconds time) {
    Result part{.heading = {engine_.heading()}, .simulated = engine_.host().machine().simulated()};
    add_interval_tables(part, selection_, metrics_, interval.readings, interval.elapsed, time);
    if (request_.on_interval) request_.on_interval(part);
  }

  /// Counters on CPUs see all that runs there, so say how much of it was not the subject.
  void add_times(Result& result) const {
    const auto mean = [&](Nanoseconds sum) { return in_seconds(sum) / std::max(sums_.runs, 1); };
    result.facts = {{"seconds", mean(sums_.elapsed)}, {"repeats", sums_.repeats}, {"exit_status", status_}};
    std::string line = fmt::format("{:.6f} s{}", mean(sums_.elapsed),
                                   sums_.runs > 1 ? fmt::format(", mean of {} runs", sums_.runs) : "");
    const auto totals = sums_.counts.totals.mean();
    const bool whole = std::none_of(totals.begin(), totals.end(),
                                    [](const Reading& one) { return one.status == Status::subject_lost; });
    const auto cpus = std::ssize(engine_.placement().counted);
    if (sums_.own_time && whole && cpus > 0 && sums_.elapsed > 0) {
      const auto share = [&](Nanoseconds time) {
        return std::clamp(in_seconds(time) / in_seconds(cpus * sums_.elapsed), 0.0, 1.0);
      };
      const double others = share(sums_.busy_time.value_or(0) - *sums_.own_time);
      result.facts.emplace_back("cpu_time",
                                Value::Map{{"command_seconds", mean(*sums_.own_time)},
                                           {"not_command_share", 1 - share(*sums_.own_time)},
                                           {"other_work_share", sums_.busy_time ? Value(others) : Value()}});
      line += fmt::format("; {:.1f}% of the CPU time was not the command's", 100 * (1 - share(*sums_.own_time)));
      if (sums_.busy_time) line += fmt::format(" ({:.1f}% other work, the rest idle)", 100 * others);
    }
    result.heading.push_back(line);
  }

  [[nodiscard]] Result result() const {
    Result result{.command_status = status_};
    add_times(result);
    const Nanoseconds time = sums_.counted / std::max(sums_.runs, 1);
    if (per_copy_) per_copy_->describe(result, time);
    add_count_tables(result, selection_, metrics_, sums_.counts, time, per_copy_ ? per_copy_->copies() : 1);
    std::vector<std::string> too_short;
    for (const Reading& total : sums_.counts.totals.mean()) {
      const std::string& name = selection_.events[total.event].event.name;
      if (total.status == Status::too_short) too_short.push_back(name);
      if (total.status != Status::not_counted) continue;
      result.notes.push_back(fmt::format(
          "{} never had a counter: the run was too short for its turn (try --method rerun), or others hold them",
          name));
    }
    if (!too_short.empty()) {
      result.notes.push_back(fmt::format(
          "the turns of {}{} saw too little of the work for an estimate.\nRun for longer, count fewer events, or use "
          "--method rerun.",
          too_short[0], too_short.size() > 1 ? fmt::format(" and {} more", too_short.size() - 1) : ""));
    }
    if (subject_.laps > 1) {
      result.notes.push_back(fmt::format(
          "the workload ran {} times, so that all events had their turns; counts are for one", subject_.laps));
    }
    if (const auto left_out = sound_runs_.note()) result.notes.push_back(*left_out);
    return result;
  }

  Engine& engine_;
  const StatRequest& request_;
  SubjectSpec subject_;
  Selection selection_;
  MetricSet metrics_;
  std::vector<Track> tracks_;
  std::size_t passes_ = 1;
  std::optional<PerCopyCounter> per_copy_;
  SoundRuns sound_runs_;
  RunSums sums_;
  std::uint64_t launches_ = 0;
  int status_ = 0;
};

}  // namespace

Method parse_method(std::string_view text) { return Method(parse_choice(text, "--method", {"slice", "rerun"})); }

ChosenEvents choose_events(Host& host, const StatRequest& request, const Placement& placement) {
  std::vector<std::string> texts = split_all_events(request.events);
  if (request.events.empty() && request.groups.empty()) texts = usual_events(host, request.where.subject);
  ChosenEvents chosen{select_events(host, texts, placement)};
  chosen.metrics = select_metrics(host, request.groups, placement, chosen.selection);
  chosen.metrics.record_arguments = record_arguments(request.where);
  note_doubtful_codes(host, chosen.selection);
  return chosen;
}

Result stat(Host& host, const StatRequest& request) {
  if (request.repeat < 1 || request.repeat > max_repeats) bad_input("--repeat must be from 1 to {}", max_repeats);
  if (request.interval && (request.repeat > 1 || request.method == Method::rerun)) {
    bad_input("-I follows one run, so it cannot go with --repeat or --method rerun");
  }
  if (request.interval && request.where.subject.assembly)
    bad_input("--asm is counted per copy, so it cannot go with -I");
  Placement placement = place(host, request.where);
  ChosenEvents chosen = choose_events(host, request, placement);
  request.steps.narrow(chosen, placement);
  return measure(host, request.where, placement, chosen.selection,
                 [&](Engine& engine) { return Stat(engine, request, chosen).run(); });
}

}  // namespace pmukit
