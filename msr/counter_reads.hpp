#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

/// What a counter held at one moment.
struct CounterSample {
  std::uint64_t count = 0;
  Nanoseconds time = 0;
  Status status = Status::ok;
  std::string problem;  ///< Why there is no count.
};

/// Reads counters in one transfer, and those with two halves again if a carry came between them.
[[nodiscard]] std::vector<CounterSample> read_counters(Bus& bus, std::span<const Counter* const> counters);
/// Whether a register is the counter, or its high half.
[[nodiscard]] bool is_part_of(const Counter& counter, const Register& reg);

/// Whether a counter of a clock has moved at each of a few reads. If so, a later standstill is evidence of a freeze.
[[nodiscard]] bool moves_at_every_read(Bus& bus, const Counter& clock);
/// Whether it moves at all, given a moment to wake up. One that cannot be read passes: that shows elsewhere.
[[nodiscard]] bool still_moves(Bus& bus, const Counter& clock);

}  // namespace pmukit
