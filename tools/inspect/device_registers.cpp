#include "pmukit/tools/inspect/device_registers.hpp"

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t configuration_bytes = 0x1000;
constexpr int physical_address_bits = 52;

/// `[SEGMENT:]BUS:DEVICE.FUNCTION` in hexadecimal, as lspci prints it.
PciAddress parse_pci_function(std::span<const std::string_view> parts, std::string_view whole) {
  const auto malformed = [&] {
    bad_input("'{}' is not a PCI register. Write its function and offset as in pci:0000:7f:12.1:0xd8", whole);
  };
  const auto number = [&](std::string_view digits, std::uint64_t max) {
    const auto value = to_number(digits, 16);
    if (!value || *value > max) malformed();
    return static_cast<PciAddress>(value.value_or(0));
  };
  if (parts.size() != 2 && parts.size() != 3) malformed();
  const auto place = split(parts.back(), '.');
  if (place.size() != 2) malformed();
  const PciAddress segment = parts.size() == 3 ? number(parts[0], 0xffff) : 0;
  return segment << 16 | number(parts[parts.size() - 2], 0xff) << 8 | number(place[0], 31) << 3 | number(place[1], 7);
}

}  // namespace

std::optional<DeviceRegister> parse_device_register(std::string_view text) {
  const auto sized = split(text, '/');
  std::vector<std::string_view> parts = split(sized.empty() ? "" : sized.front(), ':');
  const bool in_memory = parts.size() > 1 && equal_ignoring_case(parts.front(), "mmio");
  const bool in_pci = parts.size() > 1 && equal_ignoring_case(parts.front(), "pci");
  if (!in_memory && !in_pci && parts.size() < 3) return std::nullopt;
  if (in_memory || in_pci) parts.erase(parts.begin());
  if (sized.size() > 2 || (in_memory && parts.size() != 1)) {
    bad_input("'{}' is not a register such as mmio:0xfedcd858/64", text);
  }

  const bool wide = sized.size() == 2 && parse_choice(sized[1], "the bits of a register", {"32", "64"}) == 1;
  const std::uint8_t bytes = wide ? 8 : 4;
  const PciAddress function = in_memory ? 0 : parse_pci_function(std::span(parts).first(parts.size() - 1), text);
  const std::uint64_t address =
      in_memory ? parse_number(parts.back(), "a physical address", 0, low_bits(physical_address_bits))
                : parse_number(parts.back(), "an offset in PCI configuration space", 0, configuration_bytes - bytes);
  const Register reg = in_memory ? mmio(address, bytes) : pci_config(function, address);
  if (address % reg.bytes != 0) bad_input("'{}' must lie at a multiple of {} bytes", text, reg.bytes);
  return DeviceRegister{reg, wide};
}

std::uint64_t read_device_register(Bus& bus, const DeviceRegister& device) {
  if (!device.wide || device.reg.space == Space::mmio) return bus.read(device.reg, "");
  // Configuration space is read 32 bits at a time, and a counter may carry between its halves. If it did, the low half
  // has just begun again, and is read anew.
  const Register upper = pci_config(device.reg.device, device.reg.address + 4);
  const std::uint64_t before = bus.read(upper, "");
  const std::uint64_t low = bus.read(device.reg, "");
  const std::uint64_t after = bus.read(upper, "");
  return after << 32 | (after == before ? low : bus.read(device.reg, ""));
}

}  // namespace pmukit
