#include "pmukit/tools/measure/engine/conditions/clock_watch.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/condition_registers.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/conditions/hold.hpp"

namespace pmukit {
namespace {

/// The registers are read some microseconds apart, which over a shorter time would show in their ratios.
constexpr double shortest_clocked_seconds = 0.001;
/// The levels of hybrid parts are up to 87 MHz apart, and a bus clock may be 1% off.
constexpr double clock_step_hz = 45e6, clock_error = 0.01;
constexpr double most_sleep_when_awake = 0.01;

/// In the kernel's PMU "msr".
enum ClockEvent : std::size_t { tsc_event, aperf_event, mperf_event };

bool is_near(double hz, double wanted) { return std::abs(hz - wanted) <= clock_step_hz + clock_error * wanted; }

bool has_aperf_event(Machine& machine) {
  return machine.read_file(fmt::format("{}/msr/events/aperf", perf_pmu_folder)).has_value();
}

}  // namespace

bool perf_offers_core_clock(Machine& machine) {
  return has_aperf_event(machine) && try_perf(machine, -1, /*kernel_mode=*/true) == 0;
}

ClockWatch::ClockWatch(Host& host, const Placement& placement, bool registers)
    : host_(host), placement_(placement), registers_(registers), cpus_(placement.measured()), spans_(host.bus()) {
  std::set<int> packages;
  for (const CpuId cpu : cpus_) {
    if (packages.insert(host.topology().cpu(cpu).package).second) one_per_package_.push_back(cpu);
  }
  for (const CpuId cpu : one_per_package_) thermal_events_[cpu_file(cpu, "thermal_throttle/package_throttle_count")];
  for (const CpuId cpu : cpus_) thermal_events_[cpu_file(cpu, "thermal_throttle/core_throttle_count")];
  if (registers && !cpus_.empty()) watch_registers();
  choose_uncores();
}

void ClockWatch::watch_registers() {
  spans_.watch(msr(cpus_[0], ia32::time_stamp_counter));
  for (const CpuId cpu : cpus_) {
    spans_.watch(msr(cpu, ia32::aperf));
    spans_.watch(msr(cpu, ia32::mperf));
    if (placement_.conditions.hold.no_sleep) spans_.watch(msr(cpu, ia32::core_c6_residency));
  }
  for (const CpuId cpu : one_per_package_) {
    spans_.watch(msr(cpu, ia32::package_throttled_time));
    spans_.watch(msr(cpu, ia32::dram_throttled_time));
  }
  if (!placement_.conditions.hold.no_sleep) return;
  // These reads also wake each package, which may have gone to sleep before it was told not to.
  for (const UncoreDomain& die : uncore_domains(host_, placement_)) {
    if (die.cpu >= 0) spans_.watch(msr(die.cpu, ia32::package_c6_residency));
  }
}

// Of the clusters of a package, the first is one with cores.
void ClockWatch::choose_uncores() {
  std::set<int> seen;
  for (UncoreDomain& domain :
       registers_ ? uncore_domains(host_, placement_) : uncore_domains_in_files(host_.machine())) {
    const auto is_here = [&](CpuId cpu) { return host_.topology().cpu(cpu).package == domain.package; };
    const bool measured = seen.insert(domain.package).second &&
                          (cpus_.empty() || std::any_of(one_per_package_.begin(), one_per_package_.end(), is_here));
    if (measured || placement_.conditions.hold.uncore_hz) uncores_.push_back({std::move(domain), measured});
  }
}

void ClockWatch::open_perf_clock(const PerfTarget& target) {
  const auto type = has_aperf_event(host_.machine()) ? find_perf_pmu(host_.machine(), "msr") : std::nullopt;
  if (!type) return;
  const PerfGroup group{.events = {{tsc_event, "msr/tsc/", *type, tsc_event},
                                   {aperf_event, "msr/aperf/", *type, aperf_event},
                                   {mperf_event, "msr/mperf/", *type, mperf_event}}};
  // Someone who may not watch the CPU of a pinned process may still follow the process.
  const bool on_cpus = !cpus_.empty() && try_perf(host_.machine(), cpus_[0], /*kernel_mode=*/true) == 0;
  perf_plan_ = {};
  perf_plan_.add_perf(group, on_cpus ? cpus_ : std::vector<CpuId>());
  try {
    perf_ = perf_counters(host_.bus(), perf_plan_, target);
  } catch (const Error&) {
    return;  // The clock is then unknown, which is no reason not to measure.
  }
  perf_->set_up();
  perf_->prime();
  perf_->start();
}

void ClockWatch::take_perf_clock() {
  perf_->stop();
  perf_->poll();
  for (const Reading& reading : perf_->readings()) {
    if (reading.status != Status::ok) continue;
    const auto value = static_cast<double>(reading.value);
    if (reading.event == aperf_event) busy_[reading.scope].cycles += value;
    if (reading.event == mperf_event) busy_[reading.scope].ticks += value;
    if (reading.event == tsc_event && value > 0 && reading.counted > 0) tsc_hz_ = value / in_seconds(reading.counted);
  }
  perf_.reset();
}

void ClockWatch::count_thermal_events(int sign) {
  for (auto entry = thermal_events_.begin(); entry != thermal_events_.end();) {
    const auto count = to_number(host_.machine().read_file(entry->first).value_or(""), 10);
    entry->second += sign * static_cast<std::int64_t>(count.value_or(0));
    entry = count ? std::next(entry) : thermal_events_.erase(entry);
  }
}

void ClockWatch::begin(const PerfTarget& target) {
  count_thermal_events(-1);
  spans_.begin();
  if (cpus_.empty() || !spans_.moved(msr(cpus_[0], ia32::aperf))) open_perf_clock(target);
}

// The pauses grow with the run, so that one of a day has not many more samples than one of a second.
Nanoseconds ClockWatch::next_sample() const {
  return uncores_.empty() ? never : sampled_ + std::max(shortest_pause_, (sampled_ - began_) / 8);
}

std::optional<double> ClockWatch::read_uncore_hz(const UncoreDomain& domain) {
  const auto shown =
      domain.folder.empty() ? std::nullopt : read_hz(host_.machine(), domain.folder + "current_freq_khz");
  if (shown || domain.cpu < 0) return shown;
  const auto status = host_.bus().try_read(msr(domain.cpu, ia32::uncore_status), "MSR_UNCORE_PERF_STATUS");
  return static_cast<double>(ia32::uncore_ratio.get(status.value_or(0))) * ia32::hz_per_ratio;
}

void ClockWatch::sample() {
  const Nanoseconds before = std::exchange(sampled_, host_.machine().now());
  for (auto uncore = uncores_.begin(); uncore != uncores_.end();) {
    const double hz = read_uncore_hz(uncore->domain).value_or(0);
    uncore->cycles += hz * in_seconds(sampled_ - before);
    uncore->seconds += in_seconds(sampled_ - before);
    uncore = hz > 0 ? std::next(uncore) : uncores_.erase(uncore);
  }
}

void ClockWatch::start_sampling(Pace pace) {
  shortest_pause_ = pace == Pace::close ? 4 * millisecond : 600 * millisecond;
  began_ = sampled_ = host_.machine().now();
}

void ClockWatch::end() {
  sample();
  spans_.end();
  count_thermal_events(+1);
  if (perf_) take_perf_clock();
  if (!registers_ || cpus_.empty()) return;
  for (const CpuId cpu : cpus_) {
    const auto cycles = spans_.moved(msr(cpu, ia32::aperf));
    const auto ticks = spans_.moved(msr(cpu, ia32::mperf));
    if (cycles && ticks) busy_[Scope::cpu(cpu)] = {*cycles, *ticks};
  }
  if (const auto rate = spans_.per_second(msr(cpus_[0], ia32::time_stamp_counter)); rate > 0.0) tsc_hz_ = rate;
  const auto modulation = host_.bus().try_read(msr(cpus_[0], ia32::clock_modulation), "IA32_CLOCK_MODULATION");
  modulated_ = modulated_ || ia32::modulation_on.get(modulation.value_or(0)) != 0;
}

std::optional<double> ClockWatch::hz_of(const BusyCounts& busy) const {
  if (!tsc_hz_ || busy.cycles == 0 || busy.ticks <= shortest_clocked_seconds * *tsc_hz_) return std::nullopt;
  return std::round(*tsc_hz_ * busy.cycles / busy.ticks);
}

std::optional<double> ClockWatch::core_hz() const {
  BusyCounts all;
  for (const auto& [scope, busy] : busy_) all = {all.cycles + busy.cycles, all.ticks + busy.ticks};
  return hz_of(all);
}

std::optional<double> ClockWatch::uncore_hz() const {
  double cycles = 0, seconds = 0;
  for (const SampledUncore& uncore : uncores_) {
    cycles += uncore.measured ? uncore.cycles : 0;
    seconds += uncore.measured ? uncore.seconds : 0;
  }
  return seconds > 0 ? std::optional(std::round(cycles / seconds)) : std::nullopt;
}

std::vector<std::string> ClockWatch::throttling() const {
  std::vector<std::string> findings;
  for (const CpuId cpu : one_per_package_) {
    for (const auto& [address, part] :
         {std::pair{ia32::package_throttled_time, "socket"}, {ia32::dram_throttled_time, "the memory of socket"}}) {
      if (spans_.moved(msr(cpu, address)) > 0.0)
        findings.push_back(
            fmt::format("a power limit throttled {} {} during the run", part, host_.topology().cpu(cpu).package));
    }
  }
  const auto hot =
      std::find_if(thermal_events_.begin(), thermal_events_.end(), [](const auto& one) { return one.second > 0; });
  if (hot != thermal_events_.end())
    findings.push_back(fmt::format("heat throttled the CPU during the run: {} rose by {}", hot->first, hot->second));
  if (modulated_) findings.push_back(fmt::format("clock modulation (MSR 0x19a) throttles CPU {}", cpus_[0]));
  return findings;
}

void ClockWatch::judge_cores(Verdict& verdict) const {
  const Hold& hold = placement_.conditions.hold;
  if (hold.core_hz && !core_hz()) verdict.unchecked.emplace_back("core");
  if (hold.no_turbo && !core_hz()) verdict.unchecked.emplace_back("no-turbo");
  for (const auto& [scope, busy] : busy_) {
    const auto hz = hz_of(busy);
    if (!hz || (!hold.core_hz && !hold.no_turbo)) continue;
    const CpuId cpu = scope.level == Scope::Level::cpu ? scope.number : 0;
    const double base = read_hz(host_.machine(), cpu_file(cpu, "cpufreq/base_frequency")).value_or(tsc_hz_.value_or(0));
    const double wanted = hold.core_hz.value_or(std::min(*hz, base));
    if (is_near(*hz, wanted)) continue;
    verdict.broken.push_back(fmt::format("the core's clock was not held: {} ran at {}, not at {}{}", to_string(scope),
                                         gigahertz(*hz), gigahertz(wanted), hold.core_hz ? "" : " or less"));
    return;
  }
}

void ClockWatch::judge_uncores(Verdict& verdict) const {
  const auto held = placement_.conditions.hold.uncore_hz;
  if (!held) return;
  if (!uncore_hz()) verdict.unchecked.emplace_back("uncore");
  for (const SampledUncore& uncore : uncores_) {
    const double wanted = nearest_uncore_hz(host_.machine(), uncore.domain, *held);
    if (uncore.seconds == 0 || is_near(uncore.cycles / uncore.seconds, wanted)) continue;
    verdict.broken.push_back(fmt::format("the uncore's clock was not held: socket {} ran at {}, not at {}",
                                         uncore.domain.package, gigahertz(uncore.cycles / uncore.seconds),
                                         gigahertz(wanted)));
    return;
  }
}

void ClockWatch::judge_sleep(Verdict& verdict) const {
  if (!placement_.conditions.hold.no_sleep) return;
  if (cpus_.empty() || !tsc_hz_ || !spans_.moved(msr(cpus_[0], ia32::core_c6_residency))) {
    verdict.unchecked.emplace_back("no-sleep");
    return;
  }
  for (const CpuId cpu : host_.topology().online()) {
    for (const auto& [address, whose] :
         {std::pair{ia32::core_c6_residency, "core"}, {ia32::package_c6_residency, "socket"}}) {
      const double share = spans_.per_second(msr(cpu, address)).value_or(0) / *tsc_hz_;
      if (share <= most_sleep_when_awake) continue;
      verdict.broken.push_back(fmt::format("no-sleep was not held: the {} of CPU {} spent {:.0f}% of the run in C6",
                                           whose, cpu, 100 * share));
      return;
    }
  }
}

ClockWatch::Verdict ClockWatch::judge_hold() const {
  Verdict verdict;
  judge_cores(verdict);
  judge_uncores(verdict);
  judge_sleep(verdict);
  return verdict;
}

}  // namespace pmukit
