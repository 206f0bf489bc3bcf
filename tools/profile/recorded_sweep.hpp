#pragma once

#include <string>

#include "pmukit/tools/profile/sample_choice.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// A threshold sweep over the latencies in a profile, with the tables "points" and "bins" of a measured one.
/// `thresholds` is a list; if it is empty, the powers of two above the recorded threshold. `choice` must leave one
/// event of loads.
[[nodiscard]] Result sweep_profile(const std::string& path, const std::string& thresholds,
                                   const SampleChoice& choice = {});

}  // namespace pmukit
