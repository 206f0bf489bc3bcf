#include "pmukit/tools/measure/engine/exec_watch.hpp"

#include <array>
#include <ctime>

#include "pmukit/msr/perf_attr.hpp"

namespace pmukit {

ExecWatch::ExecWatch(Machine& machine, int pid) : machine_(machine), pid_(pid), descriptor_(open()) {}

ExecWatch::~ExecWatch() {
  if (descriptor_ >= 0) machine_.perf_close(descriptor_);
}

int ExecWatch::open() const {
  perf_event_attr attr = attr_of(dummy_event());
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
  attr.disabled = attr.enable_on_exec = attr.inherit = 1;
  return machine_.perf_open(attr, pid_, -1, -1);
}

// A fork of a large process spends long on leaving its memory behind.
void ExecWatch::note_exec() {
  clockid_t clock = 0;
  if (clock_getcpuclockid(pid_, &clock) == 0) before_exec_ = machine_.time_of(clock);
}

std::optional<Nanoseconds> ExecWatch::time_followed() const {
  std::array<std::uint64_t, 2> words{};  // The count, and the time enabled.
  if (descriptor_ < 0 || machine_.perf_read(descriptor_, words) != sizeof words) return std::nullopt;
  return words[1];
}

// A process that is merely slow to get through exec would take another event.
bool ExecWatch::lost_from_the_start() const {
  if (time_followed() != 0) return false;
  const int another = open();
  if (another >= 0) machine_.perf_close(another);
  return another < 0;
}

bool ExecWatch::lost(std::optional<Nanoseconds> cpu_time) const {
  // No event sees the end of a process's exit, which is a good part of a brief life.
  constexpr int most_unseen = 3;
  constexpr Nanoseconds slack = 10 * millisecond;
  const auto followed = time_followed();
  return followed && (*followed == 0 || cpu_time.value_or(0) - before_exec_ > most_unseen * *followed + slack);
}

}  // namespace pmukit
