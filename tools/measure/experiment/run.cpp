#include "pmukit/tools/measure/experiment/run.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/conditions/hold.hpp"
#include "pmukit/tools/measure/experiment/joined_runs.hpp"
#include "pmukit/tools/measure/experiment/run_log.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

Experiment load_experiment(const ExperimentRequest& request) {
  Experiment experiment = parse_experiment(read_file(request.path), request.path);
  if (!request.host.machine.empty()) experiment.machine = {request.host.machine};
  if (experiment.machine.text.empty()) experiment.machine = {"host"};
  experiment.seed = request.seed.value_or(experiment.seed);
  if (!request.output.empty()) experiment.output = request.output;
  if (experiment.output.empty())
    experiment.output = std::filesystem::path(request.path).filename().replace_extension(".csv");
  return experiment;
}

std::string utc_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(now.tv_sec), now.tv_nsec / millisecond);
}

/// A run's totals and metrics, or with `per_scope` its readings and all its metrics.
std::vector<Figure> kept_figures(const Result& result, bool per_scope) {
  std::vector<Figure> kept;
  for (const Figure& figure : result.figures) {
    const bool is_sum = figure.scope.is_total();
    if (per_scope ? !is_sum || figure.is_metric || figure.threshold : is_sum) kept.push_back(figure);
  }
  // Something other than a reading can void a run, such as an isolation that did not last.
  if (result.invalid &&
      std::all_of(kept.begin(), kept.end(), [](const Figure& one) { return one.value.has_value(); })) {
    for (Figure& one : kept)
      one = {one.name, one.scope, {}, one.unit, std::string(to_string(Status::disturbed)), one.threshold};
  }
  return kept;
}

/// The columns from "event" to "status".
std::vector<Value> figure_cells(const Figure& figure) {
  return {figure.name,      to_string(figure.scope),
          figure.threshold, figure.value,
          figure.share,     figure.low,
          figure.high,      figure.unit,
          figure.status};
}

/// Runs a workload for its own timing, and so needs no counter.
Result time_workload(Host& host, const MeasureOptions& where) {
  return measure(host, where, place(host, where), {}, [](Engine& engine) {
    const auto subject = engine.launch();
    engine.admit({});
    engine.circumstances().show_timing();
    Instrument nothing;
    const Measurement run = engine.run({}, *subject, nothing);
    return Result{.facts = {{"seconds", in_seconds(run.elapsed)}}, .command_status = run.outcome.status};
  });
}

class Runner {
 public:
  explicit Runner(const ExperimentRequest& request)
      : request_(request), experiment_(load_experiment(request)), fingerprint_(experiment_.fingerprint()) {}

  Result run() {
    const InterruptGuard interrupts;
    check_cells();
    if (interruption().signal != 0) return {.command_status = 128 + interruption().signal};
    RunLog log(experiment_, experiment_.output, rank_.size);
    if (!request_.host.dry_run) log.open();
    std::vector<PlannedRun> left = plan_runs(experiment_, rank_.rank, rank_.size);
    const std::size_t total = left.size();
    std::erase_if(left, [&](const PlannedRun& run) { return log.done().contains(run.number); });
    if (request_.host.dry_run) return listing(left, total);
    if (left.size() < total) note(fmt::format("{} of {} runs were already done", total - left.size(), total));

    std::size_t done = total - left.size();
    for (const PlannedRun& run : left) {
      if (request_.on_progress) request_.on_progress(done, total);
      if (!record(run, log)) {
        note(fmt::format("interrupted after {} of {} runs, which are in {}; the same command resumes", done, total,
                         log.path()));
        return {.notes = notes_, .command_status = 128 + interruption().signal};
      }
      ++done;
    }
    if (request_.on_progress) request_.on_progress(done, total);
    JoinedRuns runs;
    runs.add(read_file(log.path(), max_results_bytes), log.path());
    Result result = std::move(runs).finish();
    result.facts.emplace_back("output", log.path());
    if (!experiment_.plot.is_null()) result.facts.emplace_back("plot", experiment_.plot);
    result.notes.insert(result.notes.begin(), notes_.begin(), notes_.end());
    return result;
  }

 private:
  [[nodiscard]] HostOptions host_options(const Cell& cell, std::uint64_t run, bool dry_run) const {
    HostOptions options = request_.host;
    options.machine = experiment_.machine.text;
    options.dry_run = dry_run;
    options.seed = experiment_.seed * max_experiment_runs + run;
    options.catalogue.kernel_by_default = !cell.is_sweep();
    if (dry_run) options.trace = {};
    return options;
  }

