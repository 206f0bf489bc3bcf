#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "pmukit/msr/counters.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

/// What the kernel answers to a read, all since the event was opened.
struct KernelCount {
  std::uint64_t count = 0;
  std::uint64_t enabled = 0;  // For a process, only the time for which it ran.
  std::uint64_t running = 0;  // The part of that on a counter.
};

class PerfCounters final : public Counters {
 public:
  PerfCounters(Bus& bus, PerfTarget target) : bus_(bus), machine_(bus.machine()), target_(std::move(target)) {}
  ~PerfCounters() override {
    for (const int descriptor : descriptors_) machine_.perf_close(descriptor);
  }

  void open(const Plan& plan) {
    for (const PerfGroup& group : plan.perf) {
      const std::size_t first_reading = readings_.size();
      for (const PerfEvent& event : group.events) readings_.push_back({event.event, group.scope});
      if (group.only_on.empty()) groups_.push_back(open(group, group.cpu, first_reading));
      for (const CpuId cpu : group.only_on) groups_.push_back(open(group, cpu, first_reading));
      if (group.cpu >= 0 && std::none_of(sentinels_.begin(), sentinels_.end(),
                                         [&](const Sentinel& one) { return one.cpu == group.cpu; })) {
        sentinels_.push_back({group.cpu, groups_.size() - 1});
      }
    }
    if (std::any_of(plan.perf.begin(), plan.perf.end(), [](const PerfGroup& group) { return group.one_core_type; })) {
      witness_ = open(witness_plan_, -1, 0);
    }
  }

  void set_up() override {}
  void verify() override {}
  void prime() override {}
  void tear_down() override {}
  [[nodiscard]] Nanoseconds poll_interval() const override { return never; }

  // The witness starts last, stops first and is read first, so that it has never run for longer than the groups.
  void start() override {
    for (const Group& group : groups_) control(group, PERF_EVENT_IOC_ENABLE, "enable");
    if (witness_) control(*witness_, PERF_EVENT_IOC_ENABLE, "enable");
    target_.starts_at_exec = false;
    running_ = true;
  }

  void stop() override {
    if (std::exchange(running_, false)) read_sentinels();
    if (witness_) control(*witness_, PERF_EVENT_IOC_DISABLE, "disable");
    for (const Group& group : groups_) control(group, PERF_EVENT_IOC_DISABLE, "disable");
  }

  void poll() override {
    if (bus_.dry_run()) return;
    if (running_) read_sentinels();
    const std::uint64_t process_time = witness_ ? time_enabled(*witness_).value_or(0) : 0;
    for (Group& group : groups_) {
      for (std::size_t i = 0; i < group.members.size(); ++i) add_difference(group, i);
      if (group.plan->one_core_type) expect_pinned_throughout(group, process_time);
    }
    for (Sentinel& sentinel : sentinels_) expect_attached(sentinel);
  }

 private:
  struct Member {
    int descriptor;
    std::uint64_t enabled_at_last_read = 0;
    KernelCount added;  // What is in the reading.
  };
  struct Group {
    const PerfGroup* plan;
    CpuId cpu;
    std::size_t first_reading;
    std::vector<Member> members;
  };
  /// One group of a CPU, which stands for all of them.
  struct Sentinel {
    CpuId cpu;
    std::size_t group;
    std::optional<std::uint64_t> enabled_while_running;
  };

  void log(char direction, const Group& group, std::size_t member, std::uint64_t value, std::string_view what,
           int error) {
    if (!bus_.tracing()) return;
    const PerfEvent& event = group.plan->events[member];
    bus_.log(fmt::format("{} perf {} {:#x} {:#x}", direction, group.cpu < 0 ? "process" : std::to_string(group.cpu),
                         event.type, value),
             fmt::format("{} {}", what, event.name), error);
  }

  [[nodiscard]] perf_event_attr counting_attr(const PerfGroup& group, const PerfEvent& event) const {
    const bool leads = &event == &group.events.front();
    perf_event_attr attr = attr_of(event);
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.disabled = leads;
    attr.enable_on_exec = leads && group.cpu < 0 && target_.starts_at_exec;
    attr.inherit = group.cpu < 0;
    // Time on other types of core looks like time lost to other events; a pinned group fails rather than lose any.
    attr.pinned = leads && group.one_core_type;
    return attr;
  }

  /// A dry run opens its events too, so that the kernel has its say, and never enables them.
  int open_descriptor(const PerfEvent& event, const perf_event_attr& attr, int pid, CpuId cpu, int leader) {
    if (lacks_rights_) return 0;
    const int descriptor = machine_.perf_open(attr, pid, cpu, leader);
    if (descriptor >= 0) descriptors_.push_back(descriptor);
    if (!bus_.dry_run() || (descriptor != -EACCES && descriptor != -EPERM)) return descriptor;
    bus_.comment(fmt::format("{}cannot count {} through perf: {}", real_run_refused, event.name,
                             perf_cause(machine_, -descriptor, pid < 0 ? cpu : -1)));
    lacks_rights_ = true;
    return 0;
  }

  Group open(const PerfGroup& plan, CpuId cpu, std::size_t first_reading) {
    Group group{&plan, cpu, first_reading};
    const int pid = plan.cpu < 0 ? target_.pid : -1;
    for (const PerfEvent& event : plan.events) {
      const perf_event_attr attr = counting_attr(plan, event);
      const int leader = group.members.empty() ? -1 : group.members.front().descriptor;
      const int descriptor = open_descriptor(event, attr, pid, cpu, leader);
      const int error = std::max(-descriptor, 0);
      log('W', group, group.members.size(), event.config,
          fmt::format("open config1={:#x} config2={:#x}{}{}{}", event.config1, event.config2, event.user ? " usr" : "",
                      event.kernel ? " os" : "", event.precise ? " precise_ip=2" : ""),
          error);
      if (error != 0) {
        refuse("cannot count {} through perf: {}", event.name, perf_cause(machine_, attr, error, plan.cpu));
      }
      group.members.push_back({descriptor});
    }
    return group;
  }

