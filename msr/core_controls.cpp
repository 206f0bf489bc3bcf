#include "pmukit/msr/core_controls.hpp"

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/slot_shares.hpp"

namespace pmukit {
namespace {

constexpr std::uint32_t cfg_b = 2, cfg_c = 3;  // Past each counter of version 6.

Control named_control(CpuId cpu, std::uint32_t address, Kind kind = Kind::state) {
  return {.reg = msr(cpu, address), .name = register_name(address), .kind = kind};
}

}  // namespace

std::uint32_t select_address(const CoreCounters& counters, int number) {
  return counters.version >= 6 ? ia32::v6_perfevtsel0 + ia32::v6_stride * number : ia32::perfevtsel0 + number;
}

std::uint32_t counter_address(const CoreCounters& counters, CounterKind kind, int number) {
  const bool fixed = kind == CounterKind::fixed;
  if (counters.version >= 6) return (fixed ? ia32::v6_fixed_ctr0 : ia32::v6_pmc0) + ia32::v6_stride * number;
  return (fixed ? ia32::fixed_ctr0 : ia32::pmc0) + number;
}

Control global_control(CpuId cpu) { return named_control(cpu, ia32::global_ctrl); }

std::uint64_t global_bit(const Slot& slot) {
  if (slot.kind == CounterKind::slot_share) return bit(slot_shares_global_bit);
  return bit(slot.counter + (slot.kind == CounterKind::fixed ? first_fixed_bit : 0));
}

std::uint64_t select_value(const Slot& slot) {
  return evtsel::kernel.set(evtsel::user.set(slot.encoding.config, slot.user), slot.kernel);
}

Write decoded(const Control& control, std::uint64_t value) {
  return {control, value, describe_value(control.reg.address, value)};
}

bool is_pebs_control(const Register& reg) {
  constexpr std::uint64_t version_6_registers = 0x100;
  return reg.space == Space::msr && reg.address - ia32::v6_pmc0 < version_6_registers &&
         reg.address % ia32::v6_stride == cfg_c;
}

Control CoreControls::select(int number) const {
  Control control = named_control(cpu, select_address(pmu.counters, number));
  control.enable = evtsel::enable.mask();
  return control;
}

Control CoreControls::counter(CounterKind kind, int number) const {
  Control control = named_control(cpu, counter_address(pmu.counters, kind, number), Kind::counter);
  control.guard = msr(cpu, kind == CounterKind::fixed ? ia32::fixed_ctr_ctrl : select_address(pmu.counters, number));
  if (control.reg.address == ia32::pmc0 + number) {
    control.sign_extends_to = pmu.counters.general_width;
    control.full_width_alias = full_width ? ia32::full_width_pmc0 + number : 0;
  }
  return control;
}

Control CoreControls::fixed_control(std::uint64_t mask) const {
  Control control = named_control(cpu, ia32::fixed_ctr_ctrl);
  control.mask = mask;
  control.enable = fixed_ctrl::all_rings;
  control.lane = fixed_ctrl::bits_per_counter;
  return control;
}

Control CoreControls::extra(std::uint32_t address) const {
  Control control = named_control(cpu, address);
  for (const ExtraRegister& known : pmu.extras) {
    if (known.address == address && known.sharing == Sharing::core) control.shared_by = core;
  }
  return control;
}

Control CoreControls::pebs_enable() const {
  Control control = named_control(cpu, ia32::pebs_enable);
  control.enable = ~std::uint64_t{0};
  return control;
}

Control CoreControls::reload_control(const Slot& slot) const {
  return named_control(cpu, counter_address(pmu.counters, slot.kind, slot.counter) + cfg_b);
}

// It has no `enable`: Linux leaves PEBS on after its event has stopped, so the bit is no sign of an owner.
Control CoreControls::pebs_control(const Slot& slot) const {
  return named_control(cpu, counter_address(pmu.counters, slot.kind, slot.counter) + cfg_c);
}

// Linux writes both only when its own copy changes, so it leaves them set and would never repair them. Left as they
// are, they could reload our counter, or send a record to a physical address. The Session puts back exactly what was
// there.
std::vector<Write> CoreControls::clear_leftovers(const Slot& slot) const {
  std::vector<Write> writes;
  if (pmu.counters.version < 6) return writes;
  const bool reloadable = (pmu.counters.reloadable & global_bit(slot)) != 0;
  if (reloadable) writes.push_back({reload_control(slot), 0});
  if (reloadable || (pmu.counters.with_architectural_pebs & global_bit(slot)) != 0)
    writes.push_back({pebs_control(slot), 0});
  return writes;
}

Control CoreControls::overflow_reset() const { return named_control(cpu, ia32::global_status_reset, Kind::command); }

}  // namespace pmukit
