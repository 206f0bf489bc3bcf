#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/perf_data/records.hpp"
#include "pmukit/tools/profile/extent_index.hpp"

namespace pmukit {

/// What was mapped where, in each process at each moment. Since it answers for any moment, samples need no sorting.
class AddressSpaces {
 public:
  /// Addresses and moments, both inclusive, over which an answer stays the same.
  struct Extent {
    std::uint64_t first = 1;
    std::uint64_t last = 0;
    std::uint64_t from = 0;
    std::uint64_t until = UINT64_MAX;
    const TaskChange* mapping = nullptr;  ///< Null where nothing was mapped.

    [[nodiscard]] bool holds(std::uint64_t address, std::uint64_t moment) const {
      return address >= first && address <= last && moment >= from && moment <= until;
    }
  };

  /// `changes` are in the order of their moments, and must outlive it.
  explicit AddressSpaces(std::span<const TaskChange> changes);

  /// The kernel's mappings are those of the process perf_data::no_id.
  [[nodiscard]] Extent find(std::uint32_t pid, std::uint64_t address, std::uint64_t moment) const;
  /// The mappings of code nearest below and above an address: those of the binaries whose data it may be.
  [[nodiscard]] std::vector<Extent> code_around(std::uint32_t pid, std::uint64_t address, std::uint64_t moment) const;

 private:
  static constexpr std::size_t no_image = SIZE_MAX;

  /// A process from a fork or exec to the next. It holds what was mapped in that time, and asks its parent for the
  /// rest.
  struct Image {
    std::uint64_t born = 0;
    std::uint64_t until = UINT64_MAX;
    std::size_t parent = no_image;
    ExtentIndex<Extent> extents;
    std::vector<Extent> code;  ///< The executable ones, by address.
    std::vector<std::uint64_t> changed_at;

    void index(std::vector<Extent> all);
  };

  std::size_t start_image(std::uint32_t pid, std::uint64_t moment, std::size_t parent);
  [[nodiscard]] std::size_t image_at(std::uint32_t pid, std::uint64_t moment) const;

  std::vector<Image> images_;
  std::unordered_map<std::uint32_t, std::vector<std::size_t>> images_of_;
};

}  // namespace pmukit
