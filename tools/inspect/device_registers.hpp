#pragma once

#include <optional>
#include <string_view>

#include "pmukit/msr/bus.hpp"

namespace pmukit {

/// A register in PCI configuration space or in physical memory.
struct DeviceRegister {
  Register reg;
  bool wide = false;  ///< It has 64 bits, and not 32.
};

/// `pci:0000:7f:12.1:0xd8`, with or without its prefix and segment, or `mmio:0xfedcd858`; `/64` after either asks for
/// 64 bits. Nothing if the text is of neither kind, and so may name an MSR.
[[nodiscard]] std::optional<DeviceRegister> parse_device_register(std::string_view text);
[[nodiscard]] std::uint64_t read_device_register(Bus& bus, const DeviceRegister& device);

}  // namespace pmukit
