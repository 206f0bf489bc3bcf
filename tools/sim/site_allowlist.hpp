#pragma once

#include <string>

namespace pmukit::sim {

/// An allowlist for msr-safe with the limits of those that it ships, from which sites start: the counters can be read
/// only, their full-width aliases are missing, and of the general counters only 0 and 1 have a global bit that changes.
[[nodiscard]] std::string site_allowlist();

}  // namespace pmukit::sim
