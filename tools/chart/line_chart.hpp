#pragma once

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/results/lines.hpp"

namespace pmukit {

/// Refuses if no line has a point.
[[nodiscard]] Chart line_chart(const Lines& lines);

}  // namespace pmukit
