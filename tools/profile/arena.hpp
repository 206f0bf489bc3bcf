#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace pmukit {

/// Zeroed memory, in huge pages if it is large: tables that are read at random otherwise wait for the TLB.
[[nodiscard]] std::shared_ptr<void> allocate_pages(std::size_t bytes);

/// An array of zeroed plain values that grows without moving them, and so never needs twice its size.
template <typename T, int block_bits>
class Arena {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  T& operator[](std::size_t index) { return blocks_[index >> block_bits][index % block_size]; }
  const T& operator[](std::size_t index) const { return blocks_[index >> block_bits][index % block_size]; }
  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }

  /// Adds one element and returns its index.
  std::uint32_t grow() {
    if (size_ % block_size == 0) {
      blocks_.push_back(static_cast<T*>(owners_.emplace_back(allocate_pages(block_size * sizeof(T))).get()));
    }
    return size_++;
  }

 private:
  static constexpr std::size_t block_size = std::size_t{1} << block_bits;

  std::vector<T*> blocks_;
  std::vector<std::shared_ptr<void>> owners_;
  std::uint32_t size_ = 0;
};

}  // namespace pmukit
