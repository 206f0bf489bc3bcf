#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/uncore/pci_map.hpp"

namespace pmukit {

/// A box as the discovery table lists it. Its MSRs name no CPU yet.
struct DiscoveredUnit {
  int package = 0;
  int type = 0;
  int id = 0;
  Register box_control;
  int counters = 0;
  int width = 0;
  std::uint64_t control_offset = 0;
  std::uint64_t counter_offset = 0;
  std::optional<Register> global;  ///< That of its table.
};

struct Discovery {
  std::vector<DiscoveredUnit> units;
  std::string problem;  ///< Why there are none.
};

/// Reads the tables of all sockets.
[[nodiscard]] Discovery read_discovery_tables(Bus& bus, PciMap& pci, std::uint16_t usual_device);
/// Reads the table whose address each socket's register holds.
[[nodiscard]] Discovery read_discovery_tables(Bus& bus, const std::map<int, Register>& pointers);

}  // namespace pmukit
