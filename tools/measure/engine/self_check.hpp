#pragma once

#include <string>

#include "pmukit/tools/measure/engine/attempt.hpp"

namespace pmukit {

struct SelfCheck {
  Status status = Status::ok;
  std::string finding;
};

/// Runs loads that hit L1 on this type of core: they must count at threshold 3, and hardly at all at 1024. Intel does
/// not document counting load latency without a PEBS buffer, so no result is trusted without this.
[[nodiscard]] SelfCheck check_load_latency(Attempt& attempt, const Core& core);

}  // namespace pmukit
