#pragma once

#include <string>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The table "checks": what this machine allows, each with its remedy. It changes nothing, except that with `probe` it
/// runs each kind of job for a moment.
[[nodiscard]] Result examine_machine(Host& host, bool probe);

/// The allowlist that msr-safe needs for all that pmukit does on this machine.
[[nodiscard]] std::string msr_safe_allowlist(Host& host);

}  // namespace pmukit
