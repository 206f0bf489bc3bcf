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

/// A process with one copy of a program on each CPU. It keeps the clocks, and the load on its memory, that it finds
/// when it is released.
class SimMachine::Run final : public TimedSubject {
 public:
  Run(SimMachine& simulator, Program program, std::span<const CpuId> cpus, std::optional<Nanoseconds> duration,
      std::optional<Workload> workload = std::nullopt)
      : TimedSubject(simulator, duration),
        simulator_(simulator),
        workload_(std::move(workload)),
        pid_(simulator.next_pid_++) {
    process() = {std::move(program), {cpus.begin(), cpus.end()}};
  }
  ~Run() override { simulator_.processes_.erase(pid_); }

  [[nodiscard]] PerfTarget target() const override { return {pid_, true}; }

  void release() override {
    load();
    if (!std::exchange(released_, true)) simulator_.perf_.exec(pid_);
    TimedSubject::release();
  }

  Outcome finish() override {
    Nanoseconds used = 0;
    std::vector<ThreadReport> reports;
    for (const Thread& thread : std::exchange(process().threads, {}))
      used += reports.emplace_back(thread.report(simulator_.spec_.sockets)).progress.busy;
    Outcome outcome{interrupted_status(), used};
    if (workload_) outcome.workload.emplace(*workload_, reports);
    return outcome;
  }

 private:
  [[nodiscard]] Process& process() const { return simulator_.processes_[pid_]; }

  void load() {
    const Program& program = process().program;
    std::map<std::tuple<const CoreSpec*, int, double>, std::shared_ptr<const std::vector<LoopModel>>> models;
    process().threads.clear();
    for (const CpuId id : process().cpus) {
      const SimCpu& cpu = simulator_.spec_.cpus.at(id);
      const int home = program.nodes.empty() ? cpu.package : program.nodes.at(id);
      auto& loops = models[{cpu.spec, cpu.package, simulator_.clocks_->core_ghz(cpu)}];
      if (!loops)
        loops = std::make_shared<const std::vector<LoopModel>>(simulator_.model_program(process(), cpu, home));
      process().threads.emplace_back(cpu, pid_, loops, program.repeats, simulator_.random_.next());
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
  std::optional<Workload> workload_;
  int pid_;
  bool released_ = false;
};

double SimMachine::load_on(int socket) const {
  double bytes_per_second = 0;
  for (const auto& [pid, process] : processes_) {
    for (const Thread& thread : process.threads) {
      if (process.program.pace && thread.report(spec_.sockets).place.node == socket)
        bytes_per_second += thread.bytes_per_second();
    }
  }
  return bytes_per_second;
}

std::vector<LoopModel> SimMachine::model_program(const Process& process, const SimCpu& cpu, int home) const {
  const Surroundings surroundings{clocks_->core_ghz(cpu), usual_uncore_ghz / spec_.uncore_ghz[home],
                                  process.program.pace ? 0 : queue_wait_ns(load_on(home))};
  const auto in_package = [&](CpuId other) { return spec_.cpus[other].package == cpu.package; };
  const auto neighbours = std::count_if(process.cpus.begin(), process.cpus.end(), in_package);
  std::vector<LoopModel> models;
  for (Loop loop : process.program.loops) {
    loop.sockets_away = (home - cpu.package + spec_.sockets) % spec_.sockets;
    // The model of the caches knows one thread, while those of a load share the L3 and what the memory can deliver.
    if (process.program.pace) loop.bytes *= neighbours;
    double& cycles =
        models.emplace_back(model_loop(spec_, *cpu.spec, loop, surroundings)).per_iteration[Signal::cycles];
    if (!process.program.pace) continue;
    const double pace = std::min(*process.program.pace, saturated_bytes_per_second / static_cast<double>(neighbours));
    cycles = std::max(cycles, static_cast<double>(loop.stride) * surroundings.ghz * second / pace);
  }
  return models;
}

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
  return std::make_unique<Run>(*this, std::move(program), cpus, duration, workload);
}

std::unique_ptr<Subject> SimMachine::adopt(const Caller& caller, std::span<const CpuId> cpus) {
  if (cpus.empty()) cpus = {&spec_.cpus[0].id, 1};
  const std::string_view text = caller.stand_in.empty() ? usual_stand_in : caller.stand_in;
  return launch(parse_workload(text, probe_topology(*this), cpus[0]), cpus,
                caller.duration ? caller.duration : caller.stand_in_duration);
}

}  // namespace pmukit::sim
