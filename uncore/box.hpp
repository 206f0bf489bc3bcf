#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/register.hpp"
#include "pmukit/msr/scope.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

struct BoxCounter {
  int number = 0;
  Register control;  ///< Outside MSR space, the low half of it.
  Register counter;
};

/// One box of one socket, with the place of each of its registers.
struct Box {
  const BoxType* type = nullptr;
  int package = 0;
  int index = 0;
  bool present = false;
  int width = 0;
  std::optional<Register> control;
  std::vector<BoxCounter> general;
  std::optional<BoxCounter> fixed;
  std::vector<Register> free_running;
  std::vector<Register> filters;  ///< Empty if they are in a function that is not there.
  std::vector<Register> globals;  ///< The controls that can stop it together with other boxes.

  /// "ha1".
  [[nodiscard]] std::string name() const;
  /// "socket0/ha1".
  [[nodiscard]] Scope scope() const;
  [[nodiscard]] std::string full_name() const { return to_string(scope()); }
  /// A register that every box of its type has.
  [[nodiscard]] Register first_register() const;
  /// Where a control needs more than the 32 bits of one access.
  [[nodiscard]] std::optional<Register> high_half(const BoxCounter& counter) const;
};

/// The register `offset` past `origin`, for a value of `width` bits.
[[nodiscard]] Register register_at(Register origin, std::uint64_t offset, int width = 32);

/// Box `index` as its type describes it. `origin` is its CPU, PCI function or memory window, and `filters` that of its
/// filter registers.
[[nodiscard]] Box lay_out_box(const BoxType& type, int index, Register origin, std::optional<Register> filters);
/// Adds the fixed counter and the filters of a box at `base`.
void add_fixed_and_filters(Box& box, Register base, std::optional<Register> filters);

}  // namespace pmukit
