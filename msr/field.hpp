#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

[[nodiscard]] constexpr std::uint64_t bit(int index) { return std::uint64_t{1} << index; }
[[nodiscard]] constexpr std::uint64_t low_bits(int count) { return count >= 64 ? ~std::uint64_t{0} : bit(count) - 1; }
/// The positions of the set bits, ascending.
[[nodiscard]] std::vector<int> set_bits(std::uint64_t bitmap);

/// Named bits of a register. One definition serves encoding, decoding, range errors and the comments of a trace.
struct Field {
  std::string_view name;
  int low = 0;
  int width = 1;

  [[nodiscard]] constexpr std::uint64_t max() const { return low_bits(width); }
  [[nodiscard]] constexpr std::uint64_t mask() const { return max() << low; }
  [[nodiscard]] constexpr std::uint64_t get(std::uint64_t whole) const { return (whole >> low) & max(); }
  /// `whole` with this field replaced. A value that does not fit is bad input; nothing is masked.
  [[nodiscard]] std::uint64_t set(std::uint64_t whole, std::uint64_t value) const;
};

/// The non-zero fields, as in "event=0xcd umask=0x1 usr enable", and any bits outside them as "reserved=".
[[nodiscard]] std::string describe_fields(std::span<const Field> fields, std::uint64_t value);

}  // namespace pmukit
