#include "pmukit/tools/measure/engine/box_tracks.hpp"

#include <algorithm>
#include <set>

#include "pmukit/uncore/counting.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

namespace {

/// Those that go offline, and the measured ones unless nothing else of their package stays.
std::vector<CpuId> cpus_to_keep_off(const Topology& topology, const Placement& placement) {
  std::set<CpuId> avoided(placement.isolation.offline.begin(), placement.isolation.offline.end());
  for (const CpuId cpu : placement.pinned.empty() ? placement.counted : placement.pinned) {
    const auto stays_free = [&](const Cpu& other) {
      return other.package == topology.cpu(cpu).package && other.id != cpu && !avoided.contains(other.id);
    };
    if (placement.isolation.offline.empty() || std::any_of(topology.cpus.begin(), topology.cpus.end(), stays_free))
      avoided.insert(cpu);
  }
  return {avoided.begin(), avoided.end()};
}

}  // namespace

bool has_boxes_in_msrs(Host& host, const Selection& selection) {
  const Uncore uncore = describe_uncore(host.model());
  return selection.counts_any([&](const Selected& one) {
    const BoxType* type = uncore.find(one.event.unit);
    return type != nullptr && type->space == Space::msr;
  });
}

PlannedTracks box_tracks(Host& host, Session& session, const Placement& placement, Route route,
                         std::span<const Event> events) {
  std::set<int> packages(placement.sockets.begin(), placement.sockets.end());
  for (const CpuId cpu : placement.counted) {
    if (!placement.whole_machine && placement.sockets.empty()) packages.insert(host.topology().cpu(cpu).package);
  }
  return plan_uncore(host.bus(), host.topology(),
                     {.events = events,
                      .packages = {packages.begin(), packages.end()},
                      .keep_off = cpus_to_keep_off(host.topology(), placement),
                      .through_perf = route == Route::perf,
                      .session = &session});
}

}  // namespace pmukit
