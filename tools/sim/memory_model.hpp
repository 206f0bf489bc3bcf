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

/// What a loop finds when it runs, beside the machine's description.
struct Surroundings {
  double ghz = 0;              ///< Of its core. Memory takes the same time at any, and so more cycles at a higher one.
  double uncore_slowdown = 1;  ///< The usual clock of the uncore over its present one.
  double queue_ns = 0;         ///< The mean wait at the memory controller.

  friend bool operator==(const Surroundings&, const Surroundings&) = default;
};

/// A loop in its steady state on one type of core.
struct LoopModel {
  Loop loop;
  Signals per_iteration;
  std::vector<Load> loads;  ///< A fair sample of its loads; empty if it has none.
  Surroundings surroundings;
};

/// Runs the loop's accesses through the caches, of which one set in 64 is modelled, and through the TLB.
[[nodiscard]] LoopModel model_loop(const Spec& spec, const CoreSpec& core, const Loop& loop,
                                   const Surroundings& surroundings);

/// The most that the memory of a socket delivers.
inline constexpr double saturated_bytes_per_second = 57e9;
/// The mean wait at a memory controller that delivers this much to others: that of a queue with one server.
[[nodiscard]] double queue_wait_ns(double bytes_per_second);

}  // namespace pmukit::sim
