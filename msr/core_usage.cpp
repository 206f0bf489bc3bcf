#include "pmukit/msr/core_usage.hpp"

#include <utility>

#include "pmukit/msr/core_plan.hpp"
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

}  // namespace

Watchdog find_watchdog(Bus& bus, bool keep) {
  if (bus.read_setting(watchdog_path).value_or("0") == "0") return Watchdog::off;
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
  for (const Access& read : reads) {
    if (read.error != 0) refuse("{}", bus.diagnose(read));
  }

  CoreUsage usage;
  bool watchdog_to_find = watchdog != Watchdog::off;
  for (const int number : set_bits(pmu.counters.fixed)) {
    const std::uint64_t nibble = reads.back().value >> 4 * number & 0xf;
    if ((nibble & 3) == 0) continue;
    const bool is_watchdog =
        number == watchdog_fixed_counter && nibble == watchdog_nibble && std::exchange(watchdog_to_find, false);
    if (!is_watchdog || watchdog == Watchdog::kept) usage.fixed |= bit(number);
    if (!is_watchdog) usage.owners.push_back(describe_owner(reads.back(), nibble << 4 * number));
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
  if (watchdog_to_find && watchdog == Watchdog::kept) usage.fixed |= bit(watchdog_fixed_counter);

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

}  // namespace pmukit
