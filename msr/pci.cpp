#include "pmukit/msr/pci.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cstdio>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::vector<PciFunction> intel_pci_functions(Machine& machine) {
  const std::string folder = "/sys/bus/pci/devices";
  std::vector<PciFunction> functions;
  for (const std::string& name : machine.list(folder)) {
    unsigned segment = 0, bus = 0, device = 0, function = 0;
    // Segments past 16 bits are made up by VMD and by hypervisors, and hold no boxes.
    if (sscanf(name.c_str(), "%x:%x:%x.%x", &segment, &bus, &device, &function) != 4 || segment > 0xffff) continue;
    const auto id = [&](const char* file) {
      return to_number(machine.read_file(fmt::format("{}/{}{}", folder, name, file)).value_or(""));
    };
    if (id("/vendor") != 0x8086) continue;
    functions.push_back(
        {segment << 16 | bus << 8 | device << 3 | function, static_cast<std::uint16_t>(id("/device").value_or(0))});
  }
  std::sort(functions.begin(), functions.end(), [](const auto& a, const auto& b) { return a.address < b.address; });
  return functions;
}

}  // namespace pmukit
