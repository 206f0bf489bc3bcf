#pragma once

#include <span>
#include <vector>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/tools/validate/claims.hpp"

namespace pmukit {

/// The relations that a core's event list implies by its own codes: sums of masks, thresholds, inverses and aliases.
/// Each is claimed on the kernels that `claims.exercises` gives its event. `counters` general counters are at hand.
[[nodiscard]] std::vector<Claim> derive_claims(std::span<const Event> listed, const ClaimSet& claims, int counters);

}  // namespace pmukit
