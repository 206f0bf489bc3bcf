#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

/// An event that runs throughout, and advances only while its CPU or process works. Counts that take turns are scaled
/// by it.
struct WorkClock {
  std::size_t track = 0;
  std::size_t event = 0;
};

/// The events that a pass counts, each once.
[[nodiscard]] std::vector<std::size_t> events_of(const Plan& plan);

/// That for the events of a track, if another track has one.
[[nodiscard]] std::optional<WorkClock> find_work_clock(const Selection& selection, std::span<const Track> tracks,
                                                       std::size_t track);

/// As Engine::plan(). Where core events must take turns, it adds a clock that is not shown, if a counter is free.
[[nodiscard]] std::vector<Track> plan_with_work_clocks(Engine& engine, Selection& selection);

}  // namespace pmukit
