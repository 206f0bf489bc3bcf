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

  bool whole_platform = false;  ///< One for the machine, not one per socket.
};

inline constexpr std::array<EnergyDomain, 5> energy_domains{{
    {"energy-cores", 1, 0x639},
    {"energy-pkg", 2, 0x611},
    {"energy-ram", 3, 0x619},
    {"energy-gpu", 4, 0x641},
    {"energy-psys", 5, 0x64d, true},
}};

struct EnergyRequest {
  std::size_t event = no_event;
  Scope scope;
  CpuId cpu = 0;
  std::optional<int> fixed_exponent;  ///< The unit is 2^-exponent J on this model, whatever the hardware says.
};

/// Reads a domain in joules, or reports it as absent if its register faults or has never counted. It writes nothing.
[[nodiscard]] Plan plan_energy(Bus& bus, const EnergyDomain& domain, const EnergyRequest& request);

}  // namespace pmukit
