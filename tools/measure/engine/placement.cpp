#include "pmukit/tools/measure/engine/placement.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::string_view route_names[] = {"auto", "msr", "msr-safe", "perf"};

/// The CPUs of the fastest type of core that we can run on.
std::vector<CpuId> candidate_cpus(Host& host) {
  const std::vector<CpuId> runnable = host.machine().runnable_cpus();
  std::vector<CpuId> candidates;
  for (const Cpu& cpu : host.topology().cpus) {
    const bool same_type = candidates.empty() || cpu.type == host.topology().cpu(candidates[0]).type;
    if (same_type && std::binary_search(runnable.begin(), runnable.end(), cpu.id)) candidates.push_back(cpu.id);
  }
  if (candidates.empty()) refuse("none of this machine's CPUs is in our cpuset, so nothing can run on one");
  return candidates;
}

/// Not CPU 0 nor its sibling, which serve most interrupts, if there is another core.
CpuId cpu_for_workload(Host& host) {
  const std::vector<CpuId> candidates = candidate_cpus(host);
  for (const CpuId cpu : candidates) {
    if (host.topology().cpu(cpu).core != host.topology().cpus[0].core) return cpu;
  }
  return candidates.back();
}

}  // namespace

Route parse_route(std::string_view text) {
  return Route(parse_choice(text, "--access", {std::begin(route_names), std::end(route_names)}));
}

std::string_view to_string(Route route) { return route_names[static_cast<int>(route)]; }

std::vector<CpuId> Placement::staying_online(const Topology& topology) const {
  std::vector<CpuId> cpus = topology.online();
  std::erase_if(cpus,
                [&](CpuId cpu) { return std::binary_search(isolation.offline.begin(), isolation.offline.end(), cpu); });
  return cpus;
}

Placement place(Host& host, const MeasureOptions& options) {
  const SubjectSpec& subject = options.subject;
  Placement placement;
  IsolationModes modes = parse_isolation(options.isolate);
  modes.housekeeping = options.housekeeping;
  if (!options.cpus.empty() || modes.any()) {
    placement.counted = options.cpus.empty() ? std::vector{cpu_to_isolate(host, modes, candidate_cpus(host))}
                                             : parse_cpu_list(options.cpus, host.topology());
    placement.isolation = choose_isolation(host, modes, placement.counted);
    placement.whole_machine = false;
    if (subject.is_process()) placement.pinned = placement.counted;
  } else if (subject.is_workload()) {
    placement.counted = placement.pinned = {cpu_for_workload(host)};
  } else if (!subject.is_process()) {
    placement.counted = parse_cpu_list("all", host.topology());
  }
  place_conditions(host, options, placement);
  check_subject(host, subject, placement.pinned);
  return placement;
}

std::vector<const Core*> cores_of(Host& host, const Placement& placement) {
  const std::vector<CpuId>& cpus = placement.is_process() ? placement.pinned : placement.counted;
  std::vector<const Core*> cores;
  for (const Core& core : host.cores()) {
    const auto is_its = [&](CpuId cpu) { return std::binary_search(core.cpus.begin(), core.cpus.end(), cpu); };
    if (cpus.empty() || std::any_of(cpus.begin(), cpus.end(), is_its)) cores.push_back(&core);
  }
  return cores;
}

}  // namespace pmukit
