#pragma once

#include <functional>
#include <vector>

#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// A column that only some reports have, with a cell for each row and event.
struct FurtherColumn {
  Column column;
  /// Whether a table for people, which has the events side by side, shows it for this one.
  std::function<bool(const ReducedEvent& event)> is_shown;
  /// Several threads may call it at once.
  std::function<Value(Reduction::RowId row, const ReducedEvent& event)> cell;
};

/// A row's own share beside its inclusive one, the differences between two profiles, and the sizes and nodes of
/// allocations.
[[nodiscard]] std::vector<FurtherColumn> further_columns(const Reduction& reduction);

}  // namespace pmukit