  [[nodiscard]] MeasureOptions where(const Cell& cell) const {
    MeasureOptions options{.cpus = cell.cpus.text, .access = experiment_.access, .isolate = cell.isolate.text};
    options.conditions = cell.conditions();
    options.subject.command = cell.command;
    if (cell.init) {
      options.subject.assembly = {.body = cell.subject.text, .init = *cell.init};
    } else if (cell.command.empty()) {
      options.subject.workload = cell.subject.text;
    }
    options.subject.duration = experiment_.duration;
    options.subject.environment = cell.environment;
    options.subject.as_root = request_.as_root;
    options.subject.output_to_stderr = request_.output_to_stderr;
    return options;
  }

  [[nodiscard]] Result measure_cell(Host& host, const Cell& cell) const {
    if (cell.kind == Cell::Kind::timing) return time_workload(host, where(cell));
    if (cell.is_sweep()) {
      SweepRequest request{
          .where = where(cell), .over = cell.over, .method = experiment_.method, .slice = experiment_.slice};
      (cell.over.empty() ? request.thresholds : request.event) = cell.measured.text;
      return sweep(host, request);
    }
    StatRequest request{.where = where(cell), .method = experiment_.method};
    if (cell.kind == Cell::Kind::events) request.events = {cell.measured.text};
    if (cell.kind == Cell::Kind::group) request.groups.names = {cell.measured.text};
    if (cell.kind == Cell::Kind::metrics) request.groups.metrics = {cell.measured.text};
    return stat(host, request);
  }

  /// Each value is tried alone, so that its line can be named; then each kind of cell in a dry run.
  void check_cells() {
    std::optional<Host> host;
    check_at(experiment_.machine.place, [&] { host.emplace(host_options({}, 0, false)); });
    std::set<std::vector<std::string>> checked;
    const auto once = [&](std::vector<std::string> what, const std::string& place, const std::function<void()>& check) {
      if (checked.insert(std::move(what)).second) check_at(place, check);
    };
    for (std::size_t done = 0; const Cell& cell : experiment_.cells) {
      if (interruption().signal != 0) return;
      if (request_.on_check) request_.on_check(done++, experiment_.cells.size());
      MeasureOptions options = where(cell);
      const ConditionOptions all = std::exchange(options.conditions, {});
      const std::string kind = !cell.command.empty()          ? "command"
                               : options.subject.is_process() ? "workload"
                                                              : "duration";
      const std::string& cpus = cell.cpus.text;
      once({kind, cell.command.empty() ? cell.subject.text : cell.command[0]}, cell.subject.place,
           [&] { check_subject(*host, options.subject, {}); });
      once({"cpus", kind, cpus}, cell.cpus.place, [&] { std::ignore = place(*host, {cpus, options.subject}); });
      once({"isolate", kind, cpus, options.isolate}, cell.isolate.place, [&] { std::ignore = place(*host, options); });
      for (const auto& [choice, alone] : {std::pair{&cell.hold, ConditionOptions{.hold = all.hold}},
                                          {&cell.msr, {.msr = all.msr}},
                                          {&cell.load, {.load = all.load}},
                                          {&cell.load_rate, {.load = all.load, .load_rate = all.load_rate}}}) {
        if (choice->place.empty()) continue;
        options.conditions = alone;
        once({choice->place, choice->text, kind, cpus, options.isolate}, choice->place,
             [&] { std::ignore = plan_conditions(rehearsal_host(cell), place(*host, options)); });
      }
      once({cell.measured.place, cell.measured.text, cell.over, kind, cpus, options.isolate, cell.msr.text},
           cell.measured.place, [&] { rehearse(cell); });
    }
  }

  /// A dry run leaves a machine as it was, so all cells share one, and the lists of events that it has read.
  [[nodiscard]] Host& rehearsal_host(const Cell& cell) {
    return rehearsal_hosts_.try_emplace(cell.is_sweep(), host_options(cell, 0, true)).first->second;
  }

  void rehearse(const Cell& cell) {
    // Another rank may hold the counters now, which is no mistake of the file.
    const Descriptor turn = wait_for_turn();
    const Result result = measure_cell(rehearsal_host(cell), cell);
    const auto of_socket = [](const Figure& figure) { return figure.scope.whole_socket().has_value(); };
    const bool of_boxes = Value(result.facts)["counted"].text() == "sockets";
    if (of_boxes || std::any_of(result.figures.begin(), result.figures.end(), of_socket))
      with_boxes_.insert(cell.measured.text);
  }

