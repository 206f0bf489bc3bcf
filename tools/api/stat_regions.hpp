#pragma once

#include "pmukit/tools/measure/ranks/stat_as_rank.hpp"

namespace pmukit {

/// As stat_as_rank(), for a command that marks regions. Adds the tables "regions", by thread, or with -C by CPU and
/// box, and "region_totals".
[[nodiscard]] Result stat_regions(Host& host, StatRequest request, const RankOptions& options);

}  // namespace pmukit
