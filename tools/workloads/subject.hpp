#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/workloads/timing.hpp"
#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit {

class LoadedKernel;
struct KernelOptions;

struct Outcome {
  int status = 0;  ///< As a shell gives it: 128 plus the signal, if one ended the run.
  std::optional<Nanoseconds> cpu_time;
  std::string flaw;  ///< Why what was measured is not a whole run of it.
  std::optional<WorkloadTiming> workload;
};

/// What is measured. It is made ready, pinned and held; it runs only once the counters do.
class Subject {
 public:
  virtual ~Subject() = default;

  [[nodiscard]] virtual PerfTarget target() const { return {}; }
  virtual void release() = 0;
  /// True once it has ended, its duration is over, or a signal has come; false at the deadline, by the machine's clock.
  [[nodiscard]] virtual bool wait_until(Nanoseconds deadline) = 0;
  /// Ends it if it still runs, and waits for it.
  [[nodiscard]] virtual Outcome finish() = 0;
};

/// A stretch of time, to which the other subjects add something that runs.
class TimedSubject : public Subject {
 public:
  TimedSubject(Machine& machine, std::optional<Nanoseconds> duration) : machine_(machine), duration_(duration) {}

  void release() override { end_ = duration_ ? machine_.now() + *duration_ : never; }
  [[nodiscard]] bool wait_until(Nanoseconds deadline) override;
  [[nodiscard]] Outcome finish() override;

 protected:
  /// Waits until `time` at the latest. True if what runs has ended.
  [[nodiscard]] virtual bool ended_by(Nanoseconds time) { return machine_.wait(-1, time); }

  Machine& machine_;

 private:
  std::optional<Nanoseconds> duration_;
  Nanoseconds end_ = never;
};

/// The half of the seam that runs subjects: on this computer, or in the simulator.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// Refuses, saying that it cannot do `what`, if the processes of this computer are out of its sight.
  virtual void expect_real_processes(std::string_view what) = 0;
  /// One copy on each CPU.
  [[nodiscard]] virtual std::unique_ptr<Subject> launch(const Workload& workload, std::span<const CpuId> cpus,
                                                        std::optional<Nanoseconds> duration) = 0;
  /// For many short runs on the same memory. Where memory is only modelled, each is simply launched.
  [[nodiscard]] virtual std::unique_ptr<LoadedKernel> load(const Workload& workload, const KernelOptions& options);

  /// A thread of this process, whose code is measured.
  struct Caller {
    int thread = 0;
    std::optional<Nanoseconds> duration;  ///< For how long it is to repeat its code.
    std::string stand_in;                 ///< The workload that runs in its place where its code cannot be seen.
    std::optional<Nanoseconds> stand_in_duration;
  };
  /// What the machine sees of the caller, pinned to `cpus` if there are any. It can be released again and again.
  [[nodiscard]] virtual std::unique_ptr<Subject> adopt(const Caller& caller, std::span<const CpuId> cpus) = 0;
};

inline constexpr std::string_view usual_stand_in = "mixed";

/// 128 plus the signal that has interrupted the measurement, or 0.
[[nodiscard]] int interrupted_status();

}  // namespace pmukit
