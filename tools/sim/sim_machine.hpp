#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>

#include "pmukit/msr/machine.hpp"
#include "pmukit/tools/sim/clocks.hpp"
#include "pmukit/tools/sim/core_pmus.hpp"
#include "pmukit/tools/sim/perf_events.hpp"
#include "pmukit/tools/sim/threads.hpp"
#include "pmukit/tools/workloads/subject.hpp"

namespace pmukit::sim {

/// A strict model of a machine's registers and of the kernel's files, in virtual time. It proves logic, not silicon.
class SimMachine : public Machine, public Launcher {
 public:
  /// `text` as for load_spec().
  explicit SimMachine(std::string_view text, std::uint64_t seed = 1);

  int access(Access& access, MsrDriver driver) override;
  int msr_batch(std::span<MsrBatchOperation> operations) override;
  bool with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) override;
  std::optional<std::string> read_file(const std::string& path) override;
  int write_file(const std::string& path, const std::string& text) override;
  bool can_write(const std::string& path) override { return spec_.root && files_.contains(path); }
  std::vector<std::string> list(const std::string& folder) override;
  std::optional<std::string> local_path(const std::string& /*path*/) override { return std::nullopt; }
  std::vector<CpuId> runnable_cpus() override;
  Nanoseconds now() override { return now_; }
  Nanoseconds time_of(clockid_t clock) override { return clock == CLOCK_THREAD_CPUTIME_ID ? 0 : now_; }
  bool wait(int descriptor, Nanoseconds time) override;
  /// pmukit itself runs on none of the simulated CPUs.
  std::vector<CpuId> bound_cpus() override { return runnable_cpus(); }
  int bind_to(std::span<const CpuId> /*cpus*/) override { return 0; }

  int perf_open(const perf_event_attr& attr, int pid, CpuId cpu, int group) override;
  int perf_ioctl(int descriptor, unsigned long request, unsigned long argument) override;
  long perf_read(int descriptor, std::span<std::uint64_t> words) override;
  void* perf_map(int descriptor, std::size_t bytes) override { return perf_.map(descriptor, bytes); }
  void perf_close(int descriptor) override { perf_.close(descriptor); }

  [[nodiscard]] bool simulated() const override { return true; }
  bool unmodelled(const Register& counter) override;
  bool unmodelled(int perf_descriptor) override { return perf_.unmodelled(perf_descriptor); }

  void expect_real_processes(std::string_view what) override;
  std::unique_ptr<Subject> launch(const Workload& workload, std::span<const CpuId> cpus,
                                  std::optional<Nanoseconds> duration) override;
  std::unique_ptr<Subject> adopt(const Caller& caller, std::span<const CpuId> cpus) override;

  /// Someone else's program, which runs from now on.
  void run_in_background(Program program, std::span<const CpuId> cpus);
  /// Lets virtual time pass.
  virtual void sleep_until(Nanoseconds time);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  /// Tests change these to put the kernel in lockdown, and the like. /dev/cpu/msr_allowlist limits msr-safe.
  [[nodiscard]] Files& files() { return files_; }
  [[nodiscard]] const std::vector<std::string>& hazards() const { return cores_.hazards(); }
  /// An access that takes no time and needs no permission, as the kernel's or firmware's.
  int access_directly(Access& access);

 private:
  class Run;
  struct Process {
    Program program;
    std::vector<CpuId> cpus;
    std::vector<Thread> threads;  ///< None until it is released.
  };

  void add_kernel_files();
  void set_online(CpuId cpu, bool online);
  [[nodiscard]] bool is_online(std::uint32_t cpu) const;
  [[nodiscard]] int driver_error(const Access& access) const;
  [[nodiscard]] std::optional<std::uint64_t> allowed_mask(std::uint64_t address) const;
  [[nodiscard]] int access_masked(Access& access, std::uint64_t mask);
  void advance(Nanoseconds time);
  [[nodiscard]] double load_on(int socket) const;
  [[nodiscard]] std::vector<LoopModel> model_program(const Process& process, const SimCpu& cpu, int home) const;

  Spec spec_;
  Files files_;
  std::set<CpuId> offline_;
  CorePmus cores_;
  std::vector<std::unique_ptr<Device>> devices_;
  Clocks* clocks_ = nullptr;  // One of the devices.
  PerfEvents perf_;
  std::map<int, Process> processes_;
  std::vector<std::unique_ptr<Subject>> background_;
  std::map<CpuId, double> busy_cycles_;
  Random random_;
  Nanoseconds now_ = 0;
  int next_pid_ = 4000;
};

}  // namespace pmukit::sim
