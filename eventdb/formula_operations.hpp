#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace pmukit {

/// An operator or function of formulas. NaN stands for an unknown value, and none of them makes a number of it unless
/// the result is the same whatever the value.
struct Operation {
  std::string_view name;
  std::size_t operands = 0;  ///< 0: one or more.
  double (*apply)(std::span<const double> operands) = nullptr;
};

/// An operator between two operands. Those of a higher rank bind more tightly.
struct BinaryOperator {
  int rank = 0;
  Operation operation;
};

inline constexpr int power_rank = 6;

/// An operator comes before those that are the start of it.
[[nodiscard]] std::span<const BinaryOperator> binary_operators();
/// Null if there is no function of that name.
[[nodiscard]] const Operation* find_function(std::string_view name);

extern const Operation negation;
/// Of a condition, the value if it holds, and the value if not.
extern const Operation choice;

}  // namespace pmukit
