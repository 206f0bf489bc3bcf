#pragma once

#include <optional>
#include <string>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/uncore/description.hpp"

namespace pmukit {

/// The filter by which a CBo or CHA counts for one thread. Which of its IDs is a CPU's is not documented.
struct ThreadFilter {
  std::string unit;   ///< "cbox" or "cha".
  std::string probe;  ///< An event that a thread's L2 misses raise.
  int ids = 0;
  std::uint64_t enable = 0;
  int low = 0;
  Extra filter;  ///< With the mask of the ID.

  /// The event, counted for that ID only. Bad input if it names one already.
  [[nodiscard]] Event applied(Event event, int id) const;
};

/// Nothing if no box of the model can count for one thread.
[[nodiscard]] std::optional<ThreadFilter> thread_filter(const CpuModel& model);

}  // namespace pmukit
