#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

/// How long a load takes that one level of this machine's memory serves.
struct LevelLatency {
  std::string name;
  double cycles = 0;
};

/// Times a short chase in each cache and in local memory, under the engine's conditions. It needs no counter. None if
/// we cannot run on a core of this type.
[[nodiscard]] std::vector<LevelLatency> measure_levels(Engine& engine, const Core& core);
/// The name of the level whose latency is nearest; empty if there are none.
[[nodiscard]] std::string nearest_level(std::span<const LevelLatency> levels, double cycles);

}  // namespace pmukit
