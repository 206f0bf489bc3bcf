#include "pmukit/msr/core_usage.hpp"

#include <algorithm>
#include <utility>

#include "pmukit/msr/core_controls.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr const char* watchdog_path = "/proc/sys/kernel/nmi_watchdog";
// Cycles in both modes, with an interrupt: on fixed counter 1 or, failing that, a general one.
constexpr std::uint64_t watchdog_nibble = 0xb;
constexpr std::uint64_t watchdog_select = 0x53003c;

std::string describe_owner(const Access& read, std::uint64_t value) {
  return fmt::format("{} = {:#x}: {}", describe_register(read.reg, read.comment), read.value,
                     describe_value(read.reg.address, value));
}

std::optional<std::uint64_t> read_named(Bus& bus, CpuId cpu, std::uint32_t address) {
  return bus.try_read(msr(cpu, address), register_name(address));
}

/// Where msr-safe does not tell its masks, a register that can be read is taken to be writable.
bool may_write(Bus& bus, CpuId cpu, std::uint32_t address, std::uint64_t bits) {
  const auto mask = bus.write_mask(msr(cpu, address));
  return mask ? (*mask & bits) == bits : read_named(bus, cpu, address).has_value();
}

/// A count that Linux left can be written back only through the alias. A counter that the list lets nobody write is
/// meant to run on from one user to the next.
bool can_put_back(Bus& bus, const CoreCounters& counters, CpuId cpu, int number, std::uint64_t count) {
  return counters.version >= 6 || survives_sign_extension(count, counters.general_width) ||
         bus.write_mask(msr(cpu, ia32::pmc0 + number)) == 0U;
}

void apply_allowlist(Bus& bus, const CoreCounters& counters, CpuId cpu, bool lacks_aliases, CoreReach& reach) {
  const std::uint64_t all = std::uint64_t{counters.fixed} << first_fixed_bit | counters.general;
  const std::uint64_t global = bus.read(msr(cpu, ia32::global_ctrl), register_name(ia32::global_ctrl));
  const auto global_mask = bus.write_mask(msr(cpu, ia32::global_ctrl));
  const std::uint64_t can_run = global | global_mask.value_or(all);
  for (const int n : set_bits(counters.general)) {
    reach.full_width = reach.full_width && (counters.version >= 6 || may_write(bus, cpu, ia32::full_width_pmc0 + n,
                                                                               low_bits(counters.general_width)));
  }
  for (const int n : set_bits(counters.general)) {
    const auto count = read_named(bus, cpu, counter_address(counters, CounterKind::general, n));
    const bool usable = count && (can_run & bit(n)) != 0 &&
                        may_write(bus, cpu, select_address(counters, n), evtsel::enable.mask()) &&
                        (reach.full_width || lacks_aliases || can_put_back(bus, counters, cpu, n, *count));
    if (!usable) reach.general &= ~bit(n);
  }
  for (const int n : set_bits(counters.fixed)) {
    const bool usable = read_named(bus, cpu, counter_address(counters, CounterKind::fixed, n)) &&
                        (can_run & bit(first_fixed_bit + n)) != 0 &&
                        may_write(bus, cpu, ia32::fixed_ctr_ctrl, fixed_ctrl::of_counter(n, fixed_ctrl::user));
    if (!usable) reach.fixed &= ~bit(n);
  }
  reach.whole_global =
      (global_mask.value_or(0) & all) == all && reach.general == counters.general && reach.fixed == counters.fixed;
}

}  // namespace

Watchdog find_watchdog(Bus& bus, bool keep) {
  if (bus.read_setting({watchdog_path}).value_or("0") == "0") return Watchdog::off;
  const bool may_pause = bus.machine().can_write(watchdog_path) || (bus.dry_run() && bus.driver() == MsrDriver::msr);
  return !keep && may_pause ? Watchdog::paused_for_run : Watchdog::kept;
}

Plan plan_watchdog(Machine& machine, Watchdog watchdog) {
  if (watchdog == Watchdog::kept || (watchdog == Watchdog::off && !machine.can_write(watchdog_path))) return {};
  return {.settings = {{watchdog_path, "0", "pause the NMI watchdog", true}}};
}

