#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/selection.hpp"

namespace pmukit {

/// Whether some box of the selection can be read only on a CPU of its package.
[[nodiscard]] bool has_boxes_in_msrs(Host& host, const Selection& selection);

/// Plans uncore and energy events, a track for each type of box. The plans' event numbers index `events`.
[[nodiscard]] PlannedTracks box_tracks(Host& host, Session& session, const Placement& placement, Route route,
                                       std::span<const Event> events);

}  // namespace pmukit
