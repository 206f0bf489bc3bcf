#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/pci.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

/// Intel's PCI functions and the sockets to which they belong.
class PciMap {
 public:
  PciMap(Bus& bus, const Topology& topology, const Uncore& uncore);

  [[nodiscard]] const std::vector<PciFunction>& functions() const { return functions_; }
  [[nodiscard]] bool has(PciAddress address) const;
  /// `node_first` is for functions that may lie on a bus that the UBoxes' rule does not cover.
  [[nodiscard]] std::optional<PciAddress> find(const PciIdentity& identity, int package, bool node_first = false);
  /// Refuses if neither the UBoxes nor the kernel tell.
  [[nodiscard]] int package_of(PciAddress function, bool node_first = false);

 private:
  using BusNumber = std::uint32_t;  ///< With its segment.

  [[nodiscard]] std::map<BusNumber, int> read_ubox_packages(const SocketRegisters& registers) const;
  /// The one package whose CPUs are in the function's NUMA node.
  [[nodiscard]] std::optional<int> package_by_node(PciAddress function) const;
  [[nodiscard]] std::optional<int> package_by_ubox(PciAddress function);

  Bus& bus_;
  const Topology& topology_;
  const Uncore& uncore_;
  std::vector<int> packages_;
  std::vector<PciFunction> functions_;
  std::optional<std::map<BusNumber, int>> ubox_packages_;
};

}  // namespace pmukit
