#pragma once

#include <linux/perf_event.h>

#include <map>
#include <span>

#include "pmukit/tools/sim/sampling.hpp"

namespace pmukit::sim {

/// The kernel's perf_event interface, with its rules and errors. It counts beside the registers, not through them.
class PerfEvents {
 public:
  PerfEvents(const Spec& spec, Files& files, const std::vector<std::unique_ptr<Device>>& devices)
      : spec_(spec), files_(files), devices_(devices), sampling_(spec, files) {}

  [[nodiscard]] int open(const perf_event_attr& attr, int pid, CpuId cpu, int group);
  [[nodiscard]] int ioctl(int descriptor, unsigned long request, unsigned long argument);
  [[nodiscard]] long read(int descriptor, std::span<std::uint64_t> words);
  [[nodiscard]] void* map(int descriptor, std::size_t bytes);
  void close(int descriptor);
  [[nodiscard]] bool unmodelled(int descriptor) const;

  void exec(int pid);
  void observe(const Activity& activity);
  void elapse(Nanoseconds time);

 private:
  struct Event {
    perf_event_attr attr;
    int pid;
    CpuId cpu;
    int leader;
    const CoreSpec* core = nullptr;  // Null for software events and devices.
    PerfSource source;
    bool enabled = false;
    bool detached = false;
    bool failed = false;  // It is pinned and found no counters. Enabling it clears that.
    double count = 0;
    double source_total = 0;
    double time_enabled = 0;
    double time_running = 0;
  };

  [[nodiscard]] int check_permission(const Event& event) const;
  [[nodiscard]] int check_core_event(const Event& event) const;
  [[nodiscard]] int attach_to_pmu(Event& event);
  [[nodiscard]] bool is_offline(CpuId cpu) const;
  void follow_hotplug();
  [[nodiscard]] bool is_on(const Event& event) const;
  [[nodiscard]] int general_counters_needed(const CoreSpec& core, const std::vector<const Event*>& events) const;
  [[nodiscard]] int general_counters_open(const CoreSpec& core, const std::vector<const Event*>& events) const;
  [[nodiscard]] double running_share(const Event& event, const SimCpu& cpu) const;

  const Spec& spec_;
  const Files& files_;
  const std::vector<std::unique_ptr<Device>>& devices_;
  std::map<int, Event> events_;
  Sampling sampling_;
  std::string online_;
  int next_descriptor_ = 1000;
};

}  // namespace pmukit::sim
