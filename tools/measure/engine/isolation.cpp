#include "pmukit/tools/measure/engine/isolation.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "pmukit/msr/assignment.hpp"
#include "pmukit/msr/attributes.hpp"
#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/core_usage.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

bool holds_cpu(std::span<const CpuId> ascending, CpuId cpu) {
  return std::binary_search(ascending.begin(), ascending.end(), cpu);
}

/// Other processes. Those that /proc shows are not the machine's if its files are taken from elsewhere.
std::vector<std::string> other_processes(Host& host) {
  if (!host.options().root.empty()) return {};
  std::vector<std::string> names = host.machine().list("/proc");
  std::erase_if(names,
                [](const std::string& name) { return !to_number(name, 10) || name == std::to_string(getpid()); });
  return names;
}

bool has_perf_events(const std::string& process) {
  const std::string folder = "/proc/" + process + "/fd/";
  const auto descriptors = list_folder(folder);
  return std::any_of(descriptors.begin(), descriptors.end(), [&](const std::string& descriptor) {
    std::array<char, 64> target{};
    return readlink((folder + descriptor).c_str(), target.data(), target.size() - 1) > 0 &&
           std::string_view(target.data()) == "anon_inode:[perf_event]";
  });
}

void expect_vacant(Host& host, const Isolation& isolation) {
  std::set<std::string> placed_elsewhere;  // Runs of pmukit whose journals tell their CPUs.
  for (const FoundJournal& other : find_journals(host.machine())) {
    if (!other.live || !other.changes) continue;
    if (!other.changes->registers.empty()) placed_elsewhere.insert(std::to_string(other.changes->pid));
    for (const SavedRegister& saved : other.changes->registers) {
      const Register& reg = saved.control.reg;
      if (reg.space != Space::msr || !holds_cpu(isolation.offline, static_cast<CpuId>(reg.device))) continue;
      throw Busy(fmt::format("another run of pmukit (PID {}) uses CPU {}, which would go offline.", other.changes->pid,
                             reg.device));
    }
  }
  for (const CpuId cpu : isolation.offline) {
    const Core& core = host.core_of(cpu);
    if (!core.has_pmu || !core.pmu.direct || !host.bus().try_read(global_control(cpu).reg, "IA32_PERF_GLOBAL_CTRL"))
      continue;
    const CoreUsage usage = probe_core(host.bus(), core.pmu, cpu, find_watchdog(host.bus(), true));
    if (!usage.owners.empty())
      throw Busy(
          fmt::format("someone is counting on CPU {}, which would go offline:\n{}", cpu, join(usage.owners, "\n")));
  }
  for (const std::string& process : isolation.modes.force ? std::vector<std::string>() : other_processes(host)) {
    if (placed_elsewhere.contains(process) || !has_perf_events(process)) continue;
    throw Busy(fmt::format(
        "process {} ({}) has perf events, and those on a CPU that goes offline are lost for good.\n"
        "The kernel does not tell their CPUs. If none is on {}, add 'force' to --isolate.",
        process, host.machine().read_file("/proc/" + process + "/comm").value_or("?"), format_list(isolation.offline)));
  }
}

/// Collects what hotplug may destroy, in the reverse of the order in which it must come back.
class HotplugDamage {
 public:
  HotplugDamage(Host& host, const Isolation& isolation)
      : host_(host), machine_(host.machine()), going_(isolation.offline) {
    for (const CpuId cpu : going_) {
      for (const char* node : {"msr", "msr_safe", "cpuid"})
        keep_attribute(Attribute{.node = fmt::format("/dev/cpu/{}/{}", cpu, node)});
    }
    for (const std::string& irq : machine_.list("/proc/irq")) {
      const std::string path = "/proc/irq/" + irq + "/smp_affinity_list";
      if (going_among(path).first > 0) keep(path);
    }
    keep_pinned_tasks();
    std::vector<std::string> cpusets;
    visit_cpusets(cpuset_mount, cpusets);
    for (auto path = cpusets.rbegin(); path != cpusets.rend(); ++path) keep(*path);
  }

