#include "pmukit/tools/measure/count/box_tracks.hpp"

#include "pmukit/msr/support/error.hpp"

namespace pmukit {

std::unique_ptr<BoxEncoder> host_box_encoder(const CpuModel& /*model*/) { return nullptr; }

std::vector<Track> box_tracks(Host& /*host*/, Session& /*session*/, const Placement& /*placement*/, Route /*route*/,
                              std::span<const Event> events, std::vector<std::string>& /*notes*/) {
  refuse("no box is described that could count {}", events[0].name);
}

}  // namespace pmukit
