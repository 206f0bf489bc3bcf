#include "pmukit/topology/topology.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {

const Cpu& Topology::cpu(CpuId id) const {
  const auto found = std::lower_bound(cpus.begin(), cpus.end(), id, [](const Cpu& a, CpuId b) { return a.id < b; });
  if (found != cpus.end() && found->id == id) return *found;
  const bool present = std::find(offline.begin(), offline.end(), id) != offline.end();
  bad_input("CPU {} {}; the online CPUs are {}", id, present ? "is offline" : "does not exist", format_list(online()));
}

std::vector<CpuId> Topology::online() const {
  std::vector<CpuId> ids;
  ids.reserve(cpus.size());
  for (const Cpu& each : cpus) ids.push_back(each.id);
  return ids;
}

std::vector<CpuId> Topology::siblings(CpuId id) const {
  const Cpu& self = cpu(id);
  std::vector<CpuId> ids;
  for (const Cpu& other : cpus) {
    if (other.core == self.core && other.package == self.package && other.id != id) ids.push_back(other.id);
  }
  return ids;
}

std::vector<int> Topology::packages() const {
  std::set<int> ids;
  for (const Cpu& each : cpus) ids.insert(each.package);
  return {ids.begin(), ids.end()};
}

std::vector<CpuId> Topology::cpus_of_package(int package) const {
  std::vector<CpuId> ids;
  for (const Cpu& each : cpus) {
    if (each.package == package) ids.push_back(each.id);
  }
  return ids;
}

std::size_t Topology::core_count() const {
  std::set<std::pair<int, int>> cores;
  for (const Cpu& each : cpus) cores.emplace(each.package, each.core);
  return cores.size();
}

bool Topology::smt() const { return core_count() < cpus.size(); }

std::uint64_t Topology::cache_bytes(CpuId id, int level) const {
  for (const Cache& cache : caches) {
    if (cache.level != level || cache.type == "instruction") continue;
    if (std::binary_search(cache.cpus.begin(), cache.cpus.end(), id)) return cache.bytes;
  }
  return 0;
}

std::string Topology::sharers(CpuId id, Sharing sharing) const {
  const Cpu& self = cpu(id);
  if (sharing == Sharing::thread) return "";
  if (sharing == Sharing::core) return fmt::format("socket{}-core{}", self.package, self.core);
  return sharing == Sharing::package ? fmt::format("socket{}", self.package) : "system";
}

}  // namespace pmukit
