#pragma once

#include <optional>

#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// It comes with the fixed counter of slots.
[[nodiscard]] bool has_perf_metrics(const CoreSpec& core);

/// What the event in a select register adds for an activity, privilege aside; nothing if it has no model. Load
/// latency counts the tagged loads above `threshold`.
[[nodiscard]] std::optional<double> count_event(const CoreSpec& core, std::uint64_t select, std::uint64_t threshold,
                                                const Activity& activity);
[[nodiscard]] bool is_modelled(const CoreSpec& core, std::uint64_t select);
/// The event that a fixed counter counts, as a select value.
[[nodiscard]] std::uint64_t fixed_event(int number);

}  // namespace pmukit::sim
