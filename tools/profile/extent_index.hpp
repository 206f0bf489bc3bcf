#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

namespace pmukit {

/// Finds which of many extents holds an address at a moment. Each has the members `first`, `last`, `from` and `until`,
/// all inclusive; it starts at an even address and ends at an odd one, and no two overlap in both address and time.
///
/// They form an interval tree without pointers. The node of one is the smallest aligned block of 2 << level bytes that
/// holds it. All extents of a node cross its middle, so they lie apart in time and can be searched by it.
template <typename Extent>
class ExtentIndex {
 public:
  ExtentIndex() = default;
  explicit ExtentIndex(std::vector<Extent> extents) : extents_(std::move(extents)) {
    for (const Extent& extent : extents_) levels_ |= std::uint64_t{1} << level_of(extent);
    std::sort(extents_.begin(), extents_.end(),
              [](const Extent& a, const Extent& b) { return tree_order(a) < tree_order(b); });
  }

  [[nodiscard]] const Extent* find(std::uint64_t address, std::uint64_t moment) const {
    for (std::uint64_t left = levels_; left != 0; left &= left - 1) {
      const auto wanted = tree_order(std::countr_zero(left), address, moment);
      const auto after = std::partition_point(extents_.begin(), extents_.end(),
                                              [&](const Extent& extent) { return tree_order(extent) <= wanted; });
      if (after == extents_.begin()) continue;
      const Extent& found = *std::prev(after);
      if (address >= found.first && address <= found.last && moment >= found.from && moment <= found.until)
        return &found;
    }
    return nullptr;
  }

 private:
  static int level_of(const Extent& extent) { return std::bit_width((extent.first ^ extent.last) >> 1); }
  static std::tuple<int, std::uint64_t, std::uint64_t> tree_order(int level, std::uint64_t address,
                                                                  std::uint64_t moment) {
    return {level, address >> level >> 1, moment};
  }
  static auto tree_order(const Extent& extent) { return tree_order(level_of(extent), extent.first, extent.from); }

  std::vector<Extent> extents_;
  std::uint64_t levels_ = 0;
};

}  // namespace pmukit
