#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

enum class RowLayout {
  per_event,     ///< For programs: a row for each key and event that has samples there.
  side_by_side,  ///< For people: a row for each key, with columns for each event.
};

/// The tables "events" and "rows", and for keys about data "contended".
[[nodiscard]] Result report(Reduction& reduction, RowLayout layout = RowLayout::per_event);
[[nodiscard]] Result report(const std::vector<std::string>& paths, const ReportOptions& options,
                            const std::vector<std::string>& binary_folders = {});
/// As report(), for any number of rows: they go to `part` some at a time, and the result holds the rest.
[[nodiscard]] Result stream_report(Reduction& reduction, RowLayout layout,
                                   const std::function<void(const Result&)>& part);

/// The rows as CSV, formatted by several threads. The result has no tables.
[[nodiscard]] Result write_report_csv(Reduction& reduction, const std::function<void(std::string_view bytes)>& sink);

}  // namespace pmukit
