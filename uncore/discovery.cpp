#include "pmukit/uncore/discovery.hpp"

#include <algorithm>
#include <array>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr std::uint32_t first_extended_capability = 0x100;
constexpr int most_capabilities = (0x1000 - 0x100) / 8;
constexpr std::uint64_t vendor_specific_capability = 0x23;
constexpr std::uint64_t discovery_capability = 1;

using TableEntry = std::array<std::uint64_t, 3>;

constexpr Field entry_access{"access", 62, 2};
constexpr Field table_stride{"stride", 8, 8};
constexpr Field table_units{"units", 16, 10};
constexpr Field unit_counters{"counters", 0, 8};
constexpr Field unit_control_offset{"control", 8, 8};
constexpr Field unit_width{"width", 16, 8};
constexpr Field unit_counter_offset{"counter", 24, 8};
constexpr Field unit_type{"type", 0, 16};
constexpr Field unit_id{"id", 16, 16};

std::uint64_t base_address_register(Bus& bus, PciAddress function, std::uint64_t index) {
  const auto offset = static_cast<std::uint32_t>(0x10 + 4 * index);
  const std::uint64_t low = bus.read(pci_config(function, offset), "discovery BAR");
  const bool wide = (low & 0x6) == 0x4;
  return (low & ~std::uint64_t{0xf}) | (wide ? bus.read(pci_config(function, offset + 4), "discovery BAR") << 32 : 0);
}

std::vector<std::uint64_t> table_addresses(Bus& bus, PciAddress function) {
  std::vector<std::uint64_t> addresses;
  auto offset = first_extended_capability;
  for (int seen = 0; offset >= first_extended_capability && seen < most_capabilities; ++seen) {
    // A function without extended configuration space ends the walk.
    const std::uint64_t header = bus.try_read(pci_config(function, offset), "capability").value_or(0);
    if (header == UINT32_MAX) break;
    if ((header & 0xffff) == vendor_specific_capability &&
        (bus.read(pci_config(function, offset + 8), "capability ID") & 0xffff) == discovery_capability) {
      const std::uint64_t index = bus.read(pci_config(function, offset + 0xc), "discovery BAR number") & 0x7;
      if (const std::uint64_t address = base_address_register(bus, function, index)) addresses.push_back(address);
    }
    offset = header >> 20 & 0xffc;
  }
  return addresses;
}

std::optional<TableEntry> read_table_entry(Bus& bus, std::uint64_t address) {
  TableEntry entry{};
  for (std::size_t word = 0; word < entry.size(); ++word) {
    entry[word] = bus.read(mmio(address + 8 * word, 8), "discovery table");
    if (entry[word] == UINT64_MAX || (word < 2 && entry[word] == 0)) return std::nullopt;
  }
  return entry;
}

std::optional<Register> entry_register(const TableEntry& entry) {
  const std::uint64_t address = entry[1];
  switch (entry_access.get(entry[0])) {
    case 0:
      return address <= UINT32_MAX ? std::optional(msr(0, address)) : std::nullopt;
    case 1:
      return address % 4 == 0 ? std::optional(mmio(address, 4)) : std::nullopt;
    case 2:
      // Segment 30:28, bus 27:20, device 19:15 and function 14:12 are in the order of a PciAddress.
      return pci_config(address >> 12 & low_bits(19), address & 0xfff);
    default:
      return std::nullopt;
  }
}

void read_table(Bus& bus, std::uint64_t address, int package, std::vector<DiscoveredUnit>& units) {
  const auto global = read_table_entry(bus, address);
  if (!global || table_stride.get((*global)[0]) < global->size()) return;
  for (std::uint64_t i = 1; i <= table_units.get((*global)[0]); ++i) {
    // Tables have holes.
    const auto entry = read_table_entry(bus, address + i * table_stride.get((*global)[0]) * 8);
    const auto box_control = entry ? entry_register(*entry) : std::nullopt;
    if (!box_control) continue;
    const auto [layout, place, identity] = *entry;
    const DiscoveredUnit unit{package,
                              static_cast<int>(unit_type.get(identity)),
                              static_cast<int>(unit_id.get(identity)),
                              *box_control,
                              static_cast<int>(unit_counters.get(layout)),
                              static_cast<int>(unit_width.get(layout)),
                              unit_control_offset.get(layout),
                              unit_counter_offset.get(layout),
                              entry_register(*global)};
    const bool sound = unit.control_offset != 0 && unit.counter_offset != 0 && unit.counters > 0 &&
                       unit.counters <= 32 && unit.width >= 16 && unit.width <= 64;
    if (sound) units.push_back(unit);
  }
}

}  // namespace

Discovery read_discovery_tables(Bus& bus, PciMap& pci, std::uint16_t usual_device) {
  const auto& functions = pci.functions();
  const auto usual = [&](const PciFunction& function) { return function.device_id == usual_device; };
  const bool only_usual = std::any_of(functions.begin(), functions.end(), usual);
  Discovery discovery;
  try {
    for (const PciFunction& function : functions) {
      if (only_usual && !usual(function)) continue;
      for (const std::uint64_t address : table_addresses(bus, function.address)) {
        read_table(bus, address, pci.package_of(function.address, true), discovery.units);
      }
    }
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
  if (discovery.units.empty()) discovery.problem = "no PCI function shows one, or it takes root to see it";
  return discovery;
}

Discovery read_discovery_tables(Bus& bus, const std::map<int, Register>& pointers) {
  Discovery discovery;
  try {
    for (const auto& [package, pointer] : pointers) {
      const std::uint64_t address = bus.read(pointer, "address of the discovery table");
      if (address != 0) read_table(bus, address, package, discovery.units);
    }
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
  if (discovery.units.empty()) discovery.problem = "its MSR points at none, or it takes root to see it";
  return discovery;
}

}  // namespace pmukit
