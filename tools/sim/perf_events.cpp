#include "pmukit/tools/sim/perf_events.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <set>
#include <utility>

#include "pmukit/msr/field.hpp"
#include "pmukit/tools/sim/core_events.hpp"

namespace pmukit::sim {
namespace {

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

/// Level 3 came with Ivy Bridge, as did full-width writes.
unsigned highest_precision(const Spec& spec) { return spec.full_width ? 3 : 2; }

bool leaks(const perf_event_attr& attr) { return (attr.config & 0xfc) == 0xd0; }

}  // namespace

int PerfEvents::check_permission(const Event& event) const {
  if (spec_.root) return 0;
  const bool kernel = event.attr.exclude_kernel == 0 || (event.attr.sample_type & PERF_SAMPLE_PHYS_ADDR) != 0;
  return spec_.paranoid > 2 || (spec_.paranoid > 1 && kernel) || (spec_.paranoid > 0 && event.pid == -1) ? EACCES : 0;
}

int PerfEvents::check_core_event(const Event& event) const {
  const perf_event_attr& attr = event.attr;
  const CoreSpec& core = *event.core;
  const Event* leader = events_.contains(event.leader) ? &events_.at(event.leader) : nullptr;
  if (event.cpu >= 0 && spec_.cpus[event.cpu].spec != &core) return ENOENT;
  if (attr.precise_ip > highest_precision(spec_)) return EOPNOTSUPP;
  if (attr.precise_ip != 0 && attr.sample_period == 0) return EINVAL;
  if ((attr.sample_type & PERF_SAMPLE_WEIGHT) != 0 && (attr.sample_type & bit(24)) != 0) return EINVAL;
  if ((attr.config & 0xffff) == core.latency_code) {
    if (attr.config1 > 0xffff || (attr.precise_ip == 3 && core.latency_aux != 0)) return EINVAL;
    const bool has_aux = leader != nullptr && leader->attr.config == core.latency_aux;
    if (core.latency_aux != 0 && (attr.sample_type & PERF_SAMPLE_DATA_SRC) != 0 && !has_aux) return ENODATA;
  }
  std::vector<const Event*> group{&event};
  for (const auto& [descriptor, other] : events_) {
    if (other.leader != event.leader || other.attr.type == PERF_TYPE_SOFTWARE) continue;
    if (other.core != &core) return EINVAL;
    group.push_back(&other);
  }
  return general_counters_needed(core, group) > core.general ? EINVAL : 0;
}

int PerfEvents::attach_to_pmu(Event& event) {
  const perf_event_attr& attr = event.attr;
  if (attr.type == PERF_TYPE_SOFTWARE) return attr.config < PERF_COUNT_SW_MAX ? 0 : ENOENT;
  for (const CoreSpec& core : spec_.core_types) {
    if (core.perf_type != attr.type) continue;
    event.core = &core;
    return check_core_event(event);
  }
  for (const auto& device : devices_) {
    const auto source = event.cpu >= 0 ? device->perf_source(attr, event.cpu) : std::nullopt;
    if (!source) continue;
    event.source = *source;
    event.source_total = source->total ? source->total() : 0;
    const bool excludes = attr.exclude_user != 0 || attr.exclude_kernel != 0 || attr.exclude_hv != 0;
    return attr.sample_period != 0 || excludes || event.pid != -1 ? EINVAL : source->error;
  }
  return ENOENT;
}

int PerfEvents::open(const perf_event_attr& attr, int pid, CpuId cpu, int group) {
  Event event{attr, pid, cpu, group >= 0 ? group : next_descriptor_};
  event.enabled = attr.disabled == 0;
  if ((pid == -1 && cpu == -1) || cpu >= std::ssize(spec_.cpus)) return -EINVAL;
  if (group >= 0) {
    const auto leader = events_.find(group);
    if (leader == events_.end()) return -EBADF;
    if (leader->second.pid != pid || leader->second.cpu != cpu || attr.pinned != 0) return -EINVAL;
  }
  if ((attr.sample_type & PERF_SAMPLE_REGS_USER) != 0 && attr.sample_regs_user == 0) return -EINVAL;
  if (is_offline(cpu)) return -ENODEV;
  if (const int error = check_permission(event)) return -error;
  if (const int error = attach_to_pmu(event)) return -error;
  events_.emplace(next_descriptor_, std::move(event));
  return next_descriptor_++;
}

int PerfEvents::ioctl(int descriptor, unsigned long request, unsigned long argument) {
  if (!events_.contains(descriptor)) return EBADF;
  if (request == PERF_EVENT_IOC_ID) {
    *reinterpret_cast<std::uint64_t*>(argument) = descriptor;
    return 0;
  }
  if (request == PERF_EVENT_IOC_SET_OUTPUT) {
    const auto target = events_.find(static_cast<int>(argument));
    if (target == events_.end()) return EBADF;
    return target->second.cpu == events_.at(descriptor).cpu ? sampling_.redirect(descriptor, target->first) : EINVAL;
  }
  if (request != PERF_EVENT_IOC_ENABLE && request != PERF_EVENT_IOC_DISABLE) return ENOTTY;
  Event& event = events_.at(descriptor);
  event.enabled = request == PERF_EVENT_IOC_ENABLE;
  event.failed = event.failed && !event.enabled;
  return 0;
}

long PerfEvents::read(int descriptor, std::span<std::uint64_t> words) {
  if (!events_.contains(descriptor)) return -EBADF;
  const Event& event = events_.at(descriptor);
  std::vector<double> values{event.count};
  if ((event.attr.read_format & PERF_FORMAT_TOTAL_TIME_ENABLED) != 0) values.push_back(event.time_enabled);
  if ((event.attr.read_format & PERF_FORMAT_TOTAL_TIME_RUNNING) != 0) values.push_back(event.time_running);
  if ((event.attr.read_format & perf_data::read_format_lost) != 0)
    values.push_back(static_cast<double>(sampling_.lost(descriptor)));
  if (words.size() < values.size()) return -ENOSPC;
  std::transform(values.begin(), values.end(), words.begin(), [](double value) { return std::llround(value); });
  return std::ssize(values) * 8;
}

void* PerfEvents::map(int descriptor, std::size_t bytes) {
  const auto event = events_.find(descriptor);
  // Children on other CPUs would all write into one ring.
  if (event != events_.end() && (event->second.cpu >= 0 || event->second.attr.inherit == 0))
    return sampling_.map(descriptor, bytes);
  errno = event != events_.end() ? EINVAL : EBADF;
  return nullptr;
}

void PerfEvents::close(int descriptor) {
  events_.erase(descriptor);
  sampling_.close(descriptor);
}

bool PerfEvents::unmodelled(int descriptor) const {
  const Event& event = events_.at(descriptor);
  return event.core != nullptr ? !is_modelled(*event.core, event.attr.config)
                               : !is_clock(event.attr) && !event.source.total;
}

void PerfEvents::exec(int pid) {
  for (auto& [descriptor, event] : events_)
    event.enabled = event.enabled || (event.pid == pid && event.attr.enable_on_exec != 0);
}

bool PerfEvents::is_offline(CpuId cpu) const {
  const auto online = files_.find(fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu));
  return online != files_.end() && online->second == "0";
}

