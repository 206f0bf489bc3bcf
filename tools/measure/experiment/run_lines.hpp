#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/results/lines.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// What the chart of an experiment shows. What is left empty is the experiment's own choice, or else the obvious one.
struct PlotChoice {
  std::string x;               ///< A column of the table, such as a parameter; or something that was measured.
  std::vector<std::string> y;  ///< Names of the column "event".
};

/// The values of an experiment's result against one parameter, with a line for each combination of the others.
[[nodiscard]] Lines experiment_lines(const Result& result, PlotChoice choice);

}  // namespace pmukit
