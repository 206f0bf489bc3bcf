#include "pmukit/tools/api/setup.hpp"

#include <unistd.h>

#include <fmt/format.h>
#include <cstring>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/api/caller_run.hpp"
#include "pmukit/tools/measure/stored_stat.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"

namespace pmukit {
namespace {

GroupRequest groups_of(const Setup& setup) {
  return {.names = setup.groups, .parameters = setup.parameters, .metrics = setup.metrics, .topdown = setup.topdown};
}

Result measure_work(Host& host, const Work& work, const MeasureOptions& where, const CallerRun::Job& job) {
  if (!work) return passing_signals_on([&] { return job(where); });
  CallerRun run(host, where, job);
  while (run.await_turn()) {
    do {
      work();
    } while (run.wants_more());
    run.end_turn();
  }
  return run.finish();
}

Result sweep_work(const Work& work, SweepRequest request, const Setup& setup) {
  if (!groups_of(setup).empty()) bad_input("a sweep counts one event, so it takes no groups or metrics");
  Host host(host_options_of(setup, false));
  request.where = measure_options_of(setup);
  request.method = parse_method(setup.method);
  request.repeat = setup.repeat;
  if (setup.slice) request.slice = parse_slice(fmt::to_string(*setup.slice), "slice");
  return measure_work(host, work, request.where, [&host, request](const MeasureOptions& where) mutable {
    request.where = where;
    return sweep(host, request);
  });
}

}  // namespace

HostOptions host_options_of(const Setup& setup, bool kernel_by_default) {
  return {.machine = setup.machine,
          .root = setup.root,
          .trace = setup.trace,
          .seed = setup.seed,
          .catalogue = {setup.event_files, setup.perfmon, kernel_by_default}};
}

MeasureOptions measure_options_of(const Setup& setup) {
  MeasureOptions options{.cpus = setup.cpus,
                         .access = parse_route(setup.access),
                         .keep_watchdog = setup.keep_watchdog,
                         .isolate = setup.isolate};
  options.conditions = {setup.hold, setup.msr, setup.load, setup.load_rate};
  options.subject.command = setup.command;
  options.subject.workload = setup.workload;
  options.subject.pids = setup.pids;
  if (!setup.assembly.empty()) options.subject.assembly = {.body = setup.assembly, .init = setup.init};
  if (setup.assembly.empty() && !setup.init.empty()) bad_input("init goes with assembly");
  if (setup.duration) options.subject.duration = parse_duration(fmt::to_string(*setup.duration), "duration");
  return options;
}

StatRequest stat_request_of(std::string_view events, const Setup& setup) {
  StatRequest request{.where = measure_options_of(setup), .method = parse_method(setup.method), .repeat = setup.repeat};
  if (!events.empty()) request.events = {std::string(events)};
  request.groups = groups_of(setup);
  return request;
}

Result passing_signals_on(const std::function<Result()>& measurement) {
  Result result;
  int signal = 0;
  {
    const InterruptGuard interrupts;
    try {
      result = measurement();
    } catch (const Error&) {
      if (interruption().signal == 0) throw;
    }
    signal = interruption().signal;
  }
  if (signal == 0) return result;
  kill(getpid(), signal);
  throw Error(Fault::invalid, fmt::format("a signal ({}) ended the measurement", strsignal(signal)));
}

Result stat(const Work& work, std::string_view events, const Setup& setup) {
  Host host(host_options_of(setup));
  StatRequest request = stat_request_of(events, setup);
  return measure_work(host, work, request.where, [&host, request](const MeasureOptions& where) mutable {
    request.where = where;
    return stat(host, request);
  });
}

Result stat_from(const std::string& path, const Setup& setup, const std::string& model) {
  return stored_stat({path, model, groups_of(setup), host_options_of(setup).catalogue});
}

Result sweep(const Work& work, std::string_view thresholds, const Setup& setup) {
  return sweep_work(work, {.thresholds = std::string(thresholds)}, setup);
}

Result sweep_over(const Work& work, std::string_view event, std::string_view over, const Setup& setup) {
  return sweep_work(work, {.event = std::string(event), .over = std::string(over)}, setup);
}

}  // namespace pmukit
