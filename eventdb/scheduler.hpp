#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/event.hpp"
#include "pmukit/msr/core_pmu.hpp"

namespace pmukit {

/// What a core or a box has to offer.
struct Resources {
  std::uint32_t general = 0;  ///< Bitmaps of the counters that are free.
  std::uint32_t fixed = 0;
  std::vector<std::uint32_t> taken_extras;  ///< Extra registers, by Extra::address, that someone else uses.
  /// For a core: its load-latency recipe (the preferred counter, and the auxiliary event, which becomes a Slot for
  /// no_event) and its errata (`unusable`, `needs_kernel_bit`).
  const CorePmu* core = nullptr;
  /// How many general counters a pass may use, if it holds an event that leaks into the sibling's.
  std::optional<int> general_beside_leak;
};

struct Schedule {
  std::vector<Pass> passes;          ///< Slot::event indexes the events given. Each is in exactly one pass.
  std::vector<std::string> reasons;  ///< Why there is more than one pass, a sentence each.
};

/// Assigns events of one unit to counters, in as few passes as it can, whatever their order. Refuses, with the
/// reason, if an event or a group fits no pass.
[[nodiscard]] Schedule schedule(std::span<const Event> events, const Resources& resources);

}  // namespace pmukit
