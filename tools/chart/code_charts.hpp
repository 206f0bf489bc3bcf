#pragma once

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/chart/spots.hpp"

namespace pmukit {

/// Code addresses along x; time upward and misses downward. The spots are bins or instructions.
[[nodiscard]] Chart iceberg_chart(const Spots& spots, Normalize normalize);
/// The same axis, with a thin line of each series' colour at each spot.
[[nodiscard]] Chart interleaved_chart(const Spots& spots, Normalize normalize);
/// A point for each spot: time against misses. Bad input if there is only one series.
[[nodiscard]] Chart xy_chart(const Spots& spots, Normalize normalize);

/// For an axis: "share of its total (%)".
[[nodiscard]] std::string normalized_unit(Normalize normalize);

}  // namespace pmukit
