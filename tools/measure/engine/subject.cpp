#include "pmukit/tools/measure/engine/subject.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/child.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

int interrupted_status() { return interruption().signal != 0 ? 128 + interruption().signal : 0; }

/// Passing time, to which the others add something that runs.
class TimedSubject : public Subject {
 public:
  TimedSubject(Machine& machine, std::optional<Nanoseconds> duration) : machine_(machine), duration_(duration) {}

  void release() override { end_ = duration_ ? machine_.now() + *duration_ : never; }
  Outcome finish() override { return {interrupted_status()}; }

  bool wait_until(Nanoseconds deadline) final {
    while (interruption().signal == 0) {
      // Short steps keep a simulation open to Ctrl-C.
      const Nanoseconds step = machine_.simulated() ? machine_.now() + second : never;
      if (ended_by(std::min({deadline, end_, step})) || machine_.now() >= end_) return true;
      if (machine_.now() >= deadline) return false;
    }
    return true;
  }

 protected:
  virtual bool ended_by(Nanoseconds time) {
    if (machine_.simulated()) {
      machine_.sleep_until(time);
    } else {
      wait_for(-1, time - machine_.now());
    }
    return false;
  }

  Machine& machine_;

 private:
  std::optional<Nanoseconds> duration_;
  Nanoseconds end_ = never;
};

class ProcessSubject final : public TimedSubject {
 public:
  ProcessSubject(Machine& machine, std::optional<Nanoseconds> duration, bool is_command,
                 const std::function<void(const std::function<void()>&)>& body)
      : TimedSubject(machine, duration), is_command_(is_command), child_(body) {}

  // After an error of ours, a running command is only asked to end: it may have work to save.
  ~ProcessSubject() override {
    if (!is_command_ || !released_ || child_.pid() < 0) return;
    kill(child_.pid(), SIGTERM);
    child_.abandon();
  }

  [[nodiscard]] PerfTarget target() const override { return {child_.pid(), is_command_}; }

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
    Outcome outcome = child_.reap();
    if (cut_short || first.signal != 0) outcome.status = interrupted_status();
    return outcome;
  }

 private:
  bool ended_by(Nanoseconds time) override { return wait_for(child_.ended(), time - machine_.now()); }

  bool is_command_;
  bool released_ = false;
  Child child_;
};

class SimulatedSubject final : public TimedSubject {
 public:
  SimulatedSubject(sim::SimMachine& simulator, std::optional<Nanoseconds> duration, int pid)
      : TimedSubject(simulator, duration), simulator_(simulator), pid_(pid) {}
  ~SimulatedSubject() override {
    if (pid_ != 0) simulator_.reap(pid_);
  }

  [[nodiscard]] PerfTarget target() const override { return {pid_, true}; }
  Outcome finish() override { return {interrupted_status(), simulator_.reap(std::exchange(pid_, 0))}; }

  void release() override {
    simulator_.release(pid_);
    TimedSubject::release();
  }

 private:
  bool ended_by(Nanoseconds time) override { return simulator_.wait(pid_, time); }

  sim::SimMachine& simulator_;
  int pid_;
};

bool is_program(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

void expect_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (is_program(name)) return;
    bad_input("cannot run '{}': {}", name,
              access(name.c_str(), F_OK) == 0 ? "it is not executable" : error_text(errno));
  }
  const char* path = getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    if (is_program(fmt::format("{}/{}", folder.empty() ? "." : folder, name))) return;
  }
  bad_input("cannot run '{}': it is not found in PATH", name);
}

}  // namespace

void check_subject(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus) {
  if (!spec.is_process() && !spec.duration && !host.bus().dry_run()) {
    bad_input("there is nothing to measure. Give a command after --, or --workload NAME, or --duration SECONDS");
  }
  if (!spec.command.empty() && !spec.workload.empty()) bad_input("give a command or --workload, not both");
  if (!spec.workload.empty()) std::ignore = parse_workload(spec.workload, host.topology(), host.topology().cpus[0].id);
  if (host.bus().dry_run() || !spec.is_process()) return;
  if (!spec.command.empty() && host.simulator() != nullptr) {
    refuse("a simulated machine cannot run '{}'.\nUse --workload mixed, chase:SIZE or stream:SIZE.", spec.command[0]);
  }
  if (!spec.command.empty()) expect_program(spec.command[0]);
  if (cpus.empty()) return;
  const std::vector<CpuId> runnable = host.machine().runnable_cpus();
  std::vector<CpuId> outside;
  std::set_difference(cpus.begin(), cpus.end(), runnable.begin(), runnable.end(), std::back_inserter(outside));
  if (!outside.empty()) {
    refuse(
        "cannot run on CPU {}: it is outside this cpuset, which has {}.\nChoose among those, or watch it with "
        "--duration alone.",
        format_list(outside), format_list(runnable));
  }
}

std::unique_ptr<Subject> launch(Host& host, Workload workload, std::span<const CpuId> cpus,
                                std::optional<Nanoseconds> duration) {
  if (host.bus().dry_run()) return std::make_unique<TimedSubject>(host.machine(), 0);
  if (duration) workload.repeats = Workload::endless;
  if (sim::SimMachine* simulator = host.simulator()) {
    return std::make_unique<SimulatedSubject>(*simulator, duration, simulator->spawn(to_program(workload), cpus));
  }
  return std::make_unique<ProcessSubject>(host.machine(), duration, false,
                                          [&](const auto& gate) { run_workload(workload, cpus, gate); });
}

std::unique_ptr<Subject> launch(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus) {
  if (host.bus().dry_run()) return std::make_unique<TimedSubject>(host.machine(), 0);
  if (spec.custom) return spec.custom(host, cpus);
  if (!spec.workload.empty())
    return launch(host, parse_workload(spec.workload, host.topology(), cpus[0]), cpus, spec.duration);
  if (spec.command.empty()) return std::make_unique<TimedSubject>(host.machine(), spec.duration);
  return std::make_unique<ProcessSubject>(host.machine(), spec.duration, true, [&](const auto& gate) {
    pin_to(cpus);
    exec_command(spec, gate);
  });
}

}  // namespace pmukit
