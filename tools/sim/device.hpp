#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/sim/memory_model.hpp"

namespace pmukit::sim {

/// What one CPU has just done in one loop.
struct Activity {
  const SimCpu* cpu = nullptr;
  int pid = 0;
  bool kernel = false;
  const LoopModel* model = nullptr;
  double iterations = 0;
  Nanoseconds from = 0;  ///< It happened somewhere between these times.
  Nanoseconds to = 0;
  std::span<const Load* const> tagged;  ///< The loads that the load-latency facility followed.

  [[nodiscard]] double operator[](Signal signal) const { return iterations * model->per_iteration[signal]; }
};

/// The files of /sys, /proc and /dev, by path.
using Files = std::map<std::string, std::string>;

/// A device's answer to perf_event_open: an errno value, or the event's count since the machine started.
struct PerfSource {
  int error = 0;
  std::function<double()> total;  ///< Empty if the event has no model.
};

/// A part of the simulated hardware beside the cores.
class Device {
 public:
  virtual ~Device() = default;

  /// 0 or an errno value; nothing if the register is not this device's.
  [[nodiscard]] virtual std::optional<int> access(Access& access) = 0;
  virtual void observe(const Activity& activity) = 0;
  /// Time passes, whether or not anything runs.
  virtual void elapse(Nanoseconds time) = 0;
  [[nodiscard]] virtual bool unmodelled(const Register& counter) const = 0;
  /// Nothing if the attribute's type is none of this device's PMUs.
  [[nodiscard]] virtual std::optional<PerfSource> perf_source(const perf_event_attr& attr, CpuId cpu) = 0;
};

/// The devices of a machine, which add their own files. `spec` outlives them.
[[nodiscard]] std::vector<std::unique_ptr<Device>> make_devices(const Spec& spec, Files& files, std::uint64_t seed);

}  // namespace pmukit::sim