/// The events of a CPU that goes offline stand still for good. Those of boxes move to another CPU.
void PerfEvents::follow_hotplug() {
  if (events_.empty()) return;
  const std::string& online = files_.at("/sys/devices/system/cpu/online");
  if (online == online_) return;
  online_ = online;
  for (auto& [descriptor, event] : events_) {
    const bool of_a_cpu = event.pid == -1 && (event.core != nullptr || event.attr.type == PERF_TYPE_SOFTWARE);
    event.detached = event.detached || (of_a_cpu && is_offline(event.cpu));
  }
}

bool PerfEvents::is_on(const Event& event) const {
  const auto leader = events_.find(event.leader);
  return event.enabled && !event.detached &&
         (leader == events_.end() || (leader->second.enabled && !leader->second.failed));
}

int PerfEvents::general_counters_needed(const CoreSpec& core, const std::vector<const Event*>& events) const {
  std::set<std::uint64_t> free_fixed;
  for (const int n : set_bits(core.fixed_counters())) free_fixed.insert(fixed_event(n));
  int needed = 0;
  for (const Event* event : events) {
    const bool is_in_perf_metrics = (event->attr.config & 0xf8ff) == 0x8000;
    needed += is_in_perf_metrics || free_fixed.erase(event->attr.config & ~bit(21)) == 1 ? 0 : 1;
  }
  return needed;
}

