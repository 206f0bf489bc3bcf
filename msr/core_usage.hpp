#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

/// The kernel's NMI watchdog, which holds a counter on every CPU.
enum class Watchdog { off, paused_for_run, kept };
inline constexpr int watchdog_fixed_counter = 1;

[[nodiscard]] Watchdog find_watchdog(Bus& bus, bool keep);
/// Pauses it; or, if it is off, keeps another run that paused it from turning it on under us.
[[nodiscard]] Plan plan_watchdog(Machine& machine, Watchdog watchdog);

/// What others count on one CPU. A leftover event code with its enable bit clear is nobody's.
struct CoreUsage {
  std::uint32_t general = 0;
  std::uint32_t fixed = 0;
  std::uint32_t corrupting = 0;       ///< Those of `general` whose events leak into the sibling's counters.
  std::vector<std::uint32_t> extras;  ///< The extra registers of their events.
  bool pebs = false;
  bool fixed_interrupts = false;    ///< Some of `fixed` interrupt, as Linux's do and firmware's do not.
  std::vector<std::string> owners;  ///< Each register in use, decoded, except the watchdog's.

  [[nodiscard]] bool any() const { return general != 0 || fixed != 0 || pebs; }
};

/// Only reads. The watchdog's counter is free if it is to be paused.
[[nodiscard]] CoreUsage probe_core(Bus& bus, const CorePmu& pmu, CpuId cpu, Watchdog watchdog);

/// What the route lets us do with the counters of one CPU. Only msr-safe's allowlist takes anything away.
struct CoreReach {
  std::uint32_t general = 0;  ///< The counters that can be programmed, read, and put back.
  std::uint32_t fixed = 0;
  bool whole_global = true;  ///< Every counter's bit of IA32_PERF_GLOBAL_CTRL is known to take writes.
  bool full_width = false;   ///< The general counters have aliases that take all bits.
  std::optional<int> pebs_format;
};

/// Only reads.
[[nodiscard]] CoreReach probe_reach(Bus& bus, const CorePmu& pmu, CpuId cpu);

}  // namespace pmukit
