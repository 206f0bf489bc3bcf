#include "pmukit/tools/measure/engine/native_launcher.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/tools/measure/engine/child.hpp"
#include "pmukit/tools/measure/engine/family_watch.hpp"
#include "pmukit/tools/measure/engine/kernel_process.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

class ProcessSubject : public TimedSubject {
 public:
  enum class Kind { command, workload };

  ProcessSubject(Machine& machine, std::optional<Nanoseconds> duration, Kind kind,
                 const std::function<void(const std::function<void()>&)>& body)
      : TimedSubject(machine, duration), is_command_(kind == Kind::command), child_(body) {}

  // After an error of ours, a running command is only asked to end: it may have work to save.
  ~ProcessSubject() override {
    if (!is_command_ || !released_ || child_.pid() < 0) return;
    kill(child_.pid(), SIGTERM);
    child_.abandon();
  }

  [[nodiscard]] PerfTarget target() const override { return {child_.pid(), is_command_}; }

  void watch_family(std::span<const CpuId> cpus) { family_.emplace(machine_, child_.pid(), cpus); }

  void release() override {
    child_.release(is_command_);
    released_ = true;
    TimedSubject::release();
  }

  Outcome finish() override {
    const Interruption first = interruption();
    const bool cut_short = !wait_for(child_.ended(), 0);
    if (cut_short && !first.from_terminal) kill(child_.pid(), first.signal != 0 ? first.signal : SIGTERM);
    // A command may have work to save, so it is never killed; one more signal stops our waiting.
    while (!wait_for(child_.ended(), second)) {
      if (interruption().count == first.count) continue;
      child_.abandon();
      return {interrupted_status()};
    }
    const auto flaw = !family_ ? std::nullopt : cut_short || first.signal != 0 ? family_->strayed() : family_->flaw();
    Outcome outcome = child_.reap();
    if (flaw) outcome.flaw = *flaw;
    if (cut_short || first.signal != 0) outcome.status = interrupted_status();
    return outcome;
  }

 private:
  bool ended_by(Nanoseconds time) override { return machine_.wait(child_.ended(), time); }

  bool is_command_;
  bool released_ = false;
  Child child_;
  std::optional<FamilyWatch> family_;
};

class WorkloadProcess final : public ProcessSubject {
 public:
  WorkloadProcess(Machine& machine, std::optional<Nanoseconds> duration, const Workload& workload,
                  std::span<const CpuId> cpus, const ReportBoard& reports)
      : ProcessSubject(machine, duration, Kind::workload,
                       [&](const auto& gate) { run_workload(workload, cpus, reports, gate); }),
        workload_(workload),
        reports_(reports) {}

  Outcome finish() override {
    Outcome outcome = ProcessSubject::finish();
    outcome.workload = reports_.timing(workload_);
    return outcome;
  }

 private:
  Workload workload_;
  ReportBoard reports_;
};

/// It runs when it likes; all there is to wait for is its duration.
class CallingThread final : public TimedSubject {
 public:
  CallingThread(Machine& machine, const Launcher::Caller& caller)
      : TimedSubject(machine, caller.duration), thread_(caller.thread), repeats_(caller.duration.has_value()) {}

  [[nodiscard]] PerfTarget target() const override { return {thread_}; }
  bool wait_until(Nanoseconds deadline) override { return !repeats_ || TimedSubject::wait_until(deadline); }

 private:
  int thread_;
  bool repeats_;
};

class RunningProcesses final : public Subject {
 public:
  RunningProcesses(Machine& machine, std::vector<int> pids, std::unique_ptr<Subject> timer)
      : machine_(machine), pids_(std::move(pids)), timer_(std::move(timer)) {}

  [[nodiscard]] PerfTarget target() const override {
    PerfTarget target;
    for (const int pid : pids_) {
      for (const int thread : threads_of(pid)) target.running_threads.push_back(thread);
    }
    return target;
  }

  void release() override { timer_->release(); }
  Outcome finish() override { return {timer_->finish().status}; }

  bool wait_until(Nanoseconds deadline) override {
    // They are not our children, so nothing tells us when they end.
    constexpr Nanoseconds between_looks = 10 * millisecond;
    while (!timer_->wait_until(std::min(deadline, next_look_))) {
      const Nanoseconds now = machine_.now();
      if (now >= next_look_ && std::none_of(pids_.begin(), pids_.end(), is_running)) break;
      if (now >= next_look_) next_look_ = now + between_looks;
      if (now >= deadline) return false;
    }
    return true;
  }

 private:
  Machine& machine_;
  std::vector<int> pids_;
  std::unique_ptr<Subject> timer_;
  Nanoseconds next_look_ = 0;
};

class NativeLauncher final : public Launcher {
 public:
  explicit NativeLauncher(Machine& machine) : machine_(machine) {}

  void expect_real_processes(std::string_view /*what*/) override {}

  std::unique_ptr<Subject> launch(const Workload& given, std::span<const CpuId> cpus,
                                  std::optional<Nanoseconds> duration) override {
    Workload workload = given;
    if (duration) workload.repeats = Workload::endless;
    return std::make_unique<WorkloadProcess>(machine_, duration, workload, cpus, ReportBoard(cpus.size()));
  }

  std::unique_ptr<LoadedKernel> load(const Workload& workload, const KernelOptions& options) override {
    return load_in_process(machine_, workload, options);
  }

  std::unique_ptr<Subject> adopt(const Caller& caller, std::span<const CpuId> cpus) override {
    if (!caller.stand_in.empty()) bad_input("measure your own code, or a command or workload, not both");
    if (const int error = cpus.empty() ? 0 : set_affinity(cpus, caller.thread))
      refuse("cannot run on CPU {}: {}", format_list(cpus), error_text(error));
    return std::make_unique<CallingThread>(machine_, caller);
  }

 private:
  Machine& machine_;
};

}  // namespace

std::unique_ptr<Launcher> native_launcher(Machine& machine) { return std::make_unique<NativeLauncher>(machine); }

std::unique_ptr<Subject> launch_command(Machine& machine, const SubjectSpec& spec, std::span<const CpuId> cpus) {
  auto command =
      std::make_unique<ProcessSubject>(machine, spec.duration, ProcessSubject::Kind::command, [&](const auto& gate) {
        pin_to(cpus);
        exec_command(spec, gate);
      });
  command->watch_family(cpus);
  return command;
}

std::unique_ptr<Subject> attach(Machine& machine, const SubjectSpec& spec, std::unique_ptr<Subject> timer) {
  return std::make_unique<RunningProcesses>(machine, spec.pids, std::move(timer));
}

}  // namespace pmukit
