#include "pmukit/tools/measure/engine/core_tracks.hpp"

#include <algorithm>

#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/kernel_core.hpp"

namespace pmukit {
namespace {

bool corrupts_sibling(const CorePmu& pmu, const Event& event) {
  return contains_code(pmu.corrupts_sibling, event.encoding.config);
}

/// `is_there` is asked only if an event is a byte of PERF_METRICS.
void expect_slot_shares(const CorePmu& pmu, std::span<const Event> events, const std::function<bool()>& is_there) {
  const auto share = std::find_if(events.begin(), events.end(), [&](const Event& event) {
    return pmu.slot_shares > 0 && slot_share_of(event.encoding.config);
  });
  if (share == events.end() || is_there()) return;
  refuse(
      "cannot count {}: this machine or its kernel has no PERF_METRICS, as is usual in a virtual machine.\n"
      "-g TMA takes the same shares from other events.",
      share->name);
}

bool needs_remedy(const Remedy& remedy, const Pass& pass) {
  return std::any_of(pass.begin(), pass.end(), [&](const Slot& slot) {
    return slot.kind == CounterKind::general && contains_code(remedy.codes, slot.encoding.config);
  });
}

std::string list_owners(std::vector<std::string> owners) {
  constexpr std::size_t shown = 6;
  const std::size_t more = owners.size() - std::min(owners.size(), shown);
  owners.resize(owners.size() - more);
  return join(owners, "\n") + (more > 0 ? fmt::format("\nand {} more; 'pmukit doctor' lists all", more) : "");
}

/// An event that leaks into its sibling's counter of the same number takes two counters when both siblings count: the
/// first thread uses one and leaves the other idle, and the second thread does the opposite.
class SiblingTwins {
 public:
  SiblingTwins(const CorePmu& pmu, std::span<const Event> events, bool needed)
      : events_(events.begin(), events.end()), originals_(events.size()) {
    int group = 0;
    for (const Event& event : events) group = std::max(group, event.group);
    for (std::size_t i = 0; needed && i < originals_; ++i) {
      if (!corrupts_sibling(pmu, events[i])) continue;
      if (events_[i].group == 0) events_[i].group = ++group;
      events_.push_back(events_[i]);
      twinned_.push_back(i);
    }
  }

  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

  [[nodiscard]] Pass for_thread(Pass pass, int thread) const {
    const auto is_twin = [&](const Slot& slot) { return slot.event != no_event && slot.event >= originals_; };
    std::erase_if(pass, [&](const Slot& slot) {
      return thread == 0 ? is_twin(slot) : std::binary_search(twinned_.begin(), twinned_.end(), slot.event);
    });
    for (Slot& slot : pass) {
      if (is_twin(slot)) slot.event = twinned_[slot.event - originals_];
    }
    return pass;
  }

