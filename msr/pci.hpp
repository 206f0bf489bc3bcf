#pragma once

#include <vector>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

struct PciFunction {
  PciAddress address = 0;
  std::uint16_t device_id = 0;
};

/// Intel's PCI functions, by ascending address. It reads sysfs only, so it needs no privilege.
[[nodiscard]] std::vector<PciFunction> intel_pci_functions(Machine& machine);

}  // namespace pmukit
