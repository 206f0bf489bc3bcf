#pragma once

#include <cmath>

#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// The mean and standard deviation of numbers, by Welford's method.
struct Moments {
  int count = 0;
  long double mean = 0;
  long double squares = 0;

  void add(long double number) {
    const long double step = number - mean;
    mean += step / ++count;
    squares += step * (number - mean);
  }

  /// Null for fewer than two.
  [[nodiscard]] Value deviation() const {
    return count > 1 ? Value(static_cast<double>(std::sqrt(squares / (count - 1)))) : Value();
  }
};

}  // namespace pmukit
