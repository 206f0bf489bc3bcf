#pragma once

#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Runs the subject under `where.isolate`, and counts nothing.
[[nodiscard]] Result run_isolated(Host& host, const MeasureOptions& where);
/// Puts back what runs that died have left; refuses if something remains.
[[nodiscard]] Result restore_machine(Host& host);

}  // namespace pmukit
