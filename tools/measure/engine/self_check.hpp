#pragma once

#include <span>
#include <string>

#include "pmukit/msr/reading.hpp"

namespace pmukit {

class Engine;
struct Core;
struct Selection;

struct SelfCheck {
  Status status = Status::ok;
  std::string finding;
};

/// Runs loads that hit L1 on this type of core: they must count at threshold 3, and hardly at all at 1024. Intel does
/// not document counting load latency without a PEBS buffer, so no result is trusted without this.
[[nodiscard]] SelfCheck check_load_latency(Engine& engine, const Core& core);

/// Whether there are counts of core events, and all are zero.
[[nodiscard]] bool are_silent(const Selection& selection, std::span<const Reading> readings);
/// Counts the instructions of a workload. Some hypervisors take every write, and never count.
[[nodiscard]] SelfCheck check_counters_advance(Engine& engine, const Core& core);

}  // namespace pmukit
