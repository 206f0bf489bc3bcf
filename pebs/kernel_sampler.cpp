#include "pmukit/pebs/kernel_sampler.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <set>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// What perf_event_mlock_kb allows anyone for each CPU, by default.
constexpr std::size_t usual_ring_bytes = 512 << 10;
constexpr std::size_t least_ring_bytes = 16 << 10;
constexpr std::size_t largest_own_ring_bytes = 2 << 20;
constexpr std::size_t all_rings_bytes = 16 << 20;

std::string sample_type_text(std::uint64_t type) {
  constexpr std::array<std::pair<std::uint64_t, const char*>, 15> fields{
      {{PERF_SAMPLE_IP, "IP"},
       {PERF_SAMPLE_TID, "TID"},
       {PERF_SAMPLE_TIME, "TIME"},
       {PERF_SAMPLE_ADDR, "ADDR"},
       {PERF_SAMPLE_CALLCHAIN, "CALLCHAIN"},
       {PERF_SAMPLE_CPU, "CPU"},
       {PERF_SAMPLE_PERIOD, "PERIOD"},
       {PERF_SAMPLE_BRANCH_STACK, "BRANCH_STACK"},
       {PERF_SAMPLE_REGS_USER, "REGS_USER"},
       {PERF_SAMPLE_STACK_USER, "STACK_USER"},
       {PERF_SAMPLE_WEIGHT, "WEIGHT"},
       {PERF_SAMPLE_DATA_SRC, "DATA_SRC"},
       {PERF_SAMPLE_IDENTIFIER, "IDENTIFIER"},
       {PERF_SAMPLE_PHYS_ADDR, "PHYS_ADDR"},
       {PERF_SAMPLE_WEIGHT_STRUCT, "WEIGHT_STRUCT"}}};
  std::vector<std::string> names;
  for (const auto& [field, name] : fields) {
    if ((type & field) != 0) names.emplace_back(name);
  }
  return join(names, "|");
}

}  // namespace

std::string describe_attr(const perf_event_attr& attr) {
  std::string text = fmt::format("type={} config={:#x} config1={:#x} {}={} sample_type={} precise_ip={}", attr.type,
                                 attr.config, attr.config1, attr.freq != 0 ? "sample_freq" : "sample_period",
                                 attr.sample_period, sample_type_text(attr.sample_type), +attr.precise_ip);
  const auto flag = [&](std::uint64_t set, const char* name) { text += set != 0 ? name : ""; };
  flag(attr.exclude_user, " exclude_user");
  flag(attr.exclude_kernel, " exclude_kernel");
  flag(attr.inherit, " inherit");
  flag(attr.enable_on_exec, " enable_on_exec");
  flag(attr.mmap2, " mmap2");
  flag(attr.mmap_data, " mmap_data");
  flag(attr.use_clockid, " use_clockid");
  if (attr.branch_sample_type != 0) text += fmt::format(" branch_sample_type={:#x}", attr.branch_sample_type);
  if (attr.sample_stack_user != 0) text += fmt::format(" sample_stack_user={}", attr.sample_stack_user);
  return text;
}

KernelSampler::Closer::~Closer() {
  for (const int descriptor : descriptors) machine.perf_close(descriptor);
}

KernelSampler::KernelSampler(Bus& bus, std::vector<SampledEvent> events, const std::vector<int>& tasks,
                             std::size_t ring_bytes)
    : bus_(bus),
      machine_(bus.machine()),
      events_(std::move(events)),
      ring_bytes_(ring_bytes),
      may_shrink_(ring_bytes == 0),
      closer_{machine_} {
  std::set<CpuId> cpus;
  for (const SampledEvent& event : events_) cpus.insert(event.cpus.begin(), event.cpus.end());
  drop_what_the_kernel_lacks();
  for (const int task : tasks) {
    for (const CpuId cpu : cpus) {
      std::map<std::size_t, int> leaders;
      for (std::size_t index = 0; index < events_.size(); ++index) {
        const std::vector<CpuId>& own = events_[index].cpus;
        if (std::binary_search(own.begin(), own.end(), cpu)) open(index, task, cpu, leaders);
      }
    }
  }
  if (bus_.dry_run()) return;
  if (opened_.empty()) refuse("the process ended before it could be sampled");
  // Only root is sure of more than the usual; anyone else would use up the allowance on the first CPUs.
  const std::size_t fair =
      std::clamp(std::bit_floor(all_rings_bytes / cpus.size()), usual_ring_bytes, largest_own_ring_bytes);
  if (may_shrink_) ring_bytes_ = geteuid() == 0 ? fair : usual_ring_bytes;
  for (const Opened& opened : opened_) attach_ring(opened);
}

