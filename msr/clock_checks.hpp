#pragma once

#include "pmukit/msr/live_plan.hpp"

// Controls that hold their values do not prove that counters run. A box's freeze and that of all boxes cannot be read,
// and some hypervisors keep what is written and never count. A counter that counts a clock shows all of these.

namespace pmukit {

/// Before the start, runs each box for a moment, to learn whether its clock can be asked later.
void try_clocks(LivePlan& plan);

/// Whether an event's counter may count the clock for a moment, which it may when it is about to stop anyway.
enum class Lending { never, if_needed };
/// Fails the running parts whose clocks stand still.
void ask_clocks(LivePlan& plan, const Parts& parts, Lending lending);

/// Fails the boxes that were frozen for a while, by those beside them that share their clock.
void compare_clocks(LivePlan& plan);
/// After the stop, fails the parts in which nothing has moved, and nothing can.
void doubt_silence(LivePlan& plan);

}  // namespace pmukit
