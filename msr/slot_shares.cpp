#include "pmukit/msr/slot_shares.hpp"

#include <fmt/core.h>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/perf_attr.hpp"

namespace pmukit {

std::optional<int> slot_share_of(std::uint64_t config) {
  constexpr std::uint64_t first_umask = 0x80;
  constexpr std::uint64_t bytes = 8;
  const std::uint64_t umask = evtsel::umask.get(config);
  if (evtsel::event.get(config) != 0 || umask < first_umask || umask >= first_umask + bytes) return std::nullopt;
  return static_cast<int>(umask - first_umask);
}

std::uint64_t slots_in_share(std::uint64_t slots, std::uint64_t perf_metrics, int byte) {
  constexpr std::uint64_t whole = 0xff;
  return slots * (perf_metrics >> 8 * byte & whole) / whole;
}

bool kernel_has_slot_shares(Machine& machine, const std::string& kernel_pmu) {
  return machine.read_file(fmt::format("{}/{}/events/topdown-be-bound", perf_pmu_folder, kernel_pmu)).has_value();
}

bool has_slot_shares(Bus& bus, const CorePmu& pmu, CpuId cpu, const std::string& kernel_pmu) {
  constexpr std::uint64_t capability = bit(15);
  if (pmu.slot_shares == 0 || (pmu.counters.fixed & bit(slots_counter)) == 0) return false;
  // The kernel is asked first: it needs no privilege, and Meteor Lake's P cores have the register but not the bit.
  return kernel_has_slot_shares(bus.machine(), kernel_pmu) ||
         (bus.try_read(msr(cpu, ia32::perf_capabilities), "IA32_PERF_CAPABILITIES").value_or(0) & capability) != 0;
}

}  // namespace pmukit
