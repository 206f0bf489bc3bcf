#pragma once

#include <string>

#include "pmukit/tools/chart/chart.hpp"
#include "pmukit/tools/chart/spots.hpp"

namespace pmukit {

struct ChartOptions {
  /// "iceberg", "interleaved", "xy" or "latency". If it is empty, the one that suits `by`.
  std::string kind;
  std::string by;  ///< One key; if it is empty, "bin:64", or for "xy", "function".
  Normalize normalize = Normalize::total;
  SampleChoice choice;
};

[[nodiscard]] Normalize parse_normalize(std::string_view text);
[[nodiscard]] Chart profile_chart(Profiles& profiles, const ChartOptions& options);

/// One page that needs nothing else: the machine and command, the charts, a flame graph, a listing of each hot
/// function, and the tables of `report`'s options and of the other keys that the samples allow.
[[nodiscard]] std::string html_report(Profiles& profiles, const ReportOptions& report,
                                      Normalize normalize = Normalize::total);

}  // namespace pmukit
