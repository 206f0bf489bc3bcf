#pragma once

#include "pmukit/msr/core_controls.hpp"

// Counting load latency without the kernel. The facility tags loads only while the counter's bits in IA32_PEBS_ENABLE
// are set, and with them set an overflow makes the CPU write a record to the DS area. Only the kernel can provide that
// area, and after its last event it leaves IA32_DS_AREA pointing at unmapped memory. Hence the one rule: a
// load-latency counter never overflows.

namespace pmukit {

[[nodiscard]] bool is_load_latency(const CorePmu& pmu, const Encoding& encoding);

/// All that a load-latency slot of `pass` needs before its counter is enabled, and the way back.
struct LatencyWrites {
  std::vector<Write> set_up;
  Write disarm;
  std::vector<Register> controls;  ///< Those beside its select on which the count depends.
};

[[nodiscard]] LatencyWrites plan_load_latency(const CoreControls& core, const Pass& pass, const Slot& slot);

}  // namespace pmukit
