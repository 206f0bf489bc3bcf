#pragma once

#include <set>
#include <string>
#include <vector>

#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/safety/changes.hpp"

namespace pmukit {

struct Restored {
  int count = 0;                   ///< Registers and settings that were put back.
  bool as_found = true;            ///< Nothing failed, was left to others, or could not be read back.
  Changes failed;                  ///< What could not be, for the journal.
  std::vector<std::string> notes;  ///< Failures, and what was left to someone else.
};

/// Undoes a run, whether its own session, its guardian or a later run asks: stops what counts, puts registers back in
/// reverse order, then settings. Shared settings in `still_needed` stay for the runs that hold them. It may be
/// interrupted at any point and done again.
[[nodiscard]] Restored restore(Bus& bus, const Changes& changes, const std::set<std::string>& still_needed);

}  // namespace pmukit
