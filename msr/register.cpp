#include "pmukit/msr/register.hpp"

#include <fmt/core.h>

namespace pmukit {

std::string pci_name(PciAddress function) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", function >> 16, function >> 8 & 0xff, function >> 3 & 0x1f,
                     function & 7);
}

std::string to_string(const Register& reg) {
  if (reg.space == Space::msr) return fmt::format("msr {} {:#x}", reg.device, reg.address);
  if (reg.space == Space::pci) return fmt::format("pci {} {:#x}", pci_name(reg.device), reg.address);
  return fmt::format("mmio - {:#x}", reg.address);
}

}  // namespace pmukit
