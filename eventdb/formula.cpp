#include "pmukit/eventdb/formula.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "pmukit/eventdb/formula_operations.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

/// A step of a stack machine: it pushes a constant or a variable, or replaces operands by their result.
struct Formula::Step {
  enum class Kind : std::uint8_t { constant, variable, operation };

  Kind kind = Kind::constant;
  double constant = 0;
  std::size_t number = 0;  ///< The variable's index, or how many operands there are.
  const Operation* operation = nullptr;
};

namespace {

/// Intel's longest formula has 34,000 characters, and its deepest 17 levels.
constexpr std::size_t max_formula_characters = 100'000;
constexpr int max_formula_depth = 200;

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Recursive descent. Each rule appends the steps of what it has read, with constants folded.
class FormulaParser {
 public:
  using Step = Formula::Step;

  FormulaParser(std::string_view text, const std::string& place, const Formula::Names& names)
      : text_(text), place_(place), names_(names) {
    if (text.size() > max_formula_characters)
      bad_input("{}: a formula has at most {} characters", place, max_formula_characters);
    conditional();
    if (take(",")) fail("there is a comma outside a function; decimals take a point");
    if (!rest().empty()) fail("an operator is missing");
  }

  /// Only the variables that are left after folding go into `used`.
  std::vector<Step> steps(std::vector<Variable>& used) && {
    std::map<std::pair<std::string, Variable::Part>, std::size_t> index_of;
    for (Step& step : steps_) {
      if (step.kind != Step::Kind::variable) continue;
      const Variable& variable = mentions_[step.number];
      const auto [entry, is_new] = index_of.try_emplace({variable.name, variable.part}, used.size());
      if (is_new) used.push_back(variable);
      step.number = entry->second;
    }
    return std::move(steps_);
  }

 private:
  /// `c ? x : y`, or Python's `x if c else y`.
  void conditional() {
    const std::size_t first = steps_.size();
    binary(0);
    const std::size_t second = steps_.size();
    if (take("?")) {
      nested([&] { conditional(); });
      expect(":");
      finish_choice(first, second);
    } else if (take_word("if")) {
      binary(0);
      if (!take_word("else")) fail("'else' is missing");
      const std::size_t condition_steps = steps_.size() - second;
      std::rotate(step_at(first), step_at(second), steps_.end());
      finish_choice(first, first + condition_steps);
    }
  }

  /// After a condition and the value if it holds, which start at these steps.
  void finish_choice(std::size_t condition, std::size_t if_true) {
    const std::size_t if_false = steps_.size();
    nested([&] { conditional(); });
    const Step test = steps_[condition];
    if (if_true != condition + 1 || test.kind != Step::Kind::constant || std::isnan(test.constant)) {
      apply(choice, choice.operands);
    } else if (test.constant != 0) {
      steps_.resize(if_false);
      steps_.erase(step_at(condition));
    } else {
      steps_.erase(step_at(condition), step_at(if_false));
    }
  }

  void binary(int least_rank) {
    signed_operand();
    while (const BinaryOperator* next = take_operator(least_rank)) {
      // Powers group from the right.
      nested([&] { binary(next->rank == power_rank ? power_rank : next->rank + 1); });
      apply(next->operation, 2);
    }
  }

  void signed_operand() {
    const bool negative = take("-");
    if (!negative && !take("+")) return operand();
    nested([&] { binary(power_rank); });
    if (negative) apply(negation, 1);
  }

  void operand() {
    if (take("(")) {
      nested([&] { conditional(); });
      expect(")");
    } else if (take("#NA")) {  // Intel's spreadsheet left it in branches that are never taken.
      steps_.push_back({.constant = std::numeric_limits<double>::quiet_NaN()});
    } else if (!take_number()) {
      named_operand();
    }
  }

  void named_operand() {
    const std::string name = take_name();
    if (!take("(")) {
      const bool first = take("[0]");
      return push_name(name, first ? Variable::Part::first : Variable::Part::value);
    }
    if (name == "count" || name == "core") {
      push_name(take_name(), name == "count" ? Variable::Part::count : Variable::Part::core);
    } else {
      call(name);
    }
    expect(")");
  }

  void call(const std::string& name) {
    const Operation* function = find_function(name);
    if (function == nullptr) fail(fmt::format("there is no function '{}'", name));
    std::size_t operands = 0;
    for (; operands == 0 || take(","); ++operands) nested([&] { conditional(); });
    if (function->operands != 0 && operands != function->operands)
      fail(fmt::format("{} takes {} value{}", name, function->operands, function->operands > 1 ? "s" : ""));
    apply(*function, operands);
  }

