#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace pmukit {

/// How many samples had each latency, exactly.
struct Distribution {
  std::vector<std::pair<std::uint64_t, std::uint64_t>>
      counts;  ///< Latency and samples, ascending; a latency may repeat.

  [[nodiscard]] std::uint64_t total() const;
  [[nodiscard]] std::uint64_t above(std::uint64_t threshold) const;
  /// The least latency that at least `percent` of the samples do not exceed; 0 without samples.
  [[nodiscard]] std::uint64_t percentile(int percent) const;
};

}  // namespace pmukit
