#include "pmukit/tools/measure/engine/conditions/hold.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/condition_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/conditions/uncore_domains.hpp"

// The kernel overwrites the registers behind its files, so a register is written only where there is no file.
namespace pmukit {
namespace {

std::string kilohertz(double hz) { return std::to_string(std::llround(hz / 1000)); }

class ConditionPlanner {
 public:
  ConditionPlanner(Host& host, const Placement& placement)
      : host_(host),
        machine_(host.machine()),
        placement_(placement),
        online_(placement.staying_online(host.topology())),
        measured_(placement.measured().empty() ? online_ : placement.measured()) {}

  Plan plan() && {
    const Hold& hold = placement_.conditions.hold;
    // With turbo off the kernel shows lower limits than it keeps, so they are saved first and put back last.
    if (hold.core_hz) hold_cores(*hold.core_hz);
    if (hold.no_turbo) turn_turbo_off();
    if (hold.uncore_hz) hold_uncores(*hold.uncore_hz);
    if (hold.no_sleep) keep_awake();
    for (const Assignment& assignment : placement_.conditions.registers) assign(assignment, measured_);
    if (!plan_.settings.empty() && !host_.bus().dry_run() && !machine_.can_write(plan_.settings[0].path))
      refuse("cannot {}: {} cannot be written.\nRun as root.", plan_.settings[0].comment, plan_.settings[0].path);
    return std::move(plan_);
  }

 private:
  void assign(const Assignment& assignment, std::span<const CpuId> cpus) {
    std::set<std::string> written;
    for (const CpuId cpu : cpus) {
      Write write = assignment.on(cpu, host_.topology().sharers(cpu, assignment.reg.sharing));
      if (written.insert(write.control.key()).second) plan_.set_up.push_back(std::move(write));
    }
  }

  /// The minimum never passes the maximum on the way there or back, which older kernels refuse.
  void set_limits(std::string minimum, std::string maximum, double hz, const std::string& comment) {
    if (hz > read_hz(machine_, maximum)) minimum.swap(maximum);
    for (const std::string& path : {minimum, maximum})
      plan_.settings.push_back({.path = path, .value = kilohertz(hz), .comment = comment, .approximate = true});
  }

  /// The nearest clock that a CPU offers: one of its driver's table, or any within its range.
  [[nodiscard]] double nearest_core_hz(CpuId cpu, double hz) const {
    const auto least = read_hz(machine_, cpu_file(cpu, "cpufreq/cpuinfo_min_freq"));
    const auto most = read_hz(machine_, cpu_file(cpu, "cpufreq/cpuinfo_max_freq"));
    if (!least || !most) {
      refuse(
          "cannot hold the clock of CPU {}: it has no cpufreq folder, so firmware or a hypervisor sets it.\nLeave "
          "core= out; the clock is measured anyway where it can be.",
          cpu);
    }
    const std::string table = machine_.read_file(cpu_file(cpu, "cpufreq/scaling_available_frequencies")).value_or("");
    double nearest = table.empty() ? std::min(std::max(hz, *least), *most) : *least;
    for (const std::string_view khz : words(table)) {
      const double offered = static_cast<double>(to_number(khz, 10).value_or(0)) * 1000;
      if (std::abs(offered - hz) < std::abs(nearest - hz)) nearest = offered;
    }
    return nearest;
  }

  // A CPU runs at the highest request of its core, and on older parts of its package, so all of those are set.
  void hold_cores(double hz) {
    constexpr double rounding_of_tables = 0.01;
    std::set<int> packages;
    for (const CpuId cpu : measured_) {
      packages.insert(host_.topology().cpu(cpu).package);
      if (const double nearest = nearest_core_hz(cpu, hz); std::abs(nearest - hz) > rounding_of_tables * hz)
        bad_input("CPU {} cannot run at {}; the nearest is {}", cpu, gigahertz(hz), gigahertz(nearest));
      const double base = read_hz(machine_, cpu_file(cpu, "cpufreq/base_frequency")).value_or(hz);
      if (placement_.conditions.hold.no_turbo && hz > base)
        bad_input("with no-turbo CPU {} reaches {}, not {}", cpu, gigahertz(base), gigahertz(hz));
    }
    for (const CpuId cpu : online_) {
      if (!packages.contains(host_.topology().cpu(cpu).package)) continue;
      const double own = nearest_core_hz(cpu, hz);
      set_limits(cpu_file(cpu, "cpufreq/scaling_min_freq"), cpu_file(cpu, "cpufreq/scaling_max_freq"), own,
                 fmt::format("hold CPU {} at {}", cpu, gigahertz(own)));
    }
  }

