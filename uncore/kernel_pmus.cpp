#include "pmukit/uncore/kernel_pmus.hpp"

#include <algorithm>

#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

std::optional<KernelPmu> read_kernel_pmu(Machine& machine, std::string_view name) {
  const std::string folder = fmt::format("{}/{}", perf_pmu_folder, name);
  const auto type = find_perf_pmu(machine, name);
  if (!type) return std::nullopt;
  return KernelPmu{folder, *type, parse_kernel_list(machine.read_file(folder + "/cpumask").value_or(""))};
}

std::uint64_t filter_bits_kept(const BoxType& type, std::uint64_t config, std::uint32_t filter) {
  std::uint64_t kept = 0;
  for (const PerfFilterRule& rule : type.perf_filters) {
    if (std::find(rule.configs.begin(), rule.configs.end(), config & rule.mask) == rule.configs.end()) continue;
    for (const std::string& name : rule.fields) {
      const BoxField* field = type.fields.find(name);
      if (field != nullptr && field->filter == static_cast<int>(filter)) kept |= field->bits().mask();
    }
  }
  return kept;
}

[[noreturn]] void refuse_dropped(const Event& event, const std::string& fields) {
  refuse("cannot count {} through perf: the kernel would drop {} and count something else.\nUse --access msr.",
         event.name, fields);
}

}  // namespace

std::vector<std::pair<CpuId, Scope>> KernelPmu::sites(const Topology& topology, int package) const {
  std::vector<std::pair<CpuId, Scope>> found;
  for (const CpuId cpu : cpus) {
    if (topology.cpu(cpu).package == package) found.emplace_back(cpu, Scope::socket(package));
  }
  for (auto& [cpu, scope] : found) {
    if (found.size() > 1) scope = Scope::die(package, topology.cpu(cpu).die);
  }
  return found;
}

std::map<int, KernelPmu> kernel_boxes(Machine& machine, const BoxType& type) {
  std::map<int, KernelPmu> boxes;
  bool has_driver = false;
  for (const std::string& name : machine.list(std::string(perf_pmu_folder))) {
    has_driver = has_driver || name.starts_with("uncore");
    // A type with one box has no suffix.
    const int index = name == type.perf ? 0 : number_after(type.perf + "_", name).value_or(-1);
    if (index < 0) continue;
    if (const auto pmu = read_kernel_pmu(machine, name)) boxes[index] = *pmu;
  }
  if (!has_driver) {
    refuse(
        "cannot count on {} through perf: the kernel has no uncore PMU. Its driver does not load in a virtual machine "
        "or on a CPU newer than itself.\nTry `sudo modprobe intel_uncore`, or --access msr.",
        type.name);
  }
  // Firmware can hide functions, and a table can lack a type. Any other box is there.
  if (boxes.empty() && type.functions.empty() && (!type.discovery || type.boxes > 0)) {
    refuse("cannot count on {} through perf: the kernel has no PMU {}.\nUse --access msr.", type.name, type.perf);
  }
  if (type.phantom && !boxes.contains(*type.phantom + 1)) boxes.erase(*type.phantom);
  // Before Linux 5.15 Ice Lake-SP's channels are numbered without gaps, and there are fewer of them.
  if (std::ssize(boxes) == type.boxes) {
    for (const int index : type.unused) boxes.erase(index);
  }
  return boxes;
}

PerfEvent perf_box_event(const BoxType& type, const Event& event, std::size_t index) {
  PerfEvent perf{.event = index, .name = event.name, .config = event.encoding.config};
  if (event.fixed) perf.config = fixed_counter_code;
  if (event.free_running) perf.config = type.free_running.at(*event.free_running).perf_config;
  if (type.halves) {
    refuse("cannot count {} through perf: the kernel would count in only one half of the {}.\nUse --access msr.",
           event.name, type.name);
  }
  if (const std::uint64_t dropped = event.encoding.config & type.perf_drops) {
    refuse_dropped(event, type.fields.describe(dropped));
  }
  for (const Extra& extra : event.encoding.extra) {
    if (const std::uint64_t dropped = extra.value & ~filter_bits_kept(type, perf.config, extra.address)) {
      refuse_dropped(event, type.fields.describe(dropped, static_cast<int>(extra.address)));
    }
    (extra.address < 2 ? perf.config1 : perf.config2) |= extra.value << (extra.address % 2 * 32);
  }
  return perf;
}

Plan plan_perf_energy(Machine& machine, const Topology& topology, const std::vector<int>& packages,
                      const EnergyDomain& domain, std::size_t event) {
  const auto pmu = read_kernel_pmu(machine, "power");
  if (!pmu) {
    refuse("cannot count {} through perf: the kernel has no PMU 'power'.\nTry `sudo modprobe rapl`, or --access msr.",
           domain.name);
  }
  const std::string path = fmt::format("{}/events/{}.scale", pmu->folder, domain.name);
  const auto scale = machine.read_file(path);
  Plan plan;
  for (const int package : packages) {
    const auto sites = pmu->sites(topology, package);
    if (!scale || sites.empty()) {
      plan.known.push_back({event, Scope::socket(package), 0, Status::absent});
      continue;
    }
    for (const auto& [cpu, scope] : sites) {
      const PerfEvent perf{.event = event,
                           .name = std::string(domain.name),
                           .type = pmu->type,
                           .config = domain.code,
                           .scale = parse_real(*scale, path, 0, 1)};
      plan.perf.push_back({scope, cpu, {perf}});
      if (domain.whole_platform) break;
    }
  }
  return plan;
}

}  // namespace pmukit
