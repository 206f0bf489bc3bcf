#include "pmukit/tools/measure/engine/per_copy.hpp"

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/assembler.hpp"

namespace pmukit {
namespace {

/// The median of these is taken, so that an interrupt or another program in a run or two does not show.
constexpr int pairs_of_runs = 7;
constexpr Nanoseconds usual_time_of_a_pass = 50 * millisecond;

Workload assembled_subject(Host& host, const SubjectSpec& subject) {
  return assemble_workload(host, subject.assembly.value_or(AssemblyText{}), subject.as_root);
}

CpuId only_cpu(const Engine& engine) {
  const std::vector<CpuId>& cpus = engine.placement().pinned;
  if (cpus.size() != 1) bad_input("--asm is counted on one CPU, and -C names {}", cpus.size());
  return cpus[0];
}

template <typename Number>
Number middle_of(std::vector<Number> numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers[numbers.size() / 2];
}

}  // namespace

PerCopyCounter::PerCopyCounter(Engine& engine, const SubjectSpec& subject)
    : engine_(engine),
      runner_(engine.host(), assembled_subject(engine.host(), subject),
              {.cpu = only_cpu(engine), .timeout = KernelOptions().timeout + subject.duration.value_or(0)}),
      // The shorter loop takes half as long as the longer.
      iterations_(runner_.iterations_in(subject.duration.value_or(usual_time_of_a_pass) * 2 / 3 / pairs_of_runs)) {}

double PerCopyCounter::copies() const {
  return static_cast<double>(iterations_) * static_cast<double>(runner_.workload().assembly->copies());
}

void PerCopyCounter::describe(Result& result, Nanoseconds elapsed) const {
  const double time = static_cast<double>(elapsed) / copies();
  result.facts.emplace_back("assembly",
                            Value::Map{{"copies", static_cast<std::uint64_t>(copies())}, {"ns_per_copy", time}});
  result.heading.push_back(
      fmt::format("Counts per copy of the text, which takes {:.4g} ns; the loop is taken off", time));
}

Measurement PerCopyCounter::count(const Selection& selection, std::span<const Track> tracks, std::size_t pass) {
  const auto run = [&](std::size_t loop) {
    return count_run(engine_, selection, tracks, *runner_.prepare(loop, iterations_), {.only_pass = pass});
  };
  Measurement result = run(1);
  if (engine_.host().bus().dry_run()) return result;
  std::vector<std::vector<long double>> differences(result.readings.size());
  std::vector<Nanoseconds> times;
  for (int pair = 0; pair < pairs_of_runs && interruption().signal == 0; ++pair) {
    const Measurement shorter = run(0);
    const Measurement longer = interruption().signal == 0 ? run(1) : Measurement();
    if (interruption().signal != 0) break;
    times.push_back(longer.outcome.cpu_time.value_or(0) - shorter.outcome.cpu_time.value_or(0));
    for (std::size_t i = 0; i < differences.size(); ++i) {
      const Reading &more = longer.readings.at(i), &fewer = shorter.readings.at(i);
      differences[i].push_back(more.value - fewer.value);
      result.readings[i].status = worse(result.readings[i].status, worse(more.status, fewer.status));
    }
  }
  const Nanoseconds time = times.empty() ? 0 : std::max<Nanoseconds>(middle_of(times), 0);
  for (std::size_t i = 0; i < differences.size(); ++i) {
    Reading& reading = result.readings[i];
    reading.counted = time;
    if (times.empty()) reading.status = worse(reading.status, Status::too_short);
    // What the text does not count differs between runs by chance, either way.
    if (!times.empty()) reading.value = std::max(middle_of(differences[i]), 0.0L) / copies();
  }
  return {.readings = result.readings, .elapsed = time, .outcome = {interrupted_status()}};
}

void check_assembly(Host& host, const SubjectSpec& subject) {
  if (!subject.command.empty() || !subject.workload.empty() || !subject.pids.empty() || subject.custom)
    bad_input("--asm is what is measured, so it cannot go with a command, --workload, -p or code of the caller's");
  std::ignore = assembled_subject(host, subject);
}

Workload repeated_assembly(Host& host, const SubjectSpec& subject) {
  Workload workload = assembled_subject(host, subject);
  workload.parts.erase(workload.parts.begin());
  return workload;
}

}  // namespace pmukit
