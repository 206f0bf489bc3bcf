#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/core_pmu.hpp"

// From Ice Lake on, each byte of PERF_METRICS says what share of the slots in fixed counter 3 went to one class of the
// top-down tree. We count a byte as an event, in slots, as Linux does.
namespace pmukit {

inline constexpr int slots_counter = 3;
inline constexpr int slot_shares_global_bit = 48;  ///< In IA32_PERF_GLOBAL_CTRL.
inline constexpr std::uint32_t perf_metrics_address = 0x329;

/// The byte that a code stands for. Linux labels them as event 0 with the umasks 0x80 to 0x87.
[[nodiscard]] std::optional<int> slot_share_of(std::uint64_t config);

/// The slots of one class. A byte of 255 means all of them.
[[nodiscard]] std::uint64_t slots_in_share(std::uint64_t slots, std::uint64_t perf_metrics, int byte);

/// Whether Linux knows the register. One that does not would take its labels for event codes.
[[nodiscard]] bool kernel_has_slot_shares(Machine& machine, const std::string& kernel_pmu);
/// Whether this machine has the register, which virtual ones usually lack. `kernel_pmu` is the PMU's name in sysfs, if
/// there is one.
[[nodiscard]] bool has_slot_shares(Bus& bus, const CorePmu& pmu, CpuId cpu, const std::string& kernel_pmu);

}  // namespace pmukit
