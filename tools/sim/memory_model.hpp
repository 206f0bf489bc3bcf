#pragma once

#include <vector>

#include "pmukit/tools/sim/spec.hpp"

namespace pmukit::sim {

/// A small, fast and seeded generator (splitmix64).
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  /// Uniform below `bound`, which must be under 2^32.
  std::uint64_t below(std::uint64_t bound) { return (next() >> 32) * bound >> 32; }

 private:
  std::uint64_t state_;
};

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
