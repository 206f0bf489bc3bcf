#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "pmukit/tools/workloads/kernels.hpp"

namespace pmukit {

inline constexpr std::uint64_t small_page_bytes = 4096;
inline constexpr std::uint64_t giant_page_bytes = std::uint64_t{1} << 30;

/// Where memory lies. What is left out was not asked for, or is not the same for all of its pages.
struct MemoryPlace {
  std::optional<int> node;
  std::optional<std::uint64_t> page_bytes;

  /// What this and other memory have in common.
  [[nodiscard]] MemoryPlace shared_with(const MemoryPlace& other) const;
};

/// Zeroed memory of which every page is present.
class PlacedMemory {
 public:
  /// Refuses unless all of it lies where `wanted` says. Without a size of page there, `preferred` is tried.
  PlacedMemory(std::uint64_t bytes, const MemoryPlace& wanted, Pages preferred);

  [[nodiscard]] char* begin() const { return mapping_.get(); }
  /// As the kernel reports it.
  [[nodiscard]] MemoryPlace place() const;

 private:
  void map_ordinary(std::uint64_t bytes, Pages pages);
  [[nodiscard]] bool map_from_pool(std::uint64_t bytes, std::uint64_t page_bytes);
  void touch(std::optional<int> node);
  void get_large_pages(std::uint64_t bytes, const MemoryPlace& wanted);

  std::shared_ptr<char> mapping_;
  std::uint64_t mapped_bytes_ = 0;
};

}  // namespace pmukit
