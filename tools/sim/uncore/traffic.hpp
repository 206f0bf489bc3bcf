#pragma once

#include <array>
#include <optional>
#include <vector>

#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// What the boxes of a socket can see. All but the first and the last are cache lines.
enum class Flow {
  clock,
  lookups,  ///< By the socket's own cores, as are the next two.
  misses,
  victims,
  reads,  ///< Of the socket's memory, by anyone.
  writes,
  lines_out,  ///< Read by another socket.
  lines_in,
  stores_out,  ///< Written to another socket.
  stores_in,
  miss_cycles,
  count,
};

using Flows = std::array<double, static_cast<std::size_t>(Flow::count)>;

/// The weights of a table such as `{ reads = 1, writes = 1 }`.
[[nodiscard]] Flows read_weights(const Toml& table);

/// All flows since the machine started.
class Traffic {
 public:
  Traffic(const Spec& spec, std::uint64_t seed);

  void observe(const Activity& activity);
  void elapse(Nanoseconds time);

  /// One box's count, of `boxes` that share the lines. A thread ID is a scrambled core number above `thread_bits`.
  [[nodiscard]] double count(const Flows& weights, int socket, int boxes, std::optional<std::uint64_t> thread_id,
                             int thread_bits) const;

 private:
  const Spec& spec_;
  std::vector<double> cycles_;
  std::vector<Flows> by_socket_;
  std::vector<Flows> by_cpu_;
  std::vector<std::uint64_t> core_ids_;
};

}  // namespace pmukit::sim