  std::vector<Setting> settings;

 private:
  void keep(const std::string& path) { settings.push_back({path}); }
  void keep_attribute(const std::optional<Attribute>& attribute) {
    if (attribute) settings.push_back({.attribute = attribute});
  }

  static std::optional<Attribute> of_task(Attribute::Kind kind, std::string_view task) {
    return Attribute::of_task(kind, static_cast<int>(to_number(task).value_or(0)));
  }

  /// Of the CPUs that a file lists: how many go, and how many there are.
  std::pair<std::size_t, std::size_t> going_among(const std::string& path) {
    const auto cpus = parse_kernel_list(machine_.read_file(path).value_or(""));
    return {std::count_if(cpus.begin(), cpus.end(), [&](CpuId cpu) { return holds_cpu(going_, cpu); }), cpus.size()};
  }

  // Every pinned task: when a cpuset changes, older kernels give all its tasks all its CPUs.
  void keep_pinned_tasks() {
    for (const std::string& process : other_processes(host_)) {
      for (const std::string& task : machine_.list("/proc/" + process + "/task")) {
        const auto affinity = of_task(Attribute::Kind::affinity, task);
        const auto cpus = affinity ? machine_.read_attribute(*affinity) : std::nullopt;
        if (cpus && parse_kernel_list(*cpus).size() < host_.topology().cpus.size()) keep_attribute(affinity);
      }
    }
  }

  /// Parents before children. The tasks of a set that loses all its CPUs are moved out of it.
  void visit_cpusets(const std::string& folder, std::vector<std::string>& affected) {
    for (const std::string& name : machine_.list(folder)) {
      const std::string child = fmt::format("{}/{}", folder, name);
      const auto [going, all] = going_among(child + "/cpuset.cpus");
      if (going == 0) continue;
      affected.push_back(child + "/cpuset.cpus");
      const std::string tasks =
          going == all && host_.options().root.empty() ? machine_.read_file(child + "/tasks").value_or("") : "";
      for (const std::string_view task : words(tasks)) keep_attribute(of_task(Attribute::Kind::cpuset, task));
      visit_cpusets(child, affected);
    }
  }

  Host& host_;
  Machine& machine_;
  std::span<const CpuId> going_;
};

}  // namespace

IsolationModes parse_isolation(std::string_view text) {
  IsolationModes modes;
  if (trim(text).empty()) return modes;
  bool none = false;
  const std::array flags{&modes.single_thread, &modes.one_core, &modes.no_prefetch, &modes.force, &none};
  for (const std::string_view word : split(text, ',')) {
    *flags.at(parse_choice(word, "--isolate", {"single-thread", "one-core", "no-prefetch", "force", "none"})) = true;
  }
  return modes;
}

std::string Isolation::describe(const Topology& topology) const {
  std::vector<CpuId> online;
  for (const Cpu& cpu : topology.cpus) {
    if (!holds_cpu(offline, cpu.id)) online.push_back(cpu.id);
  }
  std::string text = fmt::format("isolating CPU {}", format_list(measured));
  if (modes.takes_cpus_offline()) {
    text +=
        fmt::format(": {} offline, {} online", offline.empty() ? "none" : format_list(offline), format_list(online));
  }
  if (!stuck.empty())
    text += fmt::format("; CPU {} cannot go offline, so the isolation is not complete", format_list(stuck));
  return modes.no_prefetch ? text + "; all known prefetchers off" : text;
}

CpuId cpu_to_isolate(Host& host, IsolationModes modes, std::span<const CpuId> candidates) {
  // Complete isolation first; then away from CPU 0, which serves most interrupts.
  for (const bool may_be_first : {false, true}) {
    for (const CpuId cpu : candidates) {
      if ((cpu != host.topology().cpus[0].id) != may_be_first && choose_isolation(host, modes, {&cpu, 1}).stuck.empty())
        return cpu;
    }
  }
  return candidates.back();
}

