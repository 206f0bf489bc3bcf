#pragma once

#include <string>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The tables `cpus` and `caches`, and with `uncore` also `boxes`, which takes the right to read their registers.
[[nodiscard]] Result topology_result(Host& host, bool uncore = false);
/// The same for the machine of a folder that hwloc-gather-cpuid wrote.
[[nodiscard]] Result cpuid_dump_result(const std::string& folder);

}  // namespace pmukit
