#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/measure/engine/conditions/register_spans.hpp"
#include "pmukit/tools/measure/engine/conditions/uncore_domains.hpp"

namespace pmukit {

/// The clocks at which the runs of a measurement really went, and what held them back. It takes no counter and writes
/// nothing, so it fits beside any event.
class ClockWatch {
 public:
  /// A plain count has hardly an access to spare while its counters run.
  enum class Pace { sparing, close };

  /// With `registers` it reads MSRs; otherwise it has only perf and the kernel's files.
  ClockWatch(Host& host, const Placement& placement, bool registers);

  void begin(const PerfTarget& target);
  /// The uncore's clock has no free-running count, so it is sampled while the subject runs, whenever that is due.
  void start_sampling(Pace pace);
  [[nodiscard]] Nanoseconds next_sample() const;
  void sample();
  void end();

  /// Of the measured CPUs, while they were not idle.
  [[nodiscard]] std::optional<double> core_hz() const;
  /// Of the measured sockets.
  [[nodiscard]] std::optional<double> uncore_hz() const;
  /// What slowed the measured CPUs, a sentence each.
  [[nodiscard]] std::vector<std::string> throttling() const;

  struct Verdict {
    std::vector<std::string> broken;
    std::vector<std::string> unchecked;  ///< The words of --hold that nothing could confirm.
  };
  /// Whether the placement's --hold came true.
  [[nodiscard]] Verdict judge_hold() const;

 private:
  /// APERF and MPERF.
  struct BusyCounts {
    double cycles = 0, ticks = 0;
  };
  struct SampledUncore {
    UncoreDomain domain;
    bool measured = false;
    double cycles = 0, seconds = 0;
  };

  void watch_registers();
  void choose_uncores();
  void open_perf_clock(const PerfTarget& target);
  void take_perf_clock();
  void count_thermal_events(int sign);
  [[nodiscard]] std::optional<double> read_uncore_hz(const UncoreDomain& domain);
  /// Nothing if the time was too short to tell.
  [[nodiscard]] std::optional<double> hz_of(const BusyCounts& busy) const;
  void judge_cores(Verdict& verdict) const;
  void judge_uncores(Verdict& verdict) const;
  void judge_sleep(Verdict& verdict) const;

  Host& host_;
  const Placement& placement_;
  bool registers_;
  std::vector<CpuId> cpus_;  // None for a process that runs anywhere.
  std::vector<CpuId> one_per_package_;
  RegisterSpans spans_;
  Plan perf_plan_;
  std::unique_ptr<Counters> perf_;
  std::map<Scope, BusyCounts> busy_;
  std::optional<double> tsc_hz_;
  std::vector<SampledUncore> uncores_;
  std::map<std::string, std::int64_t> thermal_events_;  // By the kernel's file.
  bool modulated_ = false;
  Nanoseconds began_ = 0, sampled_ = 0, shortest_pause_ = 0;
};

/// Whether the kernel lets us count APERF and MPERF through perf.
[[nodiscard]] bool perf_offers_core_clock(Machine& machine);

}  // namespace pmukit
