#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/reading.hpp"

namespace pmukit {

/// Bits that an event needs in a register that all counters of its core or box share.
struct Extra {
  std::string name;           ///< As shown to users: "0x3f6" for a core's MSR, "filter0" for a box's filter.
  std::uint32_t address = 0;  ///< The MSR, or the filter's index in its box.
  std::uint64_t value = 0;
  std::uint64_t mask = ~std::uint64_t{0};  ///< The bits that it cares about.
  bool attached = false;  ///< The event named this MSR itself, so the kernel cannot be expected to write it.

  friend bool operator==(const Extra&, const Extra&) = default;
};

/// The bits that select an event.
struct Encoding {
  std::uint64_t config = 0;  ///< The control register without its privilege, interrupt and enable bits.
  std::vector<Extra> extra;

  friend bool operator==(const Encoding&, const Encoding&) = default;
};

/// A `slot_share` is a byte of PERF_METRICS.
enum class CounterKind { general, fixed, free_running, slot_share };

/// One event on one counter.
struct Slot {
  std::size_t event = no_event;
  CounterKind kind = CounterKind::general;
  int counter = 0;
  Encoding encoding;
  bool user = true;
  bool kernel = true;
};

/// Events that are counted at the same time, on one CPU or one box.
using Pass = std::vector<Slot>;

}  // namespace pmukit
