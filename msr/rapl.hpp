#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

inline constexpr std::uint32_t rapl_power_unit_msr = 0x606;

struct EnergyDomain {
  std::string_view name;  ///< As perf calls it.
  std::uint64_t code;     ///< Its event in the kernel's `power` PMU.
  std::uint32_t msr;
  std::string_view register_name;
  bool whole_platform = false;  ///< One for the machine, not one per socket.
};

inline constexpr std::array<EnergyDomain, 5> energy_domains{{
    {"energy-cores", 1, 0x639, "MSR_PP0_ENERGY_STATUS"},
    {"energy-pkg", 2, 0x611, "MSR_PKG_ENERGY_STATUS"},
    {"energy-ram", 3, 0x619, "MSR_DRAM_ENERGY_STATUS"},
    {"energy-gpu", 4, 0x641, "MSR_PP1_ENERGY_STATUS"},
    {"energy-psys", 5, 0x64d, "MSR_PLATFORM_ENERGY_STATUS", true},
}};

struct EnergyRequest {
  std::size_t event = no_event;
  std::string scope;
  CpuId cpu = 0;
  std::optional<int> fixed_exponent;  ///< The unit is 2^-exponent J on this model, whatever the hardware says.
};

/// Nothing if the hardware has no such register. Any other failure is refused with a diagnosis.
[[nodiscard]] std::optional<std::uint64_t> read_unless_absent(Bus& bus, const Register& reg, std::string_view name);

/// Reads a domain in joules, or reports it as absent if its register faults or has never counted. It writes nothing.
[[nodiscard]] Plan plan_energy(Bus& bus, const EnergyDomain& domain, const EnergyRequest& request);

}  // namespace pmukit
