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

[[nodiscard]] Table points_table(std::span<const CurvePoint> points);
[[nodiscard]] Table bins_table(std::span<const CurveBin> bins);
/// Appends the cells "share", "low" and "high".
void append_share(std::vector<Value>& row, const std::optional<Share>& share);

}  // namespace pmukit
