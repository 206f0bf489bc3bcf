#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace pmukit {

/// An arithmetic expression in muparser's syntax.
class Formula {
 public:
  /// A mistake is bad input that starts with `place`.
  Formula(const std::string& text, const std::string& place);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::vector<std::string>& variables() const { return variables_; }
  /// `values` are those of variables(). Nothing unless the result is a finite number.
  [[nodiscard]] std::optional<double> evaluate(std::span<const double> values) const;

 private:
  struct Parser;

  std::string text_;
  std::vector<std::string> variables_;
  std::shared_ptr<Parser> parser_;
};

}  // namespace pmukit
