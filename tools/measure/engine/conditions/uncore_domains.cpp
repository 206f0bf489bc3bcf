#include "pmukit/tools/measure/engine/conditions/uncore_domains.hpp"

#include <algorithm>
#include <map>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// For each die, in the order of their IDs.
std::vector<UncoreDomain> dies_by_registers(const Topology& topology, const Placement& placement) {
  const std::vector<CpuId>& measured = placement.measured();
  std::map<std::pair<int, int>, CpuId> readers;
  for (const CpuId id : placement.staying_online(topology)) {
    CpuId& reader = readers.try_emplace({topology.cpu(id).package, topology.cpu(id).die}, id).first->second;
    if (std::binary_search(measured.begin(), measured.end(), reader)) reader = id;
  }
  std::vector<UncoreDomain> dies;
  dies.reserve(readers.size());
  for (const auto& [die, cpu] : readers) dies.push_back({die.first, "", cpu});
  return dies;
}

}  // namespace

std::optional<double> read_hz(Machine& machine, const std::string& path) {
  const auto khz = to_number(machine.read_file(path).value_or(""), 10);
  return khz ? std::optional(static_cast<double>(*khz) * 1000) : std::nullopt;
}

// Where there are clusters, a write to the package's folder sets them all alike, and could not put back what each had.
std::vector<UncoreDomain> uncore_domains_in_files(Machine& machine) {
  const std::string parent = "/sys/devices/system/cpu/intel_uncore_frequency/";
  std::vector<UncoreDomain> dies, clusters;
  for (const std::string& name : machine.list(parent)) {
    const std::string folder = parent + name + "/";
    const auto number = [](std::string_view text) { return static_cast<int>(to_number(text, 10).value_or(0)); };
    if (name.starts_with("package_")) dies.push_back({number(split(name, '_')[1]), folder});
    if (name.starts_with("uncore"))
      clusters.push_back({number(machine.read_file(folder + "package_id").value_or("")), folder});
  }
  return clusters.empty() ? dies : clusters;
}

std::vector<UncoreDomain> uncore_domains(Host& host, const Placement& placement) {
  std::vector<UncoreDomain> dies = dies_by_registers(host.topology(), placement);
  std::vector<UncoreDomain> shown = uncore_domains_in_files(host.machine());
  if (shown.empty()) return dies;
  // Clusters have no MSRs.
  if (shown.size() == dies.size() && shown[0].folder.find("/package_") != std::string::npos) {
    for (std::size_t i = 0; i < shown.size(); ++i) shown[i].cpu = dies[i].cpu;
  }
  return shown;
}

double nearest_uncore_hz(Machine& machine, const UncoreDomain& domain, double hz) {
  if (domain.folder.empty()) return hz;
  const double least = read_hz(machine, domain.folder + "initial_min_freq_khz").value_or(hz);
  return std::min(std::max(hz, least), read_hz(machine, domain.folder + "initial_max_freq_khz").value_or(hz));
}

}  // namespace pmukit
