#include "pmukit/tools/measure/metrics.hpp"

#include <algorithm>

#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/command_text.hpp"
#include "pmukit/tools/measure/engine/kernel_core.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/topology/nominal_clock.hpp"
#include "pmukit/uncore/pcie_devices.hpp"

namespace pmukit {
namespace {

/// The index of an event, which is added unless one counts the same already.
std::size_t index_for(Event event, const Core* core, Selection& selection) {
  for (std::size_t index = 0; index < selection.events.size(); ++index) {
    const Selected& other = selection.events[index];
    if (other.shown && other.core == core && count_alike(event, other.event)) return index;
  }
  event.group = 0;
  return selection.add(event, core);
}

/// The other threads of a CPU's core that stay online for the run.
std::vector<CpuId> siblings_in_run(Host& host, const Placement& placement, CpuId cpu) {
  std::vector<CpuId> siblings = host.topology().siblings(cpu);
  const std::vector<CpuId>& offline = placement.isolation.offline;
  std::erase_if(siblings, [&](CpuId sibling) { return std::binary_search(offline.begin(), offline.end(), sibling); });
  return siblings;
}

Siblings siblings_of(Host& host, const Core& core, const Placement& placement) {
  const std::vector<CpuId>& placed = placement.is_process() ? placement.pinned : placement.counted;
  const bool smt = std::any_of(core.cpus.begin(), core.cpus.end(), [&](CpuId cpu) {
    const bool is_measured = placed.empty() || std::binary_search(placed.begin(), placed.end(), cpu);
    return is_measured && !siblings_in_run(host, placement, cpu).empty();
  });
  if (!smt) return Siblings::none;
  // A workload that was given no CPU is counted as a process on some routes.
  const bool may_be_process = placement.is_process() || (placement.whole_machine && !placement.pinned.empty());
  return may_be_process ? Siblings::unseen : Siblings::counted;
}

MetricSource::Core source_of(Host& host, const Core& core, const GroupRequest& request, const Placement& placement,
                             Selection& selection) {
  MetricSetting setting{.siblings = siblings_of(host, core, placement), .slots_per_cycle = core.pmu.slots_per_cycle};
  if (!request.metrics.empty() || !request.topdown.empty()) {
    const std::optional<KernelCore> kernel = find_kernel_core(host, core);
    setting.has_slot_shares = has_slot_shares(host.bus(), core.pmu, core.cpus.front(), kernel ? kernel->name : "");
  }
  const bool mixed = cores_of(host, placement).size() > 1;
  const auto input = [&core, &selection, mixed](const std::string& text) -> BoundGroup::Input {
    Event event = resolve_metric_input(core, text);
    if (mixed && event.raw && event.core_pmu.empty()) {
      bad_input(
          "the raw code '{}' means different things on this machine's types of core; choose CPUs of one type with -C",
          text);
    }
    const bool on_core = event.unit == core_unit;
    if (on_core && mixed) event.name = fmt::format("{}/{}/", core.pmu.perf_name, event.name);
    return {index_for(event, on_core ? &core : nullptr, selection), event.unit};
  };
  return {core.type, core.pmu.perf_name, setting, input};
}

void add_siblings(Host& host, const Placement& placement, MetricSet& metrics, Selection& selection) {
  for (const CpuId cpu : placement.counted) {
    for (const CpuId sibling : siblings_in_run(host, placement, cpu)) {
      if (!std::binary_search(placement.counted.begin(), placement.counted.end(), sibling))
        selection.siblings.insert(sibling);
    }
  }
  metrics.machine.siblings = selection.siblings;
  if (selection.siblings.empty()) return;
  metrics.notes.push_back(fmt::format(
      "some metrics hold only for whole cores, so CPU {} is counted too; it is in no other metric and in no total",
      format_list(std::vector(selection.siblings.begin(), selection.siblings.end()))));
}

/// Also without metrics, since they may be worked out later from the stored counts.
void describe_machine(Host& host, const Placement& placement, MetricMachine& machine) {
  std::ignore = host.machine().with_cpuid(host.machine().runnable_cpus().front(), [&](const Cpuid& cpuid) {
    machine.tsc_hz = nominal_hertz(cpuid, host.model().brand);
  });
  const Topology& topology = host.topology();
  machine.sockets = topology.packages().size();
  std::set<std::pair<int, int>> nodes;
  for (const Cpu& cpu : topology.cpus) nodes.emplace(cpu.package, cpu.node);
  for (const auto& [socket, node] : nodes) machine.nodes[socket].push_back(node);
  const std::vector<const Core*> cores = cores_of(host, placement);
  machine.smt = std::any_of(cores.begin(), cores.end(),
                            [&](const Core* core) { return siblings_of(host, *core, placement) != Siblings::none; });
  const auto add = [&](CpuId id) {
    machine.core_of[id] = Scope::core(topology.cpu(id).package, topology.cpu(id).core);
  };
  std::for_each(placement.counted.begin(), placement.counted.end(), add);
  std::for_each(machine.siblings.begin(), machine.siblings.end(), add);
}

void name_pcie_devices(Host& host, MetricSet& metrics) {
  const bool by_stack = std::any_of(metrics.groups.begin(), metrics.groups.end(), [](const BoundGroup& bound) {
    return bound.group.per_box && std::any_of(bound.inputs.begin(), bound.inputs.end(),
                                              [](const auto& input) { return input.second.unit == pcie_stack_unit; });
  });
  if (!by_stack) return;
  metrics.machine.labels = pcie_devices(host.machine(), host.topology().packages());
  if (metrics.machine.labels.empty())
    metrics.notes.emplace_back("the kernel does not tell which devices are behind which PCIe stack on this machine");
}

}  // namespace

std::string record_arguments(const MeasureOptions& where) {
  const SubjectSpec& subject = where.subject;
  std::vector<std::string> words;
  if (!where.cpus.empty()) words = {"-C", where.cpus};
  for (const int pid : subject.pids) words.insert(words.end(), {"-p", std::to_string(pid)});
  if (!subject.workload.empty()) words.insert(words.end(), {"--workload", subject.workload});
  if (subject.duration) words.insert(words.end(), {"--duration", fmt::format("{}", in_seconds(*subject.duration))});
  if (!subject.command.empty()) words.emplace_back("--");
  words.insert(words.end(), subject.command.begin(), subject.command.end());
  return words.empty() ? "-- COMMAND" : quote_command(words);
}

Event resolve_metric_input(const Core& core, const std::string& text) {
  const std::vector<Event> events = core.catalogue.resolve(text);
  if (events.size() != 1) bad_input("'{}' stands for {} events here, not for one", text, events.size());
  return events.front();
}

bool count_alike(const Event& a, const Event& b) {
  return same_bits(a, b) && a.box == b.box && a.user == b.user && a.kernel == b.kernel;
}

MetricSet select_metrics(Host& host, const GroupRequest& request, const Placement& placement, Selection& selection) {
  MetricSet metrics;
  if (!request.empty()) {
    MetricSource source{host.model(), host.options().catalogue.perfmon_folder};
    for (const Core* core : cores_of(host, placement))
      source.cores.push_back(source_of(host, *core, request, placement, selection));
    const std::size_t named_events = selection.events.size();
    metrics = gather_metrics(request, source);
    metrics.first_own_event = named_events;
    // Intel's metrics bring dozens of events that the user has not chosen, and cannot change.
    metrics.hides_counts = named_events == 0 && request.names.empty();
    selection.explains_passes = request.metrics.empty() && request.topdown.empty();
  } else if (!request.parameters.empty() || !request.sweep_file.empty()) {
    bad_input("--set and --penalties are for groups and metrics; add -g, -M or --topdown");
  }
  if (metrics.needs_siblings()) add_siblings(host, placement, metrics, selection);
  if (!request.empty() || selection.has_core_events() || selection.has_box_events())
    describe_machine(host, placement, metrics.machine);
  name_pcie_devices(host, metrics);
  return metrics;
}

}  // namespace pmukit
