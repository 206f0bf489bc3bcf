#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// The objects that a recorded program made. It holds every place that made any, but only the objects that a sample
/// hit.
struct AllocationLog {
  /// One stack of calls that led to an allocator.
  struct Site {
    std::uint32_t pid = 0;
    std::uint64_t moment = 0;              ///< One at which `returns` had their meaning in that process.
    std::vector<std::uint64_t> returns;    ///< The innermost first.
    std::uint64_t objects = 0, bytes = 0;  ///< All that it made.
    std::uint64_t largest = 0;
  };
  /// Addresses and moments are inclusive.
  struct Object {
    std::uint64_t first, last, from, until;
    std::uint32_t pid, site;
  };

  std::vector<Site> sites;
  std::vector<Object> objects;
};

namespace perf_data {

[[nodiscard]] AllocationLog read_allocations(std::string_view bytes);
[[nodiscard]] std::string write_allocations(const AllocationLog& log);

}  // namespace perf_data
}  // namespace pmukit