CoreUsage probe_core(Bus& bus, const CorePmu& pmu, CpuId cpu, Watchdog watchdog) {
  const std::vector<int> numbers = set_bits(pmu.counters.general);
  std::vector<std::string> names;
  std::vector<Access> reads;
  names.reserve(numbers.size() + 1);
  const auto add_read = [&](std::uint32_t address) {
    reads.push_back({.reg = msr(cpu, address), .comment = names.emplace_back(register_name(address))});
  };
  for (const int number : numbers) add_read(select_address(pmu.counters, number));
  if (pmu.counters.fixed != 0) add_read(ia32::fixed_ctr_ctrl);
  bus.transfer(reads);
  // An allowlist may leave some counters out, which are then not ours to use either.
  const bool all_denied =
      std::all_of(reads.begin(), reads.end(), [&](const Access& read) { return bus.is_denied(read); });
  for (const Access& read : reads) {
    if (read.error != 0 && (all_denied || !bus.is_denied(read))) refuse("{}", bus.diagnose(read));
  }

  CoreUsage usage;
  bool watchdog_to_find = watchdog != Watchdog::off;
  for (const int number : set_bits(pmu.counters.fixed)) {
    const std::uint64_t nibble = reads.back().value >> fixed_ctrl::bits_per_counter * number & fixed_ctrl::nibble;
    if ((nibble & fixed_ctrl::all_rings) == 0) continue;
    const bool is_watchdog =
        number == watchdog_fixed_counter && nibble == watchdog_nibble && std::exchange(watchdog_to_find, false);
    if (is_watchdog && watchdog != Watchdog::kept) continue;
    usage.fixed |= bit(number);
    usage.fixed_interrupts = usage.fixed_interrupts || (nibble & fixed_ctrl::interrupt) != 0;
    if (!is_watchdog) usage.owners.push_back(describe_owner(reads.back(), fixed_ctrl::of_counter(number, nibble)));
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::uint64_t select = reads[i].value;
    if (evtsel::enable.get(select) == 0) continue;
    const bool is_watchdog = select == watchdog_select && std::exchange(watchdog_to_find, false);
    if (!is_watchdog || watchdog == Watchdog::kept) usage.general |= bit(numbers[i]);
    if (!is_watchdog) usage.owners.push_back(describe_owner(reads[i], select));
    if (contains_code(pmu.corrupts_sibling, select)) usage.corrupting |= bit(numbers[i]);
    for (const ExtraRegister& extra : pmu.extras) {
      if (extra.code == evtsel::code.get(select)) usage.extras.push_back(extra.address);
    }
  }
  if (watchdog_to_find && watchdog == Watchdog::kept) {
    usage.fixed |= bit(watchdog_fixed_counter);
    usage.fixed_interrupts = true;
  }

  if (pmu.counters.architectural_pebs) return usage;
  // Virtual PMUs and short allowlists lack this register, and then nobody has PEBS.
  const Access pebs{.reg = msr(cpu, ia32::pebs_enable),
                    .value = bus.try_read(msr(cpu, ia32::pebs_enable), "IA32_PEBS_ENABLE").value_or(0),
                    .comment = "IA32_PEBS_ENABLE"};
  usage.pebs = pebs.value != 0;
  if (usage.pebs) usage.owners.push_back(describe_owner(pebs, pebs.value));
  // A counter whose PEBS bit is set would write a record when it overflows.
  usage.general |= pebs.value & pmu.counters.general;
  return usage;
}

CoreReach probe_reach(Bus& bus, const CorePmu& pmu, CpuId cpu) {
  constexpr std::uint64_t full_width_bit = bit(13);
  const auto capabilities = pmu.counters.capabilities ? read_named(bus, cpu, ia32::perf_capabilities) : 0;
  CoreReach reach{.general = pmu.counters.general,
                  .fixed = pmu.counters.fixed,
                  .full_width = (capabilities.value_or(0) & full_width_bit) != 0};
  if (pmu.counters.capabilities && capabilities) reach.pebs_format = Field{"pebs_format", 8, 4}.get(*capabilities);
  const bool lacks_aliases = capabilities && !reach.full_width;
  if (bus.driver() == MsrDriver::msr_safe) apply_allowlist(bus, pmu.counters, cpu, lacks_aliases, reach);
  return reach;
}

}  // namespace pmukit
