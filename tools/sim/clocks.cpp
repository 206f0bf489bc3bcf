#include "pmukit/tools/sim/clocks.hpp"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "pmukit/msr/support/text.hpp"

// Addresses and bits are spelled out here, not taken from the product, so that a mistake there shows.
namespace pmukit::sim {
namespace {

constexpr std::uint64_t khz_per_ratio = 100'000;
constexpr std::uint64_t lowest_ratio = 12, highest_uncore_ratio = 30, turbo_ratios = 10;
constexpr const char* no_turbo_file = "/sys/devices/system/cpu/intel_pstate/no_turbo";
constexpr std::uint32_t msr_pmu_type = 17, cstate_pmu_type = 18;

/// Registers that only keep their value, with the one that they start with.
constexpr std::pair<std::uint64_t, std::uint64_t> inert_registers[] = {
    {0x199, 0}, {0x19a, 0}, {0x1a0, 0x850089}, {0x1b0, 6}, {0x1fc, 0x2}};

std::string file_of_cpu(CpuId cpu, std::string_view name) {
  return fmt::format("/sys/devices/system/cpu/cpu{}/{}", cpu, name);
}

std::string file_of_uncore(int socket, std::string_view name) {
  return fmt::format("/sys/devices/system/cpu/intel_uncore_frequency/package_{:02}_die_00/{}_freq_khz", socket, name);
}

std::uint64_t ratio_of(double ghz) { return std::llround(ghz * 10); }

}  // namespace

Clocks::Clocks(Spec& spec, Files& files)
    : spec_(spec),
      files_(files),
      uncore_interface_(spec.file.text_or("uncore_clock", "")),
      cpus_(spec.cpus.size(), {.ghz = spec.ghz}),
      uncore_limits_(spec.sockets) {
  files_[no_turbo_file] = "0";
  for (const SimCpu& cpu : spec.cpus) add_cpu_files(cpu);
  add_perf_files();
  spec.uncore_ghz.resize(spec.sockets);
  for (int socket = 0; socket < spec.sockets; ++socket) {
    set_uncore_limits(socket, lowest_ratio << 8 | highest_uncore_ratio);
    if (uncore_interface_ != "files") continue;
    files_[file_of_uncore(socket, "initial_min")] = files_[file_of_uncore(socket, "min")];
    files_[file_of_uncore(socket, "initial_max")] = files_[file_of_uncore(socket, "max")];
  }
}

void Clocks::add_cpu_files(const SimCpu& cpu) {
  for (const std::string kind : {"cpufreq/scaling", "cpufreq/cpuinfo"}) {
    files_[file_of_cpu(cpu.id, kind + "_min_freq")] = std::to_string(lowest_ratio * khz_per_ratio);
    files_[file_of_cpu(cpu.id, kind + "_max_freq")] =
        std::to_string((ratio_of(spec_.ghz) + turbo_ratios) * khz_per_ratio);
  }
  int state = 0;
  for (const char* name : {"POLL", "C1", "C6"}) {
    const std::string folder = file_of_cpu(cpu.id, fmt::format("cpuidle/state{}/", state++));
    files_[folder + "name"] = name;
    files_[folder + "disable"] = "0";
  }
}

void Clocks::add_perf_files() {
  const std::string pmus = "/sys/bus/event_source/devices/";
  files_[pmus + "msr/type"] = std::to_string(msr_pmu_type);
  files_[pmus + "msr/events/tsc"] = "event=0x00";
  files_[pmus + "msr/events/aperf"] = "event=0x01";
  files_[pmus + "msr/events/mperf"] = "event=0x02";
  files_[pmus + "cstate_core/type"] = std::to_string(cstate_pmu_type);
  files_[pmus + "cstate_core/events/c6-residency"] = "event=0x02";
}

void Clocks::set_uncore_limits(int socket, std::uint64_t limits) {
  const std::uint64_t most = limits & 0x7f, least = limits >> 8 & 0x7f;
  uncore_limits_[socket] = limits;
  const std::uint64_t granted = std::min(std::max(ratio_of(usual_uncore_ghz), least), most);
  spec_.uncore_ghz[socket] = static_cast<double>(std::clamp(granted, lowest_ratio, highest_uncore_ratio)) / 10;
  if (uncore_interface_ != "files") return;
  files_[file_of_uncore(socket, "min")] = std::to_string(least * khz_per_ratio);
  files_[file_of_uncore(socket, "max")] = std::to_string(most * khz_per_ratio);
}

double Clocks::core_ghz(const SimCpu& cpu) const {
  const auto limit = [&](const char* name) {
    return static_cast<double>(to_number(files_.at(file_of_cpu(cpu.id, name))).value_or(0)) / 1e6;
  };
  const double asked =
      std::min(std::max(spec_.ghz, limit("cpufreq/scaling_min_freq")), limit("cpufreq/scaling_max_freq"));
  return std::min({asked, files_.at(no_turbo_file) == "1" ? spec_.ghz : asked, spec_.throttled_ghz.value_or(asked)});
}

void Clocks::file_changed(const std::string& path) {
  for (int socket = 0; path.ends_with("_freq_khz") && socket < spec_.sockets; ++socket) {
    const auto ratio = [&](const char* name) {
      return to_number(files_.at(file_of_uncore(socket, name))).value_or(0) / khz_per_ratio;
    };
    set_uncore_limits(socket, ratio("min") << 8 | ratio("max"));
  }
  if (CpuId cpu = 0;
      path.ends_with("state2/disable") && sscanf(path.c_str(), "/sys/devices/system/cpu/cpu%d", &cpu) == 1) {
    settle(cpu);
    cpus_[cpu].may_sleep = files_.at(path) == "0";
  }
}

void Clocks::observe(const Activity& activity) {
  CpuClock& clock = cpus_[activity.cpu->id];
  if (!activity.kernel) clock.ghz = activity.model->surroundings.ghz;
  clock.cycles += activity[Signal::cycles];
  clock.busy += activity[Signal::cycles] * (spec_.ghz / clock.ghz);
}

double Clocks::settle(CpuId cpu) {
  CpuClock& clock = cpus_[cpu];
  const double idle = std::max(ticks() - clock.busy, clock.idle_when_settled);
  if (clock.may_sleep) clock.asleep += idle - clock.idle_when_settled;
  clock.idle_when_settled = idle;
  return clock.asleep;
}

std::optional<double> Clocks::free_running(CpuId cpu, std::uint64_t address) {
  constexpr double time_units_per_second = 1024;
  switch (address) {
    case 0x10:
      return ticks();
    case 0xe7:
      return cpus_[cpu].busy;
    case 0xe8:
      return cpus_[cpu].cycles;
    case 0x3f9:  // Some CPU is always awake to read it.
      return 0;
    case 0x3fd:
      return settle(cpu);
    case 0x613:
      return spec_.throttled_ghz ? in_seconds(now_) * time_units_per_second : 0;
    case 0x621:
      if (uncore_interface_.empty()) return std::nullopt;
      return ratio_of(spec_.uncore_ghz[spec_.cpus[cpu].package]);
    default:
      return std::nullopt;
  }
}

std::optional<int> Clocks::access(Access& access) {
  if (access.reg.space != Space::msr) return std::nullopt;
  const SimCpu& cpu = spec_.cpus[access.reg.device];
  if (const auto value = free_running(cpu.id, access.reg.address)) {
    if (!access.write) access.value = static_cast<std::uint64_t>(*value);
    return access.write ? EIO : 0;
  }
  if (access.reg.address == 0x620 && !uncore_interface_.empty()) {
    if (access.write && (access.value & ~0x7f7fULL) != 0) return EIO;
    if (access.write) set_uncore_limits(cpu.package, access.value);
    access.value = uncore_limits_[cpu.package];
    return 0;
  }
  for (const auto& [address, at_start] : inert_registers) {
    if (address != access.reg.address) continue;
    std::uint64_t& content = written_.try_emplace(access.reg, at_start).first->second;
    if (access.write) content = access.value;
    access.value = content;
    return 0;
  }
  return std::nullopt;
}

std::optional<PerfSource> Clocks::perf_source(const perf_event_attr& attr, CpuId cpu) {
  if (attr.type != msr_pmu_type && attr.type != cstate_pmu_type) return std::nullopt;
  constexpr std::uint64_t msr_events[] = {0x10, 0xe8, 0xe7};
  const bool known = attr.type == msr_pmu_type ? attr.config < std::size(msr_events) : attr.config == 2;
  if (!known || cpu < 0) return PerfSource{EINVAL};
  const std::uint64_t address = attr.type == msr_pmu_type ? msr_events[attr.config] : 0x3fd;
  return PerfSource{0, [this, cpu, address] { return free_running(cpu, address).value_or(0); }};
}

}  // namespace pmukit::sim
