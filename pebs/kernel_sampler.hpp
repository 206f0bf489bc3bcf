#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/pebs/perf_data/header.hpp"
#include "pmukit/pebs/ring_buffer.hpp"

namespace pmukit {

/// An event to sample, and how far the kernel may talk us down.
struct SampledEvent {
  ProfileEvent profile;
  std::vector<CpuId> cpus;
  std::optional<std::size_t> leader;  ///< An earlier event, with the same CPUs.
  unsigned least_precision = 0;
};

/// What an event did, over all its CPUs and threads.
struct SamplingTotals {
  std::uint64_t lost = 0;    ///< 0 before Linux 6.0.
  double running_share = 1;  ///< The part of the time in which it had a counter.
  bool unmodelled = false;
};

/// "config1=0x1e sample_freq=4000 sample_type=IP|TID ...", in the names of perf_event_attr.
[[nodiscard]] std::string describe_attr(const perf_event_attr& attr);

/// Samples through perf_event_open, with one ring for each CPU. The kernel owns the PEBS buffer: only it can map one.
class KernelSampler {
 public:
  /// Opens the events, stopped, for each of `tasks`; -1 stands for all that runs on the CPUs. In a dry run it only
  /// logs them. `ring_bytes` is a power of two, or 0 for as much as is sensible and allowed.
  KernelSampler(Bus& bus, std::vector<SampledEvent> events, const std::vector<int>& tasks, std::size_t ring_bytes);

  /// As they were opened in the end, with their IDs.
  [[nodiscard]] const std::vector<SampledEvent>& events() const { return events_; }
  /// What the kernel would not give.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  /// Events that start at exec are left to the kernel.
  void start();
  void stop();
  /// Gives `take` the records that have come, a ring at a time. Returns how full the fullest was, from 0 to 1.
  double drain(const std::function<void(std::string_view records)>& take);
  [[nodiscard]] SamplingTotals totals(std::size_t event);

 private:
  struct Closer {
    Machine& machine;
    std::vector<int> descriptors;
    ~Closer();
  };
  struct Opened {
    std::size_t event;
    int task;
    CpuId cpu;
    int descriptor;
  };

  void open(std::size_t index, int task, CpuId cpu, std::map<std::size_t, int>& leaders);
  [[nodiscard]] bool settle_for_less(SampledEvent& event, int error);
  void drop_what_the_kernel_lacks();
  void attach_ring(const Opened& opened);
  void log(const Opened& opened, std::string_view what, int error);
  void control(unsigned long request, const char* what);

  Bus& bus_;
  Machine& machine_;
  std::vector<SampledEvent> events_;
  std::size_t ring_bytes_;
  bool may_shrink_;
  Closer closer_;
  std::vector<Opened> opened_;
  std::map<CpuId, std::pair<int, RingBuffer>> rings_;
  std::string records_;
  std::vector<std::string> notes_;
};

}  // namespace pmukit
