#include "pmukit/msr/safety/overflow_guard.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t half_range = bit(47);

/// The bit in IA32_PEBS_ENABLE of the general counter that a select drives; none for any other register.
std::uint64_t pebs_bit_of(const Register& select) {
  constexpr std::uint64_t most_counters = 32;
  const std::uint64_t number = select.address >= ia32::v6_perfevtsel0
                                   ? (select.address - ia32::v6_perfevtsel0) / ia32::v6_stride
                                   : select.address - ia32::perfevtsel0;
  return number < most_counters ? bit(static_cast<int>(number)) : 0;
}

bool is_in_danger(Bus& bus, const Changes& changes, const SavedRegister& counter, const Register& select) {
  const auto event = bus.try_read(select);
  const bool still_ours =
      std::any_of(changes.registers.begin(), changes.registers.end(), [&](const SavedRegister& saved) {
        return saved.control.reg == select && event && saved.written.contains(*event);
      });
  return !still_ours || bus.try_read(counter.control.reg).value_or(half_range) >= half_range;
}

}  // namespace

void disarm_neglected_counters(Bus& bus, const Changes& changes) {
  bus.use(changes.driver);
  for (const SavedRegister& pebs : changes.registers) {
    const Register& reg = pebs.control.reg;
    if (reg.space != Space::msr || reg.address != ia32::pebs_enable) continue;
    const std::uint64_t enabled = bus.try_read(reg).value_or(0);
    if (enabled == 0 || !pebs.written.contains(enabled)) continue;
    const auto endangers = [&](const SavedRegister& counter) {
      const std::optional<Register>& select = counter.control.guard;
      return select && select->space == Space::msr && select->device == reg.device &&
             (enabled & pebs_bit_of(*select)) != 0 && is_in_danger(bus, changes, counter, *select);
    };
    if (std::none_of(changes.registers.begin(), changes.registers.end(), endangers)) continue;
    Access disarm{.reg = reg, .write = true, .value = 0};
    bus.transfer({&disarm, 1});
  }
}

}  // namespace pmukit