/// With SMT, an event that leaks into the sibling's counters leaves each sibling half of them.
int PerfEvents::general_counters_open(const CoreSpec& core, const std::vector<const Event*>& events) const {
  const bool halved = spec_.leaks_to_sibling && core.threads > 1 &&
                      std::any_of(events.begin(), events.end(), [](const Event* event) { return leaks(event->attr); });
  return halved ? core.general / 2 : core.general;
}

/// Groups take turns when they do not fit together. One that does not fit beside the watchdog, and beside what else is
/// pinned to the CPU, never runs.
double PerfEvents::running_share(const Event& event, const SimCpu& cpu) const {
  if (event.core == nullptr) return 1;
  if (event.core != cpu.spec) return 0;
  const CoreSpec& core = *event.core;
  const Event watchdog{.attr = {.config = fixed_event(1)}};
  std::vector<const Event*> all;
  if (files_.at("/proc/sys/kernel/nmi_watchdog") == "1") all.push_back(&watchdog);
  std::vector<const Event*> at_least = all;
  for (const auto& [descriptor, other] : events_) {
    if (other.core != &core || !is_on(other) || (other.cpu >= 0 && other.cpu != cpu.id)) continue;
    all.push_back(&other);
    if (other.leader == event.leader || (other.pid == -1 && other.attr.pinned != 0)) at_least.push_back(&other);
  }
  if (general_counters_needed(core, at_least) > general_counters_open(core, at_least)) return 0;
  const int needed = std::max(general_counters_needed(core, all), 1);
  return std::min(1.0, static_cast<double>(general_counters_open(core, all)) / needed);
}

void PerfEvents::observe(const Activity& activity) {
  for (auto& [descriptor, event] : events_) {
    if ((event.pid != -1 && event.pid != activity.pid) || !is_on(event)) continue;
    const double time = activity[Signal::cycles] / spec_.ghz;
    if (event.cpu != -1 && event.cpu != activity.cpu->id) {
      if (event.pid != -1) event.time_enabled += time;
      continue;
    }
    const double share = running_share(event, *activity.cpu);
    event.failed = event.attr.pinned != 0 && event.core == activity.cpu->spec && share == 0;
    if (event.failed) continue;
    if (event.pid != -1) {
      event.time_enabled += time;
      event.time_running += time * share;
      if (is_clock(event.attr)) event.count += time;
    }
    const perf_event_attr& attr = event.attr;
    // Only a precise event gets the bits of IA32_PEBS_ENABLE.
    const bool dead =
        event.core != nullptr && (attr.config & 0xffff) == event.core->latency_code && attr.precise_ip == 0;
    double amount = 0;
    if (!dead && (activity.kernel ? attr.exclude_kernel : attr.exclude_user) == 0) {
      amount = event.core != nullptr ? share * count_event(*event.core, attr.config, attr.config1, activity).value_or(0)
               : is_clock(attr)      ? time
                                     : 0;
    }
    if (event.core != nullptr) event.count += amount;
    sampling_.observe(descriptor, attr, event.core, activity, amount);
  }
}

void PerfEvents::elapse(Nanoseconds time) {
  follow_hotplug();
  for (auto& [descriptor, event] : events_) {
    const double before = std::exchange(event.source_total, event.source.total ? event.source.total() : 0);
    if (event.pid != -1 || !is_on(event)) continue;
    event.time_enabled += static_cast<double>(time);
    event.time_running += static_cast<double>(time) * running_share(event, spec_.cpus[event.cpu]);
    event.count += is_clock(event.attr) ? static_cast<double>(time) : event.source_total - before;
  }
}

}  // namespace pmukit::sim
