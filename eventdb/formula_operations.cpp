#include "pmukit/eventdb/formula_operations.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

namespace pmukit {
namespace {

using Operands = std::span<const double>;

constexpr double unknown_result = std::numeric_limits<double>::quiet_NaN();

bool any_unknown(Operands x) {
  return std::any_of(x.begin(), x.end(), [](double one) { return std::isnan(one); });
}

bool holds(double condition) { return condition != 0 && !std::isnan(condition); }

template <typename Relation>
double compare(Operands x) {
  return any_unknown(x) ? unknown_result : static_cast<double>(Relation()(x[0], x[1]));
}

double either(Operands x) {
  if (holds(x[0]) || holds(x[1])) return 1;
  return any_unknown(x) ? unknown_result : 0;
}

double both(Operands x) {
  if (x[0] == 0 || x[1] == 0) return 0;
  return any_unknown(x) ? unknown_result : 1;
}

double total_of(Operands x) { return std::accumulate(x.begin(), x.end(), 0.0); }
double mean_of(Operands x) { return total_of(x) / static_cast<double>(x.size()); }

double median_of(Operands x) {
  if (any_unknown(x)) return unknown_result;
  std::vector<double> sorted(x.begin(), x.end());
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double variance_of(Operands x) {
  const double mean = mean_of(x);
  double squares = 0;
  for (const double one : x) squares += (one - mean) * (one - mean);
  return squares / static_cast<double>(x.size());
}

constexpr BinaryOperator operator_table[] = {
    {1, {"||", 2, either}},
    {1, {"|", 2, either}},
    {2, {"&&", 2, both}},
    {2, {"&", 2, both}},
    {3, {"<=", 2, compare<std::less_equal<>>}},
    {3, {">=", 2, compare<std::greater_equal<>>}},
    {3, {"> =", 2, compare<std::greater_equal<>>}},  // As Intel's files have it.
    {3, {"==", 2, compare<std::equal_to<>>}},
    {3, {"!=", 2, compare<std::not_equal_to<>>}},
    {3, {"<", 2, compare<std::less<>>}},
    {3, {">", 2, compare<std::greater<>>}},
    {4, {"+", 2, [](Operands x) { return x[0] + x[1]; }}},
    {4, {"-", 2, [](Operands x) { return x[0] - x[1]; }}},
    {5, {"*", 2, [](Operands x) { return x[0] * x[1]; }}},
    // Infinity would let min() make a plausible number of it.
    {5, {"/", 2, [](Operands x) { return x[1] == 0 ? unknown_result : x[0] / x[1]; }}},
    {power_rank, {"^", 2, [](Operands x) { return any_unknown(x) ? unknown_result : std::pow(x[0], x[1]); }}},
};

constexpr Operation function_table[] = {
    {"min", 0, [](Operands x) { return any_unknown(x) ? unknown_result : *std::min_element(x.begin(), x.end()); }},
    {"max", 0, [](Operands x) { return any_unknown(x) ? unknown_result : *std::max_element(x.begin(), x.end()); }},
    {"sum", 0, total_of},
    {"avg", 0, mean_of},
    {"mean", 0, mean_of},
    {"median", 0, median_of},
    {"var", 0, variance_of},
    {"known", 1, [](Operands x) { return std::isnan(x[0]) ? 0.0 : 1.0; }},
    {"abs", 1, [](Operands x) { return std::abs(x[0]); }},
    {"sign", 1, [](Operands x) { return x[0] == 0 ? 0 : x[0] / std::abs(x[0]); }},
    {"floor", 1, [](Operands x) { return std::floor(x[0]); }},
    {"ceil", 1, [](Operands x) { return std::ceil(x[0]); }},
    {"rint", 1, [](Operands x) { return std::floor(x[0] + 0.5); }},
    {"sqrt", 1, [](Operands x) { return std::sqrt(x[0]); }},
    {"cbrt", 1, [](Operands x) { return std::cbrt(x[0]); }},
    {"exp", 1, [](Operands x) { return std::exp(x[0]); }},
    {"ln", 1, [](Operands x) { return std::log(x[0]); }},
    {"log", 1, [](Operands x) { return std::log(x[0]); }},
    {"log2", 1, [](Operands x) { return std::log2(x[0]); }},
    {"log10", 1, [](Operands x) { return std::log10(x[0]); }},
    {"sin", 1, [](Operands x) { return std::sin(x[0]); }},
    {"cos", 1, [](Operands x) { return std::cos(x[0]); }},
    {"tan", 1, [](Operands x) { return std::tan(x[0]); }},
    {"asin", 1, [](Operands x) { return std::asin(x[0]); }},
    {"acos", 1, [](Operands x) { return std::acos(x[0]); }},
    {"atan", 1, [](Operands x) { return std::atan(x[0]); }},
    {"atan2", 2, [](Operands x) { return std::atan2(x[0], x[1]); }},
    {"sinh", 1, [](Operands x) { return std::sinh(x[0]); }},
    {"cosh", 1, [](Operands x) { return std::cosh(x[0]); }},
    {"tanh", 1, [](Operands x) { return std::tanh(x[0]); }},
    {"asinh", 1, [](Operands x) { return std::asinh(x[0]); }},
    {"acosh", 1, [](Operands x) { return std::acosh(x[0]); }},
    {"atanh", 1, [](Operands x) { return std::atanh(x[0]); }},
};

}  // namespace

const Operation negation{"-", 1, [](Operands x) { return -x[0]; }};
const Operation choice{"?", 3, [](Operands x) { return std::isnan(x[0]) ? unknown_result : x[x[0] != 0 ? 1 : 2]; }};

std::span<const BinaryOperator> binary_operators() { return operator_table; }

const Operation* find_function(std::string_view name) {
  for (const Operation& function : function_table) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

}  // namespace pmukit
