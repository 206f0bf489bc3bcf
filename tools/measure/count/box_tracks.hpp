#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/count/placement.hpp"

namespace pmukit {

[[nodiscard]] std::unique_ptr<BoxEncoder> host_box_encoder(const CpuModel& model);

/// Plans uncore and energy events, a track for each type of box. The plans' event numbers index `events`.
[[nodiscard]] std::vector<Track> box_tracks(Host& host, Session& session, const Placement& placement, Route route,
                                            std::span<const Event> events, std::vector<std::string>& notes);

}  // namespace pmukit
