// How the simulator runs subjects.
#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"

namespace pmukit::sim {
namespace {

/// Short steps keep a simulation open to Ctrl-C.
constexpr Nanoseconds longest_sleep = second;

}  // namespace

/// A process with one copy of a program on each CPU.
class SimMachine::Run final : public TimedSubject {
 public:
  Run(SimMachine& simulator, Program program, std::span<const CpuId> cpus, std::optional<Nanoseconds> duration)
      : TimedSubject(simulator, duration),
        simulator_(simulator),
        program_(std::move(program)),
        cpus_(cpus.begin(), cpus.end()),
        pid_(simulator.next_pid_++) {
    load();
  }
  ~Run() override { simulator_.processes_.erase(pid_); }

  [[nodiscard]] PerfTarget target() const override { return {pid_, true}; }

  void release() override {
    if (process().running) {
      load();
    } else {
      simulator_.perf_.exec(pid_);
    }
    process().running = true;
    TimedSubject::release();
  }

  Outcome finish() override {
    Nanoseconds used = 0;
    for (const Thread& thread : process().threads) used += thread.time_used();
    process().threads.clear();
    return {interrupted_status(), used};
  }

 private:
  [[nodiscard]] Process& process() const { return simulator_.processes_[pid_]; }

  void load() {
    const Spec& spec = simulator_.spec_;
    process().threads.clear();
    for (const CpuId id : cpus_) {
      const SimCpu& cpu = spec.cpus.at(id);
      auto& loops = models_[cpu.spec];
      if (!loops) {
        loops = std::make_shared<std::vector<LoopModel>>();
        for (const Loop& loop : program_.loops) loops->push_back(model_loop(spec, *cpu.spec, loop));
      }
      process().threads.emplace_back(spec, cpu, pid_, loops, program_.repeats, simulator_.random_.next());
    }
  }

  bool ended_by(Nanoseconds time) override {
    const Nanoseconds deadline = std::min(time, simulator_.now_ + longest_sleep);
    for (;;) {
      Nanoseconds left = 0;
      for (const Thread& thread : process().threads) left = std::max(left, thread.time_left());
      if (left == 0 || simulator_.now_ >= deadline) return left == 0;
      simulator_.sleep_until(std::min(simulator_.now_ + left, deadline));
    }
  }

  SimMachine& simulator_;
  Program program_;
  std::vector<CpuId> cpus_;
  int pid_;
  std::map<const CoreSpec*, std::shared_ptr<std::vector<LoopModel>>> models_;
};

bool SimMachine::wait(int descriptor, Nanoseconds time) {
  // What happens outside the simulation takes none of its time.
  if (descriptor >= 0) return wait_for(descriptor, longest_sleep);
  sleep_until(std::min(time, now_ + longest_sleep));
  return false;
}

void SimMachine::run_in_background(Program program, std::span<const CpuId> cpus) {
  background_.emplace_back(std::make_unique<Run>(*this, std::move(program), cpus, std::nullopt))->release();
}

void SimMachine::expect_real_processes(std::string_view what) {
  refuse("a simulated machine cannot {}.\nUse --workload mixed, chase:SIZE or stream:SIZE.", what);
}

std::unique_ptr<Subject> SimMachine::launch(const Workload& workload, std::span<const CpuId> cpus,
                                            std::optional<Nanoseconds> duration) {
  Program program = to_program(workload);
  if (duration) program.repeats = Workload::endless;
  return std::make_unique<Run>(*this, std::move(program), cpus, duration);
}

std::unique_ptr<Subject> SimMachine::adopt(const Caller& caller, std::span<const CpuId> cpus) {
  if (cpus.empty()) cpus = {&spec_.cpus[0].id, 1};
  const std::string_view text = caller.stand_in.empty() ? usual_stand_in : caller.stand_in;
  return launch(parse_workload(text, probe_topology(*this), cpus[0]), cpus,
                caller.duration ? caller.duration : caller.stand_in_duration);
}

}  // namespace pmukit::sim
