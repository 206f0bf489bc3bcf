#include "pmukit/tools/inspect/trials.hpp"

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {
namespace {

struct Job {
  std::string name;
  StatRequest request;
};

std::vector<Job> typical_jobs(Host& host) {
  const MeasureOptions on_cpus{.cpus = "all", .subject = {.duration = 10 * millisecond}};
  const MeasureOptions as_process{.subject = {.workload = "chase:16K"}, .access = Route::perf};
  const std::string plain_events = "cycles,instructions,branches";
  std::vector<Job> jobs{{"count CPUs", {on_cpus, {plain_events}}}, {"count process", {as_process, {plain_events}}}};
  if (host.cores().front().pmu.latency) {
    jobs.push_back({"sweep CPUs", {on_cpus, {"mem-loads"}}});
    // Through perf it is opened as `record` opens it: as a precise event that samples.
    jobs.push_back({"sample loads", {as_process, {"mem-loads"}}});
  }
  jobs.push_back({"count memory", {.where = on_cpus, .groups = {.names = {"MEM"}}}});
  return jobs;
}

JobTrial attempt(Host& host, const Job& job) {
  const Result result = stat(host, job.request);
  const std::string route = Value(result.facts)["machine"]["access"].text();
  if (result.invalid && !host.bus().dry_run()) {
    return {job.name, JobTrial::Verdict::fails,
            fmt::format("through {}, the result is not valid.\n{}", route, join(result.notes, "\n"))};
  }
  const Route first = host.model().intel() ? register_routes(host, job.request.where.access).front() : Route::perf;
  if (route == to_string(first) || result.notes.empty())
    return {job.name, JobTrial::Verdict::works, "through " + route};
  return {job.name, JobTrial::Verdict::works_another_way, fmt::format("through {}.\n{}", route, result.notes.front())};
}

/// A trace has each remark on one line.
std::string remedy_on_own_line(std::string_view remark) {
  std::string text(remark);
  if (const std::size_t end = text.find(". "); end != std::string::npos) text[end + 1] = '\n';
  return text;
}

}  // namespace

std::vector<JobTrial> run_jobs(Host& host) {
  std::vector<JobTrial> trials;
  for (const Job& job : typical_jobs(host)) {
    try {
      trials.push_back(attempt(host, job));
    } catch (const Error& error) {
      // Bad input means that this model has no such event or group.
      if (error.fault() != Fault::bad_input) trials.push_back({job.name, JobTrial::Verdict::fails, error.what()});
    }
  }
  return trials;
}

std::vector<JobTrial> rehearse_jobs(Host& host) {
  HostOptions options = host.options();
  options.dry_run = true;
  options.trace = [&](std::string_view line) {
    if (line.starts_with("R ") && host.options().trace) host.options().trace(line);
    // Where a dry run would go on as if for root, this one is refused, and so tries the next route.
    const std::size_t remark = line.find(real_run_refused);
    if (remark != std::string_view::npos)
      refuse("{}", remedy_on_own_line(line.substr(remark + real_run_refused.size())));
  };
  Host rehearsal(host.machine(), &host.launcher(), options);
  return run_jobs(rehearsal);
}

}  // namespace pmukit
