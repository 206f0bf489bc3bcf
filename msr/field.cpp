#include "pmukit/msr/field.hpp"

#include <bit>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::vector<int> set_bits(std::uint64_t bitmap) {
  std::vector<int> positions;
  for (; bitmap != 0; bitmap &= bitmap - 1) positions.push_back(std::countr_zero(bitmap));
  return positions;
}

std::uint64_t Field::set(std::uint64_t whole, std::uint64_t value) const {
  if (value > max()) bad_input("{} must be from 0 to {} ({:#x}), not {:#x}", name, max(), max(), value);
  return (whole & ~mask()) | value << low;
}

std::string describe_fields(std::span<const Field> fields, std::uint64_t value) {
  std::vector<std::string> parts;
  std::uint64_t rest = value;
  for (const Field& field : fields) {
    rest &= ~field.mask();
    const std::uint64_t own = field.get(value);
    if (own == 0) continue;
    // Users think of these in decimal.
    const bool decimal = field.name == "threshold" || field.name == "cmask" || field.name == "thresh";
    parts.push_back(field.width == 1 ? std::string(field.name)
                                     : fmt::format("{}={}", field.name, decimal ? std::to_string(own) : hex(own)));
  }
  if (rest != 0) parts.push_back("reserved=" + hex(rest));
  return join(parts, " ");
}

}  // namespace pmukit
