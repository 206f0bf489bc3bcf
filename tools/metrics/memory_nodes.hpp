#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "pmukit/msr/reading.hpp"

namespace pmukit {

/// Tells to which NUMA node a memory channel belongs under sub-NUMA clustering, or Haswell's cluster-on-die.
///
/// No register that we read says so. The firmware gives each cluster the controllers nearest to it, and both are
/// numbered from the same side of the chip, so the channels go to the nodes in order and in equal parts.
class MemoryNodes {
 public:
  /// `nodes` has each socket's nodes that have CPUs, ascending.
  MemoryNodes(std::span<const Reading> readings, const std::map<int, std::vector<int>>& nodes);

  /// Nothing unless the reading is of a channel in a socket with several nodes, and its event counts on all channels.
  [[nodiscard]] std::optional<Scope> node_of(const Reading& reading) const;

 private:
  struct Channels {
    std::size_t read = 0;
    std::size_t places = 0;  ///< With the numbers that the numbering skips.
  };

  const std::map<int, std::vector<int>>& nodes_;
  std::map<std::pair<std::size_t, int>, Channels> channels_;  ///< By event and socket.
};

}  // namespace pmukit
