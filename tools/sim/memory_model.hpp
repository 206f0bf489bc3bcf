#pragma once

#include <vector>

#include "pmukit/msr/support/random.hpp"
#include "pmukit/tools/sim/spec.hpp"

namespace pmukit::sim {

enum class Source : std::uint8_t { l1, l2, l3, local_dram, remote_dram };

struct Load {
  std::uint64_t offset = 0;  ///< In the loop's memory.
  std::uint32_t latency = 0;
  Source source = Source::l1;
  bool walked = false;  ///< It missed the TLB.
};

/// A loop in its steady state on one type of core.
struct LoopModel {
  Loop loop;
  Signals per_iteration;
  std::vector<Load> loads;  ///< A fair sample of its loads; empty if it has none.
};

/// Runs the loop's accesses through the caches, of which one set in 64 is modelled, and through the TLB.
[[nodiscard]] LoopModel model_loop(const Spec& spec, const CoreSpec& core, const Loop& loop);

}  // namespace pmukit::sim