  void turn_turbo_off() {
    for (const auto& [name, off] : {std::pair{"intel_pstate/no_turbo", "1"}, {"cpufreq/boost", "0"}}) {
      const std::string path = fmt::format("/sys/devices/system/cpu/{}", name);
      if (!machine_.read_file(path)) continue;
      plan_.settings.push_back({.path = path, .value = off, .comment = "turn turbo off", .shared = true});
      return;
    }
    if (!host_.model().intel() || host_.model().hypervisor)
      refuse("cannot turn turbo off: the kernel has no switch for it here, so firmware or a hypervisor decides");
    assign({parse_register(hex(ia32::misc_enable)), ia32::turbo_off.mask(), ia32::turbo_off.mask()}, online_);
  }

  // All of them: a load from another socket passes through that socket's uncore too.
  void hold_uncores(double hz) {
    const std::uint64_t ratio = std::llround(hz / ia32::hz_per_ratio);
    if (static_cast<double>(ratio) * ia32::hz_per_ratio != hz)
      bad_input("the uncore's clock is a multiple of 100 MHz, which {} is not", gigahertz(hz));
    const std::vector<UncoreDomain> domains = uncore_domains(host_, placement_);
    if (const double nearest = nearest_uncore_hz(machine_, domains[0], hz); nearest != hz)
      bad_input("the uncore cannot run at {}; the nearest is {}", gigahertz(hz), gigahertz(nearest));
    for (const UncoreDomain& domain : domains) {
      if (domain.folder.empty()) {
        hold_by_register(domain, ratio);
        continue;
      }
      const double own = nearest_uncore_hz(machine_, domain, hz);
      set_limits(domain.folder + "min_freq_khz", domain.folder + "max_freq_khz", own,
                 fmt::format("hold the uncore of socket {} at {}", domain.package, gigahertz(own)));
    }
  }

  void hold_by_register(const UncoreDomain& domain, std::uint64_t ratio) {
    const NamedRegister reg = parse_register(hex(ia32::uncore_ratio_limit));
    if (!host_.model().intel() || !host_.bus().read_unless_absent(msr(domain.cpu, reg.address), reg.name)) {
      refuse(
          "cannot hold the uncore's clock: {} has no {}.\nFrom Granite Rapids on, load the module "
          "intel_uncore_frequency_tpmi.",
          host_.title(), reg.name);
    }
    const Assignment limits{reg, ia32::uncore_min_ratio.set(ia32::uncore_max_ratio.set(0, ratio), ratio),
                            ia32::uncore_min_ratio.mask() | ia32::uncore_max_ratio.mask()};
    const int die = host_.topology().cpu(domain.cpu).die;
    const std::string package = host_.topology().sharers(domain.cpu, Sharing::package);
    plan_.set_up.push_back(limits.on(domain.cpu, die == 0 ? package : fmt::format("{}.die{}", package, die)));
  }

  // The lightest state stays, since a CPU that polls takes issue slots from its sibling. All CPUs, since a package
  // that sleeps answers snoops late.
  void keep_awake() {
    for (const CpuId cpu : online_) {
      bool may_stay = true;
      for (int state = 0;; ++state) {
        const std::string folder = cpu_file(cpu, fmt::format("cpuidle/state{}/", state));
        const auto name = machine_.read_file(folder + "name");
        if (!name) break;
        if (name != "POLL" && !std::exchange(may_stay, false))
          plan_.settings.push_back({folder + "disable", "1", fmt::format("keep CPU {} out of {}", cpu, *name)});
      }
    }
  }

  Host& host_;
  Machine& machine_;
  const Placement& placement_;
  std::vector<CpuId> online_, measured_;
  Plan plan_;
};

}  // namespace

std::string cpu_file(CpuId cpu, std::string_view name) {
  return fmt::format("/sys/devices/system/cpu/cpu{}/{}", cpu, name);
}

Plan plan_conditions(Host& host, const Placement& placement) { return ConditionPlanner(host, placement).plan(); }

void expect_no_rival_writes(const Conditions& conditions, const Plan& held, std::span<const Plan* const> plans) {
  for (const Assignment& assignment : conditions.registers) {
    std::set<std::string> written;
    const auto is_rival = [&](const Write& write, bool is_held) {
      const Control& control = write.control;
      return control.reg.space == Space::msr && control.reg.address == assignment.reg.address &&
             (control.mask & assignment.mask) != 0 && (!is_held || !written.insert(control.key()).second);
    };
    for (const Plan* plan : plans) {
      for (const auto* writes : {&plan->set_up, &plan->start}) {
        if (std::any_of(writes->begin(), writes->end(),
                        [&](const Write& write) { return is_rival(write, plan == &held); }))
          bad_input("--msr cannot hold these bits of MSR {:#x}: this measurement sets them itself",
                    assignment.reg.address);
      }
    }
  }
}

}  // namespace pmukit
