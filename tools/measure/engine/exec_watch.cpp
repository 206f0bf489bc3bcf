#include "pmukit/tools/measure/engine/exec_watch.hpp"

#include <array>
#include <ctime>

#include "pmukit/msr/perf_attr.hpp"

namespace pmukit {
namespace {

perf_event_attr from_exec_on(std::uint64_t software_event) {
  perf_event_attr attr = attr_of({.type = PERF_TYPE_SOFTWARE, .config = software_event, .kernel = false});
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
  attr.disabled = attr.enable_on_exec = 1;
  return attr;
}

int open_clock(Machine& machine, int pid) {
  perf_event_attr attr = from_exec_on(PERF_COUNT_SW_DUMMY);
  attr.inherit = 1;
  return machine.perf_open(attr, pid, -1, -1);
}

/// It switches itself off after one fault, so that the others cost no more than they would.
int open_first_fault(Machine& machine, int pid) {
  perf_event_attr attr = from_exec_on(PERF_COUNT_SW_PAGE_FAULTS);
  attr.sample_period = 1;
  const int descriptor = machine.perf_open(attr, pid, -1, -1);
  if (descriptor < 0) return descriptor;
  std::ignore = machine.perf_ioctl(descriptor, PERF_EVENT_IOC_REFRESH, 1);
  std::ignore = machine.perf_ioctl(descriptor, PERF_EVENT_IOC_DISABLE, 0);  // The request above has also enabled it.
  return descriptor;
}

struct EventState {
  std::uint64_t count;
  Nanoseconds time;
};

std::optional<EventState> seen_by(Machine& machine, int descriptor) {
  std::array<std::uint64_t, 2> words{};
  if (descriptor < 0 || machine.perf_read(descriptor, words) != sizeof words) return std::nullopt;
  return EventState{words[0], static_cast<Nanoseconds>(words[1])};
}

}  // namespace

ExecWatch::ExecWatch(Machine& machine, int pid)
    : machine_(machine), pid_(pid), first_fault_(open_first_fault(machine, pid)), clock_(open_clock(machine, pid)) {}

ExecWatch::~ExecWatch() {
  for (const int descriptor : {first_fault_, clock_}) {
    if (descriptor >= 0) machine_.perf_close(descriptor);
  }
}

// A fork of a large process spends long on leaving its memory behind.
void ExecWatch::note_exec() {
  clockid_t clock = 0;
  if (clock_getcpuclockid(pid_, &clock) == 0) before_exec_ = machine_.time_of(clock);
}

bool ExecWatch::never_seen_to_run() const {
  const auto faults = seen_by(machine_, first_fault_);
  return faults && faults->count == 0;
}

// A process that is merely slow to get through exec would take another event.
bool ExecWatch::lost_from_the_start() {
  if (lost_ || !never_seen_to_run()) return lost_;
  const int another = open_clock(machine_, pid_);
  if (another >= 0) machine_.perf_close(another);
  return lost_ = another < 0 && never_seen_to_run();
}

bool ExecWatch::lost(std::optional<Nanoseconds> cpu_time) const {
  // No event sees the end of a process's exit, which is a good part of a brief life.
  constexpr int most_unseen = 3;
  constexpr Nanoseconds slack = 10 * millisecond;
  const auto followed = seen_by(machine_, clock_);
  return lost_ || (followed && cpu_time.value_or(0) - before_exec_ > most_unseen * followed->time + slack);
}

}  // namespace pmukit
