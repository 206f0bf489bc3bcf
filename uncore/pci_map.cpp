#include "pmukit/uncore/pci_map.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr int node_id_bits = 3;
constexpr int mapped_packages = 8;

std::optional<int> package_in_node_map(std::uint64_t node_id, std::uint64_t node_map) {
  for (int package = 0; package < mapped_packages; ++package) {
    if (((node_map >> (package * node_id_bits) ^ node_id) & low_bits(node_id_bits)) == 0) return package;
  }
  return std::nullopt;
}

}  // namespace

PciMap::PciMap(Bus& bus, const Topology& topology, const Uncore& uncore)
    : bus_(bus),
      topology_(topology),
      uncore_(uncore),
      packages_(topology.packages()),
      functions_(intel_pci_functions(bus.machine())) {}

bool PciMap::has(PciAddress address) const {
  return std::any_of(functions_.begin(), functions_.end(), [&](const auto& each) { return each.address == address; });
}

std::optional<PciAddress> PciMap::find(const PciIdentity& identity, int package, bool node_first) {
  for (const auto& [address, device_id] : functions_) {
    if (device_id != identity.device_id || identity.device_function.value_or(address & 0xff) != (address & 0xff))
      continue;
    if (package_of(address, node_first) == package) return address;
  }
  return std::nullopt;
}

/// Empty unless every socket's UBox is there and names a package of its own.
std::map<PciMap::BusNumber, int> PciMap::read_ubox_packages(const SocketRegisters& registers) const {
  std::map<BusNumber, int> packages;
  std::set<int> named;
  for (const auto& [address, device_id] : functions_) {
    if (device_id != registers.device_id) continue;
    const std::uint64_t node_id = bus_.read(pci_config(address, registers.node_id), "UBox CPUNODEID");
    const std::uint64_t node_map = bus_.read(pci_config(address, registers.node_map), "UBox GIDNIDMAP");
    auto package = package_in_node_map(node_id, node_map);
    // A dry run without the right to read sees zeros.
    if (bus_.dry_run() && node_id == 0 && node_map == 0 && packages.size() < packages_.size()) {
      package = package_by_node(address).value_or(packages_[packages.size()]);
    }
    if (!package || !named.insert(*package).second) return {};
    packages[address >> 8] = *package;
  }
  return std::includes(named.begin(), named.end(), packages_.begin(), packages_.end()) ? packages
                                                                                       : std::map<BusNumber, int>();
}

std::optional<int> PciMap::package_by_ubox(PciAddress function) {
  if (!uncore_.sockets) return std::nullopt;
  if (!ubox_packages_) ubox_packages_ = read_ubox_packages(*uncore_.sockets);
  const BusNumber bus = function >> 8;
  auto owner = ubox_packages_->lower_bound(bus);
  if (!uncore_.sockets->other_buses_below) {
    owner = ubox_packages_->upper_bound(bus);
    if (owner == ubox_packages_->begin()) return std::nullopt;
    --owner;
  }
  const bool same_segment = owner != ubox_packages_->end() && owner->first >> 8 == bus >> 8;
  return same_segment ? std::optional(owner->second) : std::nullopt;
}

std::optional<int> PciMap::package_by_node(PciAddress function) const {
  const auto text = bus_.machine().read_file(fmt::format("/sys/bus/pci/devices/{}/numa_node", pci_name(function)));
  const auto node = to_number(text.value_or(""), 10);
  std::set<int> packages;
  for (const Cpu& cpu : topology_.cpus) {
    if (node == static_cast<std::uint64_t>(cpu.node)) packages.insert(cpu.package);
  }
  // A node without an online CPU is in some package that is not measured.
  if (node && packages.empty() && packages_.size() == 1 && *node != 0) return -1;
  return packages.size() == 1 ? std::optional(*packages.begin()) : std::nullopt;
}

int PciMap::package_of(PciAddress function, bool node_first) {
  if (const auto package = node_first ? package_by_node(function) : std::nullopt) return *package;
  if (const auto package = package_by_ubox(function)) return *package;
  if (const auto package = package_by_node(function)) return *package;
  if (packages_.size() == 1) return packages_.front();
  refuse(
      "cannot tell to which socket the PCI function {} belongs: no UBox says, and its NUMA node is not one socket's.\n"
      "Let the firmware show the uncore devices, or boot with NUMA on.",
      pci_name(function));
}

}  // namespace pmukit
