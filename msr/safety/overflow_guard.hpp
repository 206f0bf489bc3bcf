#pragma once

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/safety/changes.hpp"

namespace pmukit {

/// For the guardian of a run that is not looking after its load-latency counters, as when it has been stopped. Turns
/// PEBS off on each CPU where one of them has passed half its range, or has been taken by someone else. The run sees
/// that when it goes on, and has no reading from there.
void disarm_neglected_counters(Bus& bus, const Changes& changes);

}  // namespace pmukit
