#pragma once

#include <map>
#include <vector>

#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// The clocks of cores and uncores, and idle states: the kernel's files that set them, and the registers that tell
/// what came of it. A core runs at its nominal clock unless a limit forces another; nothing goes into turbo by itself.
class Clocks final : public Device {
 public:
  Clocks(Spec& spec, Files& files);

  [[nodiscard]] double core_ghz(const SimCpu& cpu) const;
  /// To be called after each write to a file.
  void file_changed(const std::string& path);

  std::optional<int> access(Access& access) override;
  void observe(const Activity& activity) override;
  void elapse(Nanoseconds time) override { now_ += time; }
  [[nodiscard]] bool unmodelled(const Register& /*counter*/) const override { return false; }
  std::optional<PerfSource> perf_source(const perf_event_attr& attr, CpuId cpu) override;

 private:
  /// In ticks of the time-stamp counter, but for the first two.
  struct CpuClock {
    double ghz = 0;
    double cycles = 0;
    double busy = 0;
    double asleep = 0;
    double idle_when_settled = 0;
    bool may_sleep = true;
  };

  void add_cpu_files(const SimCpu& cpu);
  void add_perf_files();
  void set_uncore_limits(int socket, std::uint64_t limits);
  [[nodiscard]] double ticks() const { return static_cast<double>(now_) * spec_.ghz; }
  /// Brings the time asleep up to now.
  double settle(CpuId cpu);
  [[nodiscard]] std::optional<double> free_running(CpuId cpu, std::uint64_t address);

  Spec& spec_;
  Files& files_;
  std::string uncore_interface_;  // "register", "files", or empty where the uncore has no clock of its own.
  std::vector<CpuClock> cpus_;
  std::vector<std::uint64_t> uncore_limits_;
  std::map<Register, std::uint64_t> written_;
  Nanoseconds now_ = 0;
};

}  // namespace pmukit::sim