Isolation choose_isolation(Host& host, IsolationModes modes, std::span<const CpuId> measured) {
  const Topology& topology = host.topology();
  Isolation isolation{modes, {measured.begin(), measured.end()}};
  std::set<CpuId> others;
  for (const CpuId cpu : modes.takes_cpus_offline() ? measured : std::span<const CpuId>()) {
    for (const CpuId sibling : topology.siblings(cpu)) {
      if (holds_cpu(measured, sibling))
        bad_input(
            "CPUs {} and {} are threads of one core, so they cannot be isolated from each other. Give -C one of them",
            cpu, sibling);
      others.insert(sibling);
    }
    if (!modes.one_core) continue;
    // The lowest CPU of another core keeps house: CPU 0, where that must stay anyway.
    bool wants_housekeeper = modes.housekeeping;
    for (const CpuId other : topology.cpus_of_package(topology.cpu(cpu).package)) {
      if (topology.cpu(other).core == topology.cpu(cpu).core || !std::exchange(wants_housekeeper, false))
        others.insert(other);
    }
  }
  for (const CpuId cpu : others) {
    if (!holds_cpu(measured, cpu))
      (host.machine().read_file(online_path(cpu)) ? isolation.offline : isolation.stuck).push_back(cpu);
  }
  return isolation;
}

Plan plan_isolation(Host& host, const Isolation& isolation) {
  Plan plan = isolation.modes.no_prefetch ? plan_no_prefetch(host, isolation.measured) : Plan{};
  if (isolation.offline.empty()) return plan;
  if (!host.bus().dry_run() && !host.machine().can_write(online_path(isolation.offline[0]))) {
    refuse("cannot take CPU {} offline: {} cannot be written.\nRun as root.", isolation.offline[0],
           online_path(isolation.offline[0]));
  }
  expect_vacant(host, isolation);
  plan.settings = HotplugDamage(host, isolation).settings;
  for (const CpuId cpu : isolation.offline) {
    plan.reserved.push_back(global_control(cpu));
    plan.settings.push_back({online_path(cpu), "0", fmt::format("take CPU {} offline", cpu)});
  }
  for (const CpuId cpu : isolation.measured) plan.reserved.push_back(global_control(cpu));
  return plan;
}

CpuId first_of_module(const Topology& topology, CpuId cpu) {
  for (const Cache& cache : topology.caches) {
    if (cache.level == 2 && holds_cpu(cache.cpus, cpu)) return cache.cpus.front();
  }
  return cpu;
}

Plan plan_no_prefetch(Host& host, std::span<const CpuId> cpus) {
  Plan plan;
  for (const CpuId cpu : cpus) {
    const CorePmu& pmu = host.core_of(cpu).pmu;
    if (pmu.prefetcher_bits == 0) refuse("the prefetcher controls of CPU {} ({}) are not known", cpu, host.title());
    std::vector<MsrBits> switches{{ia32::prefetch_control, pmu.prefetcher_bits}};
    for (const MsrBits& more : pmu.more_prefetchers) {
      if (host.bus().read_unless_absent(msr(cpu, more.address), register_name(more.address))) switches.push_back(more);
    }
    for (const auto& [address, bits] : switches) {
      const Assignment off{find_register(address).value_or(NamedRegister{.address = address}), bits, bits};
      plan.set_up.push_back(off.on(cpu, host.topology().sharers(cpu, Sharing::core)));
    }
    // The E cores of a module share some of these bits and have others to themselves. So each core's are saved, and
    // the module is locked against another run that would save ours.
    plan.reserved.push_back({.reg = msr(cpu, ia32::prefetch_control),
                             .shared_by = fmt::format("module{}", first_of_module(host.topology(), cpu))});
  }
  return plan;
}

}  // namespace pmukit
