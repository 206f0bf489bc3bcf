#include "pmukit/msr/rapl.hpp"

#include <cerrno>
#include <cmath>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr Field energy_exponent{"energy_unit", 8, 5};
constexpr int energy_counter_width = 32;
constexpr double most_watts = 4000;
constexpr Nanoseconds energy_update_period = millisecond;

bool has_counted_energy(Bus& bus, const Register& reg, std::string_view name) {
  const auto first = read_unless_absent(bus, reg, name);
  if (!first) return false;
  if ((*first & low_bits(energy_counter_width)) != 0 || bus.dry_run()) return true;
  // It may just have wrapped.
  bus.machine().sleep_until(bus.machine().now() + 2 * energy_update_period);
  return (bus.read(reg, name) & low_bits(energy_counter_width)) != 0;
}

}  // namespace

std::optional<std::uint64_t> read_unless_absent(Bus& bus, const Register& reg, std::string_view name) {
  Access read{.reg = reg, .comment = name};
  bus.transfer({&read, 1});
  if (read.error != 0 && read.error != EIO) refuse("{}", bus.diagnose(read));
  // What no device answers reads as all ones.
  const bool unanswered = reg.space != Space::msr && read.value == low_bits(reg.bytes * 8);
  return read.error != 0 || unanswered ? std::nullopt : std::optional(read.value);
}

Plan plan_energy(Bus& bus, const EnergyDomain& domain, const EnergyRequest& request) {
  const Register reg = msr(request.cpu, domain.msr);
  const auto units = read_unless_absent(bus, msr(request.cpu, rapl_power_unit_msr), "MSR_RAPL_POWER_UNIT");
  if (!units || !has_counted_energy(bus, reg, domain.register_name)) {
    return {.known = {{request.event, request.scope, 0, Status::absent}}};
  }
  const double joules = std::ldexp(1, -request.fixed_exponent.value_or(static_cast<int>(energy_exponent.get(*units))));
  return {.counters = {{.event = request.event,
                        .scope = request.scope,
                        .name = std::string(domain.register_name),
                        .reg = reg,
                        .width = energy_counter_width,
                        .max_per_second = most_watts / joules,
                        .scale = joules}}};
}

}  // namespace pmukit
