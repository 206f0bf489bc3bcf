#include "pmukit/tools/measure/count/box_tracks.hpp"

#include <set>

#include "pmukit/uncore/counting.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {

std::unique_ptr<BoxEncoder> host_box_encoder(const CpuModel& model) { return box_encoder(model); }

std::vector<Track> box_tracks(Host& host, Session& session, const Placement& placement, Route route,
                              std::span<const Event> events, std::vector<std::string>& notes) {
  std::set<int> packages;
  for (const CpuId cpu : placement.counted) {
    if (!placement.whole_machine) packages.insert(host.topology().cpu(cpu).package);
  }
  UncoreTracks planned = plan_uncore(host.bus(), host.topology(),
                                     {.events = events,
                                      .packages = {packages.begin(), packages.end()},
                                      .keep_off = placement.pinned.empty() ? placement.counted : placement.pinned,
                                      .through_perf = route == Route::perf,
                                      .session = &session});
  notes.insert(notes.end(), planned.notes.begin(), planned.notes.end());
  return std::move(planned.tracks);
}

}  // namespace pmukit
