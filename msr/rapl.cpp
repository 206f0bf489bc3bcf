#include "pmukit/msr/rapl.hpp"

#include <cerrno>
#include <cmath>

#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr Field energy_exponent{"energy_unit", 8, 5};
constexpr int energy_counter_width = 32;
constexpr double most_watts = 4000;
constexpr Nanoseconds energy_update_period = millisecond;

bool has_counted_energy(Bus& bus, const Register& reg, std::string_view name) {
  const auto first = bus.read_unless_absent(reg, name);
  if (!first) return false;
  if ((*first & low_bits(energy_counter_width)) != 0 || bus.dry_run()) return true;
  // It may just have wrapped.
  bus.machine().wait(-1, bus.machine().now() + 2 * energy_update_period);
  return (bus.read(reg, name) & low_bits(energy_counter_width)) != 0;
}

}  // namespace

Plan plan_energy(Bus& bus, const EnergyDomain& domain, const EnergyRequest& request) {
  const Register reg = msr(request.cpu, domain.msr);
  const std::string name = register_name(domain.msr);
  const auto units = bus.read_unless_absent(msr(request.cpu, rapl_power_unit_msr), register_name(rapl_power_unit_msr));
  if (!units || !has_counted_energy(bus, reg, name)) {
    return {.known = {{request.event, request.scope, 0, Status::absent}}};
  }
  const double joules = std::ldexp(1, -request.fixed_exponent.value_or(static_cast<int>(energy_exponent.get(*units))));
  return {.counters = {{.event = request.event,
                        .scope = request.scope,
                        .name = name,
                        .reg = reg,
                        .width = energy_counter_width,
                        .max_per_second = most_watts / joules,
                        .scale = joules}}};
}

}  // namespace pmukit
