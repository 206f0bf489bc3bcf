#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// The boxes and the energy counters of a machine, if it has a file in data/uncore.
[[nodiscard]] std::vector<std::unique_ptr<Device>> make_uncore_devices(const Spec& spec, Files& files,
                                                                       std::uint64_t seed);

/// `domains` gives each one's unit as an exponent, or "zero" for a register that never counts.
[[nodiscard]] std::unique_ptr<Device> make_energy_device(const Spec& spec, const Toml& domains, Files& files);

/// Adds a PMU of the kernel with one CPU in each socket, and returns its folder.
std::string add_socket_pmu(const Spec& spec, Files& files, const std::string& name, std::uint32_t type);

}  // namespace pmukit::sim
