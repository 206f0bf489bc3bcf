#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "pmukit/msr/machine.hpp"
#include "pmukit/msr/scope.hpp"

namespace pmukit {

inline constexpr std::string_view pcie_stack_unit = "iio";

/// The devices behind each PCIe stack, such as "0000:18:00.0 eth0", as far as the kernel maps stacks to buses.
[[nodiscard]] std::map<Scope, std::string> pcie_devices(Machine& machine, std::span<const int> packages);

}  // namespace pmukit
