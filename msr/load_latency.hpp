#pragma once

#include "pmukit/msr/core_controls.hpp"

// Counting load latency without the kernel. The facility tags loads only while the counter's bits in IA32_PEBS_ENABLE
// are set, and with them set an overflow makes the CPU write a record to the DS area. Only the kernel can provide that
// area, and after its last event it leaves IA32_DS_AREA pointing at unmapped memory. Hence the one rule: a
// load-latency counter never overflows.
//
// Architectural PEBS has no IA32_PEBS_ENABLE. A bit in the counter's own CFG_C takes its place, and a record would go
// to the physical address in MSR 0x3F4, with no page table to stop it. The same rule holds, and that MSR is never
// written.

namespace pmukit {

/// In CFG_C.
inline constexpr Field architectural_pebs_enable{"pebs", 63};
inline constexpr Field architectural_pebs_memory{"memory", 62};

[[nodiscard]] bool is_load_latency(const CorePmu& pmu, const Encoding& encoding);

/// All that a load-latency slot of `pass` needs before its counter is enabled, and the way back.
struct LatencyWrites {
  std::vector<Write> set_up;
  Write disarm;
  std::vector<Register> controls;  ///< Those beside its select on which the count depends.
};

[[nodiscard]] LatencyWrites plan_load_latency(const CoreControls& core, const Pass& pass, const Slot& slot);

}  // namespace pmukit
