#include "pmukit/eventdb/formula.hpp"

#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cmath>

#include "pmukit/msr/support/error.hpp"

using namespace pmukit;

namespace {

constexpr double value_of_x = 3;

std::optional<double> formula_value(const std::string& text) {
  const Formula formula(text, "test");
  std::vector<double> values;
  for (const Variable& variable : formula.variables()) values.push_back(variable.name == "x" ? value_of_x : NAN);
  return formula.evaluate(values);
}

struct Expression {
  std::string text;
  double value;
};

Expression random_expression(int depth) {
  if (depth == 0) {
    const int number = *rc::gen::inRange(0, 5);
    return *rc::gen::arbitrary<bool>() ? Expression{"X", value_of_x} : Expression{std::to_string(number), 1.0 * number};
  }
  const Expression a = random_expression(depth - 1);
  const Expression b = random_expression(depth - 1);
  const Expression c = random_expression(*rc::gen::inRange(0, depth));
  const Expression forms[] = {
      {fmt::format("({} - {} * {})", a.text, b.text, c.text), a.value - b.value * c.value},
      {fmt::format("({} - {} - -{})", a.text, b.text, c.text), a.value - b.value + c.value},
      {fmt::format("({} if {} > 1 else {})", a.text, b.text, c.text), b.value > 1 ? a.value : c.value},
      {fmt::format("({} ? {} : {})", a.text, b.text, c.text), a.value != 0 ? b.value : c.value},
      {fmt::format("({} > 1 | {} > 1 & {} > = 1)", a.text, b.text, c.text),
       a.value > 1 || (b.value > 1 && c.value >= 1) ? 1.0 : 0.0},
      {fmt::format("max({}, {}, {})", a.text, b.text, c.text), std::max({a.value, b.value, c.value})}};
  return forms[*rc::gen::inRange<std::size_t>(0, std::size(forms))];
}

}  // namespace

BOOST_AUTO_TEST_SUITE(formula)

BOOST_AUTO_TEST_CASE(any_expression_has_the_value_that_it_was_built_with) {
  BOOST_TEST(rc::check([] {
    const Expression expression = random_expression(*rc::gen::inRange(0, 4));
    RC_ASSERT(formula_value(expression.text) == expression.value);
  }));
}

BOOST_AUTO_TEST_CASE(any_text_is_a_formula_or_bad_input) {
  BOOST_TEST(rc::check([] {
    const std::string text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("x1.e(),-^?:[0] if")));
    try {
      std::ignore = formula_value(text);
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
    }
  }));
  BOOST_CHECK_THROW(formula_value(std::string(50'000, '(')), Error);
  BOOST_CHECK_THROW(formula_value(std::string(50'000, '-')), Error);
}

BOOST_AUTO_TEST_CASE(operators_bind_as_in_mathematics) {
  BOOST_TEST(formula_value("-2^2").value() == -4.0);
  BOOST_TEST(formula_value("2^3^2").value() == 512.0);
  BOOST_TEST(formula_value("2^-1 * 1.E+01").value() == 5.0);
  BOOST_TEST(formula_value("12 / x / 2").value() == 2.0);
  BOOST_TEST(formula_value("#NA if 0 > 2 else x").value() == value_of_x);
}

BOOST_AUTO_TEST_CASE(what_is_unknown_or_undefined_never_becomes_a_number) {
  for (const char* text : {"max(y, 0)", "min(1 / (x - 3), 5)", "y > 1", "y ? 1 : 1", "x > 5 | y > 1"})
    BOOST_TEST(!formula_value(text).has_value(), text);
  BOOST_TEST(formula_value("x > 1 | y > 1").value() == 1.0);
}

BOOST_AUTO_TEST_CASE(a_branch_not_taken_has_no_variables) {
  const Formula formula("a / 2 if smt else b", "test", [](const std::string& name) {
    return name == "smt" ? Formula::Meaning(0.0) : Formula::Meaning(name);
  });
  BOOST_TEST((formula.variables() == std::vector<Variable>{{"b"}}));
}

BOOST_AUTO_TEST_SUITE_END()
