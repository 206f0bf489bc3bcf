#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// What a loop makes happen in the hardware. Claims, and the simulator's events, are sums of these.
enum class Signal {
  // What the code does.
  instructions,
  uops,
  branches,
  conditional_branches,
  taken_branches,
  calls,
  returns,
  mispredicts,
  loads,
  stores,
  untaken_branches,
  split_loads,
  split_stores,
  locked_loads,
  blocked_loads,  ///< By a store that cannot forward to them.
  modified_hits,  ///< Loads of a line that another core has written.
  fences,
  fp_scalar,  ///< A fused multiply-add is two, as for the next three.
  fp_128,
  fp_256,
  fp_512,
  // What the model finds.
  cycles,
  stall_cycles,
  l1_hits,  ///< Of loads, as are the next five.
  l1_misses,
  l2_hits,
  l2_misses,
  l3_hits,
  l3_misses,
  l1_fills,  ///< Lines brought in, for loads and stores alike.
  l2_fills,
  dram_reads,  ///< Lines.
  dram_writes,
  walks,
  walk_cycles,
  count,
};

struct Signals {
  std::array<double, static_cast<std::size_t>(Signal::count)> values{};

  Signals() = default;
  Signals(std::initializer_list<std::pair<Signal, double>> given) {
    for (const auto& [signal, value] : given) (*this)[signal] = value;
  }
  double& operator[](Signal signal) { return values[static_cast<std::size_t>(signal)]; }
  double operator[](Signal signal) const { return values[static_cast<std::size_t>(signal)]; }
  friend bool operator==(const Signals&, const Signals&) = default;
};

/// How a loop walks its memory, one element in each iteration.
enum class Pattern {
  none,
  chase,   ///< In a random cycle; each load waits for the one before.
  stream,  ///< In order; the accesses overlap.
};

/// What a stretch of a built-in workload does, for whoever must know that without running it.
struct Loop {
  Signals code;       ///< Per iteration.
  double cycles = 1;  ///< Per iteration, when memory is no obstacle.
  Pattern pattern = Pattern::none;
  std::uint64_t bytes = 0;
  std::uint64_t stride = 64;
  int sockets_away = 0;  ///< From the CPU that runs it to its memory, counted in a circle.
  std::uint64_t iterations = 0;
  std::uint64_t code_address = 0;  ///< Where the real loop is, in this process.
  std::uint64_t code_bytes = 0;
  std::uint64_t page_bytes = 4096;
  bool non_temporal = false;  ///< Its stores pass the caches by.

  friend bool operator==(const Loop&, const Loop&) = default;
};

struct Program {
  std::vector<Loop> loops;
  std::uint64_t repeats = 1;
  std::vector<int> nodes;      ///< As in a Workload.
  std::optional<double> pace;  ///< Likewise.
};

}  // namespace pmukit
