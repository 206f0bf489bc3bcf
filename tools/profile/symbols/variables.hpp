#pragma once

#include <vector>

#include "pmukit/tools/profile/symbols/data_types.hpp"

namespace pmukit::dwarf {

/// While the code from `first` to before `end` runs, an object of some type lies at a register plus `displacement`:
/// a variable itself, or what one points to.
struct PlacedObject {
  /// As `base`: the canonical frame address.
  static constexpr int frame = -2;

  std::uint64_t first = 0, end = 0;
  int base = 0;
  std::int64_t displacement = 0;
  const Type* type = nullptr;
};

/// All that the variables and parameters of a function, and of those inlined into it, tell of its registers.
[[nodiscard]] std::vector<PlacedObject> placed_objects(const Entry& function, Types& types);

}  // namespace pmukit::dwarf