// An event that does nothing tells which of the newer attributes the kernel has, apart from any fault of the real ones.
void KernelSampler::drop_what_the_kernel_lacks() {
  const auto rejects = [&](std::uint64_t read_format, bool build_id) {
    perf_event_attr attr = attr_of(dummy_event());
    attr.read_format = read_format;
    attr.build_id = build_id;
    return try_perf_attr(machine_, attr) == EINVAL;
  };
  if (!rejects(perf_data::read_format_lost, true)) return;
  const bool lacks_build_id = rejects(0, true);
  for (SampledEvent& event : events_) {
    event.profile.attr.read_format &= ~perf_data::read_format_lost;
    if (lacks_build_id) event.profile.attr.build_id = 0;
  }
}

bool KernelSampler::settle_for_less(SampledEvent& event, int error) {
  perf_event_attr& attr = event.profile.attr;
  if (!event.profile.ids.empty()) return false;  // The file has one attribute for all its CPUs.
  if (error == EACCES && event.profile.has(PERF_SAMPLE_PHYS_ADDR)) {
    attr.sample_type &= ~std::uint64_t{PERF_SAMPLE_PHYS_ADDR};
    notes_.emplace_back(
        "physical addresses, and so NUMA nodes, are not recorded: they need root or perf_event_paranoid 1");
    return true;
  }
  if ((error != EOPNOTSUPP && error != EINVAL) || attr.precise_ip <= event.least_precision) return false;
  attr.precise_ip = attr.precise_ip - 1;
  if (attr.precise_ip < 2 && attr.precise_ip == event.least_precision) {
    notes_.push_back(
        fmt::format("{} cannot be precise here, so its samples fall on later instructions", event.profile.name));
  }
  return true;
}

void KernelSampler::open(std::size_t index, int task, CpuId cpu, std::map<std::size_t, int>& leaders) {
  SampledEvent& event = events_[index];
  if (event.leader && !leaders.contains(*event.leader)) return;  // The thread has ended.
  Opened opened{index, task, cpu, 0};
  int error = 0;
  do {
    // A dry run opens its events too, so that the kernel has its say, and never enables them.
    opened.descriptor = machine_.perf_open(event.profile.attr, task, cpu, event.leader ? leaders[*event.leader] : -1);
    error = std::max(-opened.descriptor, 0);
    const std::string group = event.leader ? " leader=" + events_[*event.leader].profile.name : "";
    if (bus_.tracing()) log(opened, "open " + describe_attr(event.profile.attr) + group, error);
  } while (error != 0 && settle_for_less(event, error));
  if (error == ESRCH) return;
  if (bus_.dry_run() && (error == EACCES || error == EPERM)) {
    if (opened_.empty())
      bus_.comment(fmt::format("{}{}", real_run_refused, perf_cause(machine_, error, task < 0 ? cpu : -1)));
    leaders[index] = -1;
    return opened_.push_back(opened);
  }
  if (error == EOPNOTSUPP && event.profile.has(PERF_SAMPLE_BRANCH_STACK)) {
    refuse(
        "cannot sample {} with --call-graph lbr: the kernel offers no call stack of branch records here. Cores have "
        "one from Haswell on, and few virtual machines do. Use --call-graph dwarf",
        event.profile.name);
  }
  if (error != 0)
    refuse("cannot sample {}: {}", event.profile.name,
           perf_cause(machine_, event.profile.attr, error, task < 0 ? cpu : -1));
  leaders[index] = opened.descriptor;
  opened_.push_back(opened);
  closer_.descriptors.push_back(opened.descriptor);
  std::uint64_t& id = event.profile.ids.emplace_back();
  if (const int failure =
          machine_.perf_ioctl(opened.descriptor, PERF_EVENT_IOC_ID, reinterpret_cast<unsigned long>(&id))) {
    refuse("cannot sample {}: the kernel gives it no ID: {}", event.profile.name, error_text(failure));
  }
}