  void fail(const Group& group, Status status, const std::string& problem) {
    report(problem);
    if (group.plan == &witness_plan_) return;
    for (Reading& reading : std::span(readings_).subspan(group.first_reading, group.members.size())) {
      reading.status = worse(reading.status, status);
    }
  }

  void control(const Group& group, unsigned long request, std::string_view what) {
    if (target_.starts_at_exec && group.plan->cpu < 0) return;
    const PerfEvent& leader = group.plan->events.front();
    const int error = bus_.dry_run() ? 0 : machine_.perf_ioctl(group.members.front().descriptor, request, 0);
    log('W', group, 0, leader.config, what, error);
    if (error != 0) {
      fail(group, Status::access_failed, fmt::format("cannot {} {}: {}", what, leader.name, error_text(error)));
    }
  }

  std::optional<KernelCount> read(const Group& group, std::size_t member, std::string_view what) {
    std::array<std::uint64_t, 3> words{};
    const long size = machine_.perf_read(group.members[member].descriptor, words);
    const int error = size < 0 ? static_cast<int>(-size) : 0;
    log('R', group, member, words[0], what, error);
    if (size == sizeof words) return KernelCount{words[0], words[1], words[2]};
    if (error == 0) {
      lose_counters(group);
    } else {
      fail(group, Status::access_failed,
           fmt::format("cannot read {}: {}", group.plan->events[member].name, error_text(error)));
    }
    return std::nullopt;
  }

  std::optional<std::uint64_t> time_enabled(const Group& group) {
    const auto now = read(group, 0, "time of");
    return now ? std::optional(now->enabled) : std::nullopt;
  }

  void add_difference(Group& group, std::size_t index) {
    const PerfEvent& event = group.plan->events[index];
    if (event.event == no_event && index != 0) return;
    const auto now = read(group, index, "count of");
    if (!now) return;
    Member& member = group.members[index];
    Reading& reading = readings_[group.first_reading + index];
    member.enabled_at_last_read = now->enabled;
    long double count = now->count - member.added.count;
    const std::uint64_t running = now->running - member.added.running;
    const std::uint64_t enabled = group.plan->one_core_type ? running : now->enabled - member.added.enabled;
    if (machine_.unmodelled(member.descriptor)) reading.status = worse(reading.status, Status::unmodelled);
    if (running == 0 && enabled > 0) {  // This stretch is left to the next poll, which may be able to scale for it.
      reading.status = worse(reading.status, Status::not_counted);
      return;
    }
    member.added = *now;
    if (reading.status == Status::not_counted && !group.plan->one_core_type) reading.status = Status::ok;
    if (running < enabled) {
      reading.status = worse(reading.status, Status::estimated);
      count = count * enabled / running;
      reading.time_share = static_cast<double>(now->running) / static_cast<double>(now->enabled);
    }
    reading.value += count * event.scale;
    reading.counted += static_cast<Nanoseconds>(enabled);
  }

  void lose_counters(const Group& group) {
    fail(group, Status::not_counted,
         fmt::format("{} lost its counter to someone's pinned events", group.plan->events.front().name));
  }

  /// A pinned group that finds no counters fails, and a read says so. But the kernel forgets that when the task ends
  /// or the group is enabled again, and never tells it of a child. What remains is that the group's clock stood still.
  void expect_pinned_throughout(const Group& group, std::uint64_t process_time) {
    // Before Linux 6.2 software events have a clock of their own, which differs a little at each context switch.
    constexpr double nearly_all = 0.99;
    const auto enabled = static_cast<double>(group.members.front().enabled_at_last_read);
    if (enabled < nearly_all * static_cast<double>(process_time)) lose_counters(group);
  }

  void read_sentinels() {
    if (bus_.dry_run()) return;
    for (Sentinel& sentinel : sentinels_) sentinel.enabled_while_running = time_enabled(groups_[sentinel.group]);
  }

  /// The kernel detaches the events of a CPU that goes offline, for good. They read on with no error, but their clock
  /// stands still: it has not moved since the sentinel was read, although the group was running then.
  void expect_attached(Sentinel& sentinel) {
    const auto before = std::exchange(sentinel.enabled_while_running, std::nullopt);
    if (before != groups_[sentinel.group].members.front().enabled_at_last_read) return;
    for (const Group& group : groups_) {
      if (group.plan->cpu != sentinel.cpu) continue;
      fail(group, Status::cpu_offline, fmt::format("CPU {} went offline during the run", sentinel.cpu));
    }
  }

  Bus& bus_;
  Machine& machine_;
  PerfTarget target_;
  bool running_ = false;
  bool lacks_rights_ = false;  // In a dry run, which goes on without opening anything.
  std::vector<int> descriptors_;
  std::vector<Group> groups_;
  std::vector<Sentinel> sentinels_;
  const PerfGroup witness_plan_{.events = {dummy_event()}};
  std::optional<Group> witness_;  // It needs no counter, and so tells for how long the process ran.
};

}  // namespace

std::unique_ptr<Counters> perf_counters(Bus& bus, const Plan& plan, PerfTarget target) {
  auto counters = std::make_unique<PerfCounters>(bus, std::move(target));
  counters->open(plan);
  return counters;
}

}  // namespace pmukit
