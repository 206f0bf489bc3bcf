#include "pmukit/tools/results/curve.hpp"

namespace pmukit {

void append_share(std::vector<Value>& row, const std::optional<Share>& share) {
  row.emplace_back(share ? Value(share->value) : Value());
  row.emplace_back(share ? share->low : std::nullopt);
  row.emplace_back(share ? share->high : std::nullopt);
}

Table points_table(std::span<const CurvePoint> points) {
  Table table{"points",
              {{"threshold"},
               {"count", Show::count},
               {"share", Show::percent},
               {"low", Show::percent},
               {"high", Show::percent},
               {"status", Show::sparse}}};
  for (const CurvePoint& point : points) {
    std::vector<Value>& row = table.rows.emplace_back(std::vector<Value>{point.threshold, point.count});
    append_share(row, point.share);
    row.emplace_back(to_string(point.status));
  }
  return table;
}

Table bins_table(std::span<const CurveBin> bins) {
  Table table{"bins", {{"from"}, {"to"}, {"share", Show::percent}, {"low", Show::percent}, {"high", Show::percent}}};
  table.bar = "share";
  table.in_csv = false;
  for (const CurveBin& bin : bins)
    append_share(table.rows.emplace_back(std::vector<Value>{bin.from, bin.to}), bin.share);
  return table;
}

}  // namespace pmukit