void KernelSampler::attach_ring(const Opened& opened) {
  if (const auto ring = rings_.find(opened.cpu); ring != rings_.end()) {
    const int error = machine_.perf_ioctl(opened.descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->second.first);
    if (error != 0) refuse("cannot join the samples of CPU {} in one buffer: {}", opened.cpu, error_text(error));
    return;
  }
  void* mapping = nullptr;
  while ((mapping = machine_.perf_map(opened.descriptor, RingBuffer::control_bytes + ring_bytes_)) == nullptr) {
    if (!may_shrink_ || ring_bytes_ <= least_ring_bytes) {
      refuse(
          "cannot map {} KiB for the samples of CPU {}: {}.\nChoose a smaller --buffer, or raise the sysctl "
          "kernel.perf_event_mlock_kb.",
          ring_bytes_ >> 10, opened.cpu, error_text(errno));
    }
    ring_bytes_ /= 2;
  }
  rings_.try_emplace(opened.cpu, opened.descriptor, RingBuffer(mapping, ring_bytes_));
}

void KernelSampler::log(const Opened& opened, std::string_view what, int error) {
  const ProfileEvent& event = events_[opened.event].profile;
  bus_.log(fmt::format("W perf {} {:#x} {:#x}", opened.cpu, event.attr.type, event.attr.config),
           fmt::format("{} {}", event.name, what), error);
}

void KernelSampler::control(unsigned long request, const char* what) {
  for (const Opened& opened : opened_) {
    const SampledEvent& event = events_[opened.event];
    const bool starting = request == PERF_EVENT_IOC_ENABLE;
    if (event.leader || (starting && event.profile.attr.enable_on_exec != 0)) continue;
    const int error = bus_.dry_run() ? 0 : machine_.perf_ioctl(opened.descriptor, request, 0);
    if (bus_.tracing()) log(opened, what, error);
    if (error != 0 && starting) refuse("cannot start {}: {}", event.profile.name, error_text(error));
  }
}

void KernelSampler::start() { control(PERF_EVENT_IOC_ENABLE, "enable"); }

void KernelSampler::stop() { control(PERF_EVENT_IOC_DISABLE, "disable"); }

double KernelSampler::drain(const std::function<void(std::string_view records)>& take) {
  double fullest = 0;
  for (auto& entry : rings_) {
    RingBuffer& ring = entry.second.second;
    ring.take(records_);
    fullest = std::max(fullest, static_cast<double>(records_.size()) / static_cast<double>(ring.size()));
    if (!records_.empty()) take(records_);
  }
  return fullest;
}

SamplingTotals KernelSampler::totals(std::size_t event) {
  SamplingTotals totals;
  // A thread's event on each CPU is enabled for all the thread's time, and runs for its time on that CPU.
  std::map<std::pair<int, CpuId>, std::uint64_t> enabled;
  double running = 0;
  for (const Opened& opened : opened_) {
    std::array<std::uint64_t, 4> words{};  // The count, the times enabled and running, and the records lost.
    if (opened.event != event || machine_.perf_read(opened.descriptor, words) < 0) continue;
    std::uint64_t& longest = enabled[{opened.task, opened.task < 0 ? opened.cpu : -1}];
    longest = std::max(longest, words[1]);
    running += static_cast<double>(words[2]);
    totals.lost += words[3];
    totals.unmodelled = totals.unmodelled || machine_.unmodelled(opened.descriptor);
  }
  double possible = 0;
  for (const auto& entry : enabled) possible += static_cast<double>(entry.second);
  if (running < possible) totals.running_share = running / possible;
  return totals;
}

}  // namespace pmukit
