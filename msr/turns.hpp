#pragma once

#include "pmukit/msr/live_plan.hpp"

// Nothing is written here before it has been read back: someone else may have taken it, and a write would both hide
// that and spoil their count.

namespace pmukit {

/// Stops running parts, after the checks that their stop would make impossible.
void halt(LivePlan& plan, const Parts& parts);

/// Gives a group of parts to the next pass, while all other groups count on.
void take_over(LivePlan& before, LivePlan& next, const Parts& group);

}  // namespace pmukit
