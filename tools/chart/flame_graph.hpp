#pragma once

#include "pmukit/tools/profile/sample_choice.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// What the page draws its flame graph from; null if no chosen sample has a stack. "measures" are what a frame's width
/// may stand for: each event, and its latency if it has any. "frames" lists [depth, name, binary, a sum for each
/// measure], each after its caller. Those too narrow to be seen by any measure are left out.
[[nodiscard]] Value flame_graph(Profiles& profiles, const SampleChoice& choice);

}  // namespace pmukit