  /// Ranks of one host take turns at the cells that need CPUs or boxes to themselves.
  [[nodiscard]] Descriptor wait_for_turn() const {
    Descriptor turn;
    if (rank_.on_this_host == 1 || !equal_ignoring_case(trim(experiment_.machine.text), "host")) return turn;
    const std::string name = fmt::format("pmukit-turn-{}-{}", geteuid(), rank_.job);
    while (!(turn = local_socket::listen_on(name)) && interruption().signal == 0) wait_for(-1, 5 * millisecond);
    return turn;
  }

  /// False if a signal has come, which voids the run.
  bool record(const PlannedRun& run, RunLog& log) {
    const Cell& cell = experiment_.cells[run.cell];
    const bool is_process = !cell.command.empty() && cell.cpus.text.empty() &&
                            !parse_isolation(cell.isolate.text).any() && !cell.conditions().any();
    const Descriptor turn = is_process && !with_boxes_.contains(cell.measured.text) ? Descriptor() : wait_for_turn();
    Result result;
    std::string started;
    for (auto runs = 1 + (warm_.insert(run.cell).second ? experiment_.warmup : 0);
         runs > 0 && interruption().signal == 0; --runs) {
      Host host(host_options(cell, run.number, false));
      started = host.machine().simulated() ? "" : utc_now();
      check_at(fmt::format("{}: run {}", cell.measured.place, run.number), [&] { result = measure_cell(host, cell); });
    }
    // A batch system that ends a job may reach the command a moment before it reaches us.
    if (result.command_status > 128 && interruption().signal == 0) wait_for(-1, 200 * millisecond);
    if (interruption().signal != 0) return false;
    log.append(rows_of(run, result, started));
    for (const std::string& text : result.notes) note(text);
    return true;
  }

  /// The columns from "run" to "isolate".
  [[nodiscard]] std::vector<Value> describe(const PlannedRun& run) const {
    const Cell& cell = experiment_.cells[run.cell];
    std::vector<Value> row{run.number, run.cell + 1, run.repeat, cell.subject.text};
    for (const auto& parameter : cell.parameters) row.push_back(number_or_text(parameter.value_or("")));
    row.insert(row.end(), {cell.measured.text + (cell.over.empty() ? "" : " over " + cell.over), cell.cpus.text,
                           cell.isolate.text});
    return row;
  }

  [[nodiscard]] Table rows_of(const PlannedRun& run, const Result& result, const std::string& started) const {
    const Value facts = result.facts;
    std::vector<std::vector<Value>> measured;
    for (const Figure& figure : kept_figures(result, experiment_.per_scope)) measured.push_back(figure_cells(figure));
    if (measured.empty()) measured.push_back({{}, {}, {}, {}, {}, {}, {}, {}, to_string(Status::absent)});
    Table table = empty_run_table(experiment_.parameters);
    for (const std::vector<Value>& one : measured) {
      std::vector<Value>& row = table.rows.emplace_back(describe(run));
      row.insert(row.end(), one.begin(), one.end());
      row.insert(row.end(), {facts["seconds"], result.command_status, facts["machine"]["host"], rank_.rank,
                             facts["machine"]["model"], started, fingerprint_, measured.size(), result.simulated});
    }
    return table;
  }

  [[nodiscard]] Result listing(std::span<const PlannedRun> left, std::size_t total) const {
    Table table = empty_run_table(experiment_.parameters);
    table.key = "runs";
    table.columns.resize(table.column("event"));
    for (Column& column : table.columns) column.show = Show::sparse;
    for (const PlannedRun& run : left) table.rows.push_back(describe(run));
    return {.heading = {fmt::format("{} is sound; {} of {} runs are left", experiment_.path, left.size(), total)},
            .tables = {table}};
  }

  void note(const std::string& text) {
    constexpr std::size_t enough = 50;
    add_once(notes_, text, enough);
  }

  const ExperimentRequest& request_;
  Experiment experiment_;
  std::string fingerprint_;
  Rank rank_ = launcher_rank().value_or(Rank{});
  std::map<bool, Host> rehearsal_hosts_;  // For sweeps, and for the rest.
  std::set<std::string> with_boxes_;
  std::set<std::size_t> warm_;
  std::vector<std::string> notes_;
};

}  // namespace

Result run_experiment(const ExperimentRequest& request) { return Runner(request).run(); }

}  // namespace pmukit