  void push_name(const std::string& name, Variable::Part part) {
    Formula::Meaning meaning = name;
    if (name == "_pi" || name == "_e") {
      meaning = name == "_pi" ? std::numbers::pi : std::numbers::e;
    } else if (names_) {
      meaning = names_(name);
    }
    if (const double* constant = std::get_if<double>(&meaning)) return steps_.push_back({.constant = *constant});
    steps_.push_back({.kind = Step::Kind::variable, .number = mentions_.size()});
    mentions_.push_back({std::get<std::string>(std::move(meaning)), part});
  }

  void apply(const Operation& operation, std::size_t operands) {
    const auto first = step_at(steps_.size() - operands);
    if (std::any_of(first, steps_.end(), [](const Step& step) { return step.kind != Step::Kind::constant; }))
      return steps_.push_back({.kind = Step::Kind::operation, .number = operands, .operation = &operation});
    std::vector<double> values;
    std::transform(first, steps_.end(), std::back_inserter(values), [](const Step& step) { return step.constant; });
    steps_.erase(first, steps_.end());
    steps_.push_back({.constant = operation.apply(values)});
  }

  template <typename Rule>
  void nested(const Rule& rule) {
    if (++depth_ > max_formula_depth) fail(fmt::format("it nests more than {} deep", max_formula_depth));
    rule();
    --depth_;
  }

  std::vector<Step>::iterator step_at(std::size_t index) { return steps_.begin() + static_cast<std::ptrdiff_t>(index); }

  /// What is still to be read, from its first character that is no space.
  std::string_view rest() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_])) != 0) ++at_;
    return text_.substr(at_);
  }

  bool take(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  bool take_word(std::string_view word) {
    const std::string_view text = rest();
    return (text.size() <= word.size() || !is_name_character(text[word.size()])) && take(word);
  }

  const BinaryOperator* take_operator(int least_rank) {
    const std::string_view text = rest();
    if (text.empty() || text.front() == ')') return nullptr;
    for (const BinaryOperator& candidate : binary_operators()) {
      if (!text.starts_with(candidate.operation.name)) continue;
      return candidate.rank >= least_rank && take(candidate.operation.name) ? &candidate : nullptr;
    }
    return nullptr;
  }

  bool take_number() {
    const std::string_view text = rest();
    if (text.empty() || (std::isdigit(static_cast<unsigned char>(text.front())) == 0 && text.front() != '.'))
      return false;
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc()) fail("this is no number");
    at_ += static_cast<std::size_t>(end - text.data());
    steps_.push_back({.constant = number});
    return true;
  }

  std::string take_name() {
    const std::string_view text = rest();
    const std::string_view name(text.begin(), std::find_if_not(text.begin(), text.end(), is_name_character));
    if (name.empty()) fail("a number, a name or '(' is missing");
    at_ += name.size();
    return lower(name);
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(fmt::format("'{}' is missing", token));
  }

  [[noreturn]] void fail(std::string_view problem) const {
    constexpr std::size_t most_shown = 120;
    const std::size_t from = at_ > most_shown / 2 && text_.size() > most_shown ? at_ - most_shown / 2 : 0;
    bad_input("{}: in '{}', at character {}: {}", place_, printable(std::string(text_.substr(from, most_shown))),
              at_ + 1, problem);
  }

  std::string_view text_;
  const std::string& place_;
  const Formula::Names& names_;
  std::size_t at_ = 0;
  int depth_ = 0;
  std::vector<Step> steps_;
  std::vector<Variable> mentions_;
};

}  // namespace

Formula::Formula(const std::string& text, const std::string& place, const Names& names)
    : steps_(std::make_shared<std::vector<Step>>(FormulaParser(text, place, names).steps(variables_))) {}

std::optional<double> Formula::evaluate(std::span<const double> values) const {
  std::vector<double> stack;
  for (const Step& step : *steps_) {
    if (step.kind != Step::Kind::operation) {
      stack.push_back(step.kind == Step::Kind::constant ? step.constant : values[step.number]);
      continue;
    }
    const double result = step.operation->apply(std::span(stack).last(step.number));
    stack.resize(stack.size() - step.number + 1);
    stack.back() = result;
  }
  return std::isfinite(stack.back()) ? std::optional(stack.back()) : std::nullopt;
}

}  // namespace pmukit