 private:
  std::vector<Event> events_;
  std::size_t originals_;
  std::vector<std::size_t> twinned_;
};

/// The passes of each track. When passes must take turns, the fixed counters need not, and get a track of their own.
std::vector<std::vector<Pass>> tracks_of(std::vector<Pass> passes, std::span<const Event> events) {
  const auto is_fixed = [](const Slot& slot) { return slot.kind != CounterKind::general; };
  Pass fixed;
  std::uint64_t counters = 0;
  for (const Pass& pass : passes) {
    for (const Slot& slot : pass) {
      if (!is_fixed(slot)) continue;
      const std::uint64_t own = slot.kind == CounterKind::fixed ? bit(slot.counter) : 0;
      if ((slot.event != no_event && events[slot.event].group != 0) || (counters & own) != 0) return {passes};
      counters |= own;
      fixed.push_back(slot);
    }
  }
  if (passes.size() == 1 || fixed.empty()) return {passes};
  for (Pass& pass : passes) std::erase_if(pass, is_fixed);
  std::erase_if(passes, [](const Pass& pass) { return pass.empty(); });
  return {passes, {fixed}};
}

/// Plans each pass of each track.
std::vector<Track> plan_tracks(const std::vector<std::vector<Pass>>& passes,
                               const std::function<Plan(const Pass&, std::span<const Pass> track)>& plan) {
  std::vector<Track> tracks(passes.size());
  for (std::size_t i = 0; i < passes.size(); ++i) {
    for (const Pass& pass : passes[i]) tracks[i].push_back(plan(pass, passes[i]));
  }
  return tracks;
}

std::uint64_t counters_in_turns(std::span<const Pass> track) {
  std::uint64_t bits = 0;
  for (const Pass& pass : track) {
    for (const Slot& slot : pass) bits |= global_bit(slot);
  }
  return track.size() > 1 ? bits : 0;
}

/// The recipe follows from CPUID. One for the wrong kind of PEBS would write registers that do not exist, or others.
void expect_right_recipe(const CorePmu& pmu, const CoreReach& reach) {
  if (!reach.pebs_format || (reach.pebs_format == architectural_pebs_format) == pmu.counters.architectural_pebs) return;
  refuse(
      "load latency cannot be programmed directly: IA32_PERF_CAPABILITIES has PEBS format {}, and CPUID leaf 0x23 {} "
      "architectural PEBS.\nUse --access perf.",
      *reach.pebs_format, pmu.counters.architectural_pebs ? "describes" : "does not describe");
}

bool has_sibling_among(const Topology& topology, std::span<const CpuId> cpus) {
  std::set<std::string> cores;
  return std::any_of(cpus.begin(), cpus.end(),
                     [&](CpuId cpu) { return !cores.insert(topology.sharers(cpu, Sharing::core)).second; });
}

}  // namespace

void expect_pmu(Host& host, const Core& core) {
  if (core.has_pmu) return;
  refuse(
      "this CPU reports no performance counters (CPUID leaf 0xA is zero){}.\n{}, or try the command with --machine "
      "sim:haswell-ep. Software events such as task-clock need no PMU.",
      host.model().hypervisor ? ": the hypervisor hides them" : "",
      host.model().hypervisor ? "Give the guest a virtual PMU, use bare metal" : "Use another machine");
}

Watchdog CoreTracks::watchdog() {
  if (!watchdog_) watchdog_ = find_watchdog(host_.bus(), keep_watchdog_);
  return *watchdog_;
}

CoreTracks::Probed& CoreTracks::probed(const Core& core, CpuId cpu) {
  if (!probed_.contains(cpu)) probed_.emplace(cpu, Probed{probe_core(host_.bus(), core.pmu, cpu, watchdog())});
  return probed_.at(cpu);
}

// Only under msr-safe does it depend on what a CPU's registers hold.
const CoreReach& CoreTracks::reach(const Core& core, std::span<const CpuId> cpus, CpuId cpu) {
  const CpuId asked = host_.bus().driver() == MsrDriver::msr_safe ? cpu : cpus.front();
  std::optional<CoreReach>& known = probed(core, asked).reach;
  if (!known) known = probe_reach(host_.bus(), core.pmu, asked);
  return *known;
}

bool CoreTracks::is_fixed_counter_free(const Core& core, std::span<const CpuId> cpus, int number) {
  return (find_room(core, cpus, /*corrupts=*/false).resources.fixed & bit(number)) != 0;
}

CoreTracks::Room CoreTracks::find_room(const Core& core, std::span<const CpuId> cpus, bool corrupts) {
  const CorePmu& pmu = core.pmu;
  const bool shares_extras = std::any_of(pmu.extras.begin(), pmu.extras.end(),
                                         [](const auto& extra) { return extra.sharing == Sharing::core; });
  Room room{{pmu.counters.general, pmu.counters.fixed, {}, &pmu}};
  std::vector<CpuId> siblings;
  for (const CpuId cpu : cpus) {
    room.locks.push_back(global_control(cpu));
    if (!shares_extras && pmu.corrupts_sibling.empty()) continue;
    for (const CpuId sibling : host_.topology().siblings(cpu)) {
      siblings.push_back(sibling);
      if (corrupts) room.locks.push_back(global_control(sibling));
    }
  }
  session_.expect_free(room.locks);
  auto& taken_extras = room.resources.taken_extras;
  for (const CpuId cpu : cpus) {
    const CoreUsage& usage = probed(core, cpu).usage;
    const CoreReach& allowed = reach(core, cpus, cpu);
    room.resources.general &= allowed.general & ~usage.general;
    room.resources.fixed &= allowed.fixed & ~usage.fixed;
    room.limited_by_allowlist =
        room.limited_by_allowlist || allowed.general != pmu.counters.general || allowed.fixed != pmu.counters.fixed;
    room.fixed_interrupts = room.fixed_interrupts || usage.fixed_interrupts;
    room.general_in_use = room.general_in_use || usage.general != 0 || usage.pebs;
    taken_extras.insert(taken_extras.end(), usage.extras.begin(), usage.extras.end());
    room.owners.insert(room.owners.end(), usage.owners.begin(), usage.owners.end());
  }
  for (const CpuId sibling : siblings) {
    const CoreUsage& usage = probed(core, sibling).usage;
    const std::uint32_t unsafe = corrupts ? usage.general : usage.corrupting;
    const bool matters = (room.resources.general & unsafe) != 0 || (shares_extras && !usage.extras.empty());
    room.resources.general &= ~unsafe;
    if (shares_extras) taken_extras.insert(taken_extras.end(), usage.extras.begin(), usage.extras.end());
    if (matters) room.owners.insert(room.owners.end(), usage.owners.begin(), usage.owners.end());
  }
  return room;
}

void CoreTracks::expect_safe_for_load_latency(const Room& room) {
  // Fixed counters that only run, as firmware keeps them, are no obstacle.
  const bool has_neighbour = room.general_in_use || room.fixed_interrupts;
  if (has_neighbour && !room.owners.empty()) {
    throw Busy(
        fmt::format("load latency needs the counters to itself, and someone else is using them:\n{}\nEnd that "
                    "measurement or, if it is perf's, use --access perf.",
                    list_owners(room.owners)));
  }
  if (has_neighbour) {
    refuse(
        "load latency cannot be programmed directly beside the NMI watchdog.\nLet pmukit pause it, as root, or use "
        "--access perf.");
  }
  if (host_.machine().read_file("/sys/module/kvm_intel/refcnt").value_or("0") != "0") {
    refuse(
        "load latency cannot be programmed directly while KVM runs guests: a PEBS record could land in their "
        "memory.\nUse --access perf.");
  }
}

Plan CoreTracks::remedies_for(const Core& core, const Pass& pass) {
  Plan plan;
  for (const Remedy& remedy : core.pmu.remedies) {
    if (!needs_remedy(remedy, pass)) continue;
    std::vector<CpuId> cpus;
    for (const Cpu& cpu : host_.topology().cpus) {
      if (!std::binary_search(going_offline_.begin(), going_offline_.end(), cpu.id)) cpus.push_back(cpu.id);
    }
    if (!pci_functions_) pci_functions_ = intel_pci_functions(host_.machine());
    plan.append(plan_remedy(remedy, cpus, *pci_functions_));
  }
  return plan;
}

PlannedTracks CoreTracks::through_registers(const Core& core, std::span<const CpuId> cpus,
                                            std::span<const Event> events) {
  const CorePmu& pmu = core.pmu;
  const Topology& topology = host_.topology();
  expect_pmu(host_, core);
  if (!pmu.direct || pmu.counters.version < 2) {
    refuse("pmukit programs the registers of Intel CPUs only, and this is {}.\nUse --access perf.", host_.title());
  }
  expect_slot_shares(pmu, events, [&] { return has_slot_shares(host_.bus(), pmu, cpus[0], pmu.perf_name); });
  const auto any_event = [&](auto test) { return std::any_of(events.begin(), events.end(), test); };
  const bool corrupts = any_event([&](const Event& event) { return corrupts_sibling(pmu, event); });
  const Room room = find_room(core, cpus, corrupts);
  const bool has_latency = any_event([&](const Event& event) { return is_load_latency(pmu, event.encoding); });
  if (has_latency) {
    expect_right_recipe(pmu, reach(core, cpus, cpus.front()));
    expect_safe_for_load_latency(room);
  }

  const SiblingTwins twins(pmu, events, corrupts && has_sibling_among(topology, cpus));
  Schedule found;
  try {
    found = schedule(twins.events(), room.resources);
  } catch (const Error& error) {
    if (room.limited_by_allowlist && error.fault() == Fault::refused) {
      refuse(
          "{}\nmsr-safe's allowlist does not let all counters be programmed and put back. 'pmukit doctor --allowlist' "
          "prints the list that is needed.",
          error.what());
    }
    if (room.owners.empty()) throw;
    throw Busy(fmt::format("{}\nSomeone else is using:\n{}", error.what(), list_owners(room.owners)));
  }
  PlannedTracks planned{.reasons = found.reasons};
  if (has_latency && pmu.counters.architectural_pebs) {
    planned.notes.emplace_back(
        "load latency counts through the MSRs of architectural PEBS, by a recipe that is only deduced");
  }
  if (!room.owners.empty())
    planned.notes.push_back("these counters are someone else's, and are left alone:\n" + list_owners(room.owners));

  const auto passes = tracks_of(found.passes, twins.events());
  planned.tracks = plan_tracks(passes, [&](const Pass& pass, std::span<const Pass> track) {
    const bool uses_general =
        std::any_of(pass.begin(), pass.end(), [](const Slot& slot) { return slot.kind == CounterKind::general; });
    if (uses_general && room.general_in_use && !pmu.reset_selects.empty()) {
      throw Busy(
          fmt::format("this CPU needs a reset sequence before it counts (erratum AAK100), which would destroy:\n{}",
                      room.owners.empty() ? "the NMI watchdog's counter" : list_owners(room.owners)));
    }
    Plan plan = remedies_for(core, pass);
    const std::vector<Write> remedies = plan.set_up;
    plan.append(plan_watchdog(host_.machine(), watchdog()));
    plan.reserved = room.locks;
    for (const CpuId cpu : cpus) {
      const CoreReach& allowed = reach(core, cpus, cpu);
      const CoreTarget target{.cpu = cpu,
                              .core = topology.sharers(cpu, Sharing::core),
                              .full_width = allowed.full_width,
                              .shares_global = probed(core, cpu).usage.any() || !allowed.whole_global,
                              .split = passes.size() > 1,
                              .in_turns = counters_in_turns(track)};
      plan.append(plan_core(pmu, twins.for_thread(pass, topology.cpu(cpu).thread), target));
    }
    for (Counter& counter : plan.counters) {
      for (const Write& remedy : remedies) counter.controls.push_back(remedy.control.reg);
    }
    return plan;
  });
  return planned;
}

PlannedTracks CoreTracks::through_perf(const Core& core, std::span<const CpuId> cpus, std::span<const Event> events) {
  const CorePmu& pmu = core.pmu;
  expect_pmu(host_, core);
  const KernelCore kernel = kernel_core(host_, core);
  expect_slot_shares(pmu, events, [&] { return kernel_has_slot_shares(host_.machine(), kernel.name); });
  for (const Event& event : events) expect_known_to_kernel(host_, core, kernel, event);
  std::vector<Control> locks;
  for (const CpuId cpu : cpus) locks.push_back(global_control(cpu));
  session_.expect_free(locks);  // The kernel would overwrite that run's registers.

  const Schedule found = schedule(events, kernel_resources(host_, core, kernel));
  PlannedTracks planned{.reasons = found.reasons};
  planned.tracks = plan_tracks(tracks_of(found.passes, events), [&](const Pass& pass, std::span<const Pass>) {
    for (const Remedy& remedy : pmu.remedies) {
      if (needs_remedy(remedy, pass))
        refuse(
            "on this CPU the event is wrong without a remedy ({}) that the kernel does not apply.\nCount it as root "
            "with -C and --access msr.",
            remedy.erratum);
    }
    PerfGroup group = plan_core_perf(pmu, pass, kernel.type);
    group.one_core_type = cpus.empty() && host_.cores().size() > 1;
    if (cpus.empty() && kernel.serves_other_types) group.only_on = core.cpus;
    for (PerfEvent& event : group.events)
      event.name = event.event != no_event ? events[event.event].name : "mem-loads-aux";
    Plan plan;
    plan.add_perf(group, cpus);
    return plan;
  });
  return planned;
}

}  // namespace pmukit
