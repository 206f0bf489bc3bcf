#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pmukit/msr/reading.hpp"
#include "pmukit/tools/results/result.hpp"
#include "pmukit/tools/results/rounds.hpp"

namespace pmukit {

struct CurvePoint {
  std::uint64_t threshold = 0;
  std::optional<long double> count;
  std::optional<Share> share;
  Status status = Status::ok;
};

/// The loads slower than `from` and no slower than `to`.
struct CurveBin {
  std::uint64_t from = 0;
  std::optional<std::uint64_t> to;
  std::optional<Share> share;
};

/// The shares of loads that are slower than each threshold.
struct LatencyCurve {
  std::uint64_t reference = 0;  ///< The shares are of the loads slower than this.
  std::vector<CurvePoint> points;
  std::vector<CurveBin> bins;
  std::optional<double> core_hz;
  std::string_view loads;  ///< Which they are: "tagged loads".
};

/// A latency in core cycles. What the thresholds do not reach is left out.
struct LatencyFigure {
  std::string_view name;
  std::optional<double> cycles, low, high;
};

[[nodiscard]] std::optional<double> in_nanoseconds(std::optional<double> cycles, std::optional<double> core_hz);

[[nodiscard]] Table points_table(std::span<const CurvePoint> points);
[[nodiscard]] Table bins_table(std::span<const CurveBin> bins);
/// "points" and "bins" with the monotone fit beside the shares, "summary", and the terminal's view of the first two.
[[nodiscard]] std::vector<Table> latency_tables(const LatencyCurve& curve, std::span<const LatencyFigure> summary);
/// Appends the cells "share", "low" and "high".
void append_share(std::vector<Value>& row, const std::optional<Share>& share);

}  // namespace pmukit
