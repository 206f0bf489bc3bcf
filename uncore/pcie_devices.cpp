#include "pmukit/uncore/pcie_devices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

bool is_pci_address(std::string_view name) {
  return std::count(name.begin(), name.end(), ':') == 2 && name.size() > 2 && name[name.size() - 2] == '.';
}

/// What users know a device as: its interface or disk, or else its driver.
std::string familiar_name(Machine& machine, const std::string& folder) {
  for (const char* kind : {"net", "nvme", "infiniband"}) {
    if (const auto names = machine.list(folder + "/" + kind); !names.empty()) return names.front();
  }
  constexpr std::string_view driver_key = "DRIVER=";
  const std::string facts = machine.read_file(folder + "/uevent").value_or("");
  for (const std::string_view line : lines(facts)) {
    if (line.starts_with(driver_key)) return std::string(line.substr(driver_key.size()));
  }
  return "";
}

/// Adds the devices below a port or switch.
void add_end_points(Machine& machine, const std::string& bridge, std::vector<std::string>& devices) {
  constexpr std::string_view bridge_class = "0x0604";
  for (const std::string& name : machine.list(bridge)) {
    if (!is_pci_address(name)) continue;
    const std::string folder = fmt::format("{}/{}", bridge, name);
    if (machine.read_file(folder + "/class").value_or("").starts_with(bridge_class)) {
      add_end_points(machine, folder, devices);
    } else {
      devices.emplace_back(trim(fmt::format("{} {}", name, familiar_name(machine, folder))));
    }
  }
}

/// The root bus itself holds the ports, and dozens of the processor's own functions, which are left out.
std::string devices_on(Machine& machine, const std::string& root_bus) {
  const std::string root = "/sys/devices/pci" + root_bus;
  std::vector<std::string> devices;
  for (const std::string& port : machine.list(root)) {
    if (is_pci_address(port)) add_end_points(machine, fmt::format("{}/{}", root, port), devices);
  }
  return devices.empty() ? "bus " + root_bus : join(devices, ", ");
}

}  // namespace

// Linux gives each stack's PMU a file "dieN" with its root bus on that die, on Skylake-SP to Ice Lake-SP.
std::map<Scope, std::string> pcie_devices(Machine& machine, std::span<const int> packages) {
  const std::string prefix = fmt::format("uncore_{}_", pcie_stack_unit);
  std::map<Scope, std::string> devices;
  for (const std::string& pmu : machine.list(std::string(perf_pmu_folder))) {
    const auto stack = pmu.starts_with(prefix) ? to_number(pmu.substr(prefix.size()), 10) : std::nullopt;
    const auto root_bus = [&](std::size_t die) {
      return machine.read_file(fmt::format("{}/{}/die{}", perf_pmu_folder, pmu, die));
    };
    const bool has_more_dies_than_packages = stack && root_bus(packages.size());
    for (std::size_t die = 0; stack && !has_more_dies_than_packages && die < packages.size(); ++die) {
      if (const auto bus = root_bus(die))
        devices[Scope::box(packages[die], fmt::format("{}{}", pcie_stack_unit, *stack))] = devices_on(machine, *bus);
    }
  }
  return devices;
}

}  // namespace pmukit
