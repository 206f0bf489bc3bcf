#include "pmukit/tools/measure/engine/family_watch.hpp"

#include <fmt/core.h>
#include <linux/perf_event.h>
#include <sched.h>

#include <algorithm>

#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// Each new thread and process copies all the events, which past this many would slow the command.
constexpr std::size_t most_cpus_watched = 16;

PerfDescriptor open_task_clock(Machine& machine, int pid, CpuId cpu) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_TASK_CLOCK};
  // It runs from now on. To enable an event at exec, Linux would rewrite IA32_PERF_GLOBAL_CTRL on a measured CPU.
  attr.inherit = 1;
  attr.exclude_kernel = attr.exclude_hv = 1;  // Anyone may ask for that, and a clock runs in all modes anyway.
  return {machine, machine.perf_open(attr, pid, cpu, -1)};
}

Nanoseconds time_used(const PerfDescriptor& clock) {
  std::uint64_t time = 0;
  std::ignore = clock.machine().perf_read(clock.get(), {&time, 1});
  return static_cast<Nanoseconds>(time);
}

bool matters(Nanoseconds part, Nanoseconds whole) { return part > std::max(millisecond, whole / 100); }

}  // namespace

FamilyWatch::FamilyWatch(Machine& machine, int pid, std::span<const CpuId> cpus)
    : machine_(machine), pid_(pid), cpus_(cpus.begin(), cpus.end()), anywhere_(open_task_clock(machine, pid, -1)) {
  if (anywhere_.get() < 0) return;
  if (cpus.size() <= most_cpus_watched) {
    for (const CpuId cpu : cpus) on_each_cpu_.push_back(open_task_clock(machine, pid, cpu));
  }
  // An event hangs up when its last task has gone. That shows only if it is mapped, for which it needs a CPU.
  constexpr std::size_t control_page_bytes = 4096;
  if (on_each_cpu_.empty()) on_each_cpu_.push_back(open_task_clock(machine, pid, sched_getcpu()));
  sees_end_ = on_each_cpu_[0].get() >= 0 && machine.perf_map(on_each_cpu_[0].get(), control_page_bytes) != nullptr;
}

std::optional<std::string> FamilyWatch::strayed() const {
  if (cpus_.empty()) return std::nullopt;
  const std::string advice =
      "It, or its runtime (taskset, GOMP_CPU_AFFINITY, OMP_PLACES), chooses CPUs itself: name those with -C, or leave "
      "out -C.";
  const auto is_open = [](const PerfDescriptor& clock) { return clock.get() >= 0; };
  if (on_each_cpu_.size() != cpus_.size() || !std::all_of(on_each_cpu_.begin(), on_each_cpu_.end(), is_open)) {
    const std::vector<CpuId> last = affinity(pid_);
    if (std::includes(cpus_.begin(), cpus_.end(), last.begin(), last.end())) return std::nullopt;
    return fmt::format("the command ran elsewhere: it moved from CPU {} to {}.\n{}", format_list(cpus_),
                       format_list(last), advice);
  }
  const Nanoseconds whole = time_used(anywhere_);
  Nanoseconds elsewhere = whole;
  for (const PerfDescriptor& clock : on_each_cpu_) elsewhere -= time_used(clock);
  if (!matters(elsewhere, whole)) return std::nullopt;
  return fmt::format("the command ran elsewhere: {:.0f}% of its CPU time was not on CPU {}.\n{}",
                     100 * in_seconds(elsewhere) / in_seconds(whole), format_list(cpus_), advice);
}

std::optional<std::string> FamilyWatch::flaw() const {
  if (auto elsewhere = strayed()) return elsewhere;
  if (!sees_end_) return std::nullopt;
  const int hang_up = on_each_cpu_[0].get();
  if (machine_.wait(hang_up, 0)) return std::nullopt;
  // A helper that the command has just told to go is no more work.
  constexpr Nanoseconds time_to_go = 200 * millisecond;
  const Nanoseconds at_end = time_used(anywhere_);
  const bool gone = machine_.wait(hang_up, machine_.now() + time_to_go);
  if (gone && !matters(time_used(anywhere_) - at_end, at_end)) return std::nullopt;
  return "children of the command were still running when it ended, so part of its work was not measured.\n"
         "Make it wait for them; in a shell, with 'wait'.";
}

}  // namespace pmukit
