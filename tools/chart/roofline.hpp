#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Draws a run's rate of operations against its operational intensity, under the roofs that were measured with it.
class Roofline {
 public:
  /// Takes what StatRequest::on_interval is given.
  void add_interval(const Result& part);
  /// Bad input if the run has no intensity.
  [[nodiscard]] Chart chart(const Result& result) const;

  struct Point {
    double intensity = 0;  ///< FLOP/B.
    double rate = 0;       ///< GFLOP/s.
  };

 private:
  std::vector<Point> intervals_;
  std::size_t seen_ = 0;
  std::size_t stride_ = 1;  ///< A long run keeps only one interval in so many.
};

}  // namespace pmukit
