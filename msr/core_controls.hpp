#pragma once

#include <string>

#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/pass.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

[[nodiscard]] std::uint32_t select_address(const CoreCounters& counters, int number);
[[nodiscard]] std::uint32_t counter_address(const CoreCounters& counters, CounterKind kind, int number);
/// The register whose lock stands for all core counters of a CPU.
[[nodiscard]] Control global_control(CpuId cpu);
/// The bit of a slot's counter in IA32_PERF_GLOBAL_CTRL and its kin.
[[nodiscard]] std::uint64_t global_bit(const Slot& slot);
/// IA32_PERFEVTSELx for a slot, without the enable bit.
[[nodiscard]] std::uint64_t select_value(const Slot& slot);
/// A write to one of the core's registers, with its fields spelled out for the trace.
[[nodiscard]] Write decoded(const Control& control, std::uint64_t value);

/// Whether a register is some counter's CFG_C.
[[nodiscard]] bool is_pebs_control(const Register& reg);

/// The counter registers of one CPU, as a Session must know them.
struct CoreControls {
  const CorePmu& pmu;
  CpuId cpu = 0;
  std::string core;         ///< Names its core, for registers that siblings share.
  bool full_width = false;  ///< The general counters have full-width aliases.

  [[nodiscard]] Control select(int number) const;
  [[nodiscard]] Control counter(CounterKind kind, int number) const;
  /// IA32_FIXED_CTR_CTRL, of which the nibbles in `mask` are ours.
  [[nodiscard]] Control fixed_control(std::uint64_t mask) const;
  [[nodiscard]] Control extra(std::uint32_t address) const;
  [[nodiscard]] Control pebs_enable() const;
  /// From version 6, a counter's CFG_B, which lets others reload it, and its CFG_C, which holds its PEBS.
  [[nodiscard]] Control reload_control(const Slot& slot) const;
  [[nodiscard]] Control pebs_control(const Slot& slot) const;
  /// Clears those of the two that the slot's counter has.
  [[nodiscard]] std::vector<Write> clear_leftovers(const Slot& slot) const;
  [[nodiscard]] Control overflow_reset() const;
};

}  // namespace pmukit
