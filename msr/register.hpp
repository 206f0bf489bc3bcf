#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/time.hpp"

namespace pmukit {

enum class Space : std::uint8_t { msr, pci, mmio };

/// Who shares one copy of a register.
enum class Sharing : std::uint8_t { thread, core, package, system };

/// A PCI function: segment << 16 | bus << 8 | device << 3 | function.
using PciAddress = std::uint32_t;

struct Register {
  Space space = Space::msr;
  std::uint32_t device = 0;   ///< A CpuId, a PciAddress, or 0 for MMIO.
  std::uint64_t address = 0;  ///< The MSR's number, the offset in configuration space, or the physical address.
  std::uint8_t bytes = 8;     ///< The size of one access: always 8 for MSRs and 4 for PCI.

  friend auto operator<=>(const Register&, const Register&) = default;  // NOLINT(modernize-use-nullptr)
};

[[nodiscard]] constexpr Register msr(CpuId cpu, std::uint32_t address) {
  return {Space::msr, static_cast<std::uint32_t>(cpu), address, 8};
}
[[nodiscard]] constexpr Register pci_config(PciAddress function, std::uint32_t offset) {
  return {Space::pci, function, offset, 4};
}
[[nodiscard]] constexpr Register mmio(std::uint64_t address, std::uint8_t bytes) {
  return {Space::mmio, 0, address, bytes};
}

/// "0000:7f:12.1".
[[nodiscard]] std::string pci_name(PciAddress function);
/// "msr 2 0x3f6", as in a trace.
[[nodiscard]] std::string to_string(const Register& reg);

}  // namespace pmukit
