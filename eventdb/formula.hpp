#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace pmukit {

/// A name in a formula, and what is asked of it.
struct Variable {
  enum class Part : std::uint8_t {
    value,  ///< `x`
    count,  ///< `count(x)`: how many CPUs or boxes an event was summed over.
    first,  ///< `x[0]`: its count in the first box of each socket.
    core,   ///< `core(x)`: its count on all the threads of the core.
  };

  std::string name;
  Part part = Part::value;

  friend bool operator==(const Variable&, const Variable&) = default;
};

/// An arithmetic expression, as our groups, likwid's and Intel's metrics write it. docs/reference.md has the grammar.
class Formula {
 public:
  /// What a name in lower case stands for: a constant, or the variable of the name returned.
  using Meaning = std::variant<double, std::string>;
  using Names = std::function<Meaning(const std::string& name)>;

  /// A mistake is bad input that starts with `place`. A condition on constants is decided here, and the variables of
  /// the branch not taken are none of the formula's.
  Formula(const std::string& text, const std::string& place, const Names& names = nullptr);

  [[nodiscard]] const std::vector<Variable>& variables() const { return variables_; }
  /// `values` are those of variables(), NaN where unknown. Nothing if the result depends on an unknown value or on a
  /// division by zero, or is not finite.
  [[nodiscard]] std::optional<double> evaluate(std::span<const double> values) const;

  struct Step;

 private:
  std::vector<Variable> variables_;
  std::shared_ptr<const std::vector<Step>> steps_;
};

}  // namespace pmukit
