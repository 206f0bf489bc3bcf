#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace pmukit {

/// What a recorded program did to its memory.
struct AllocationEvent {
  static constexpr std::size_t most_returns = 10;
  enum class Kind : std::uint8_t {
    made,
    freed,     ///< The object that starts at `address`.
    unmapped,  ///< Whatever lies in the range.
    forked,    ///< `address` is the parent's process ID.
    started,
    ended,  ///< The program has ended, or was replaced. Only the recorder can tell.
  };

  Kind kind = Kind::made;
  std::uint8_t depth = 0;  ///< Of `returns`.
  std::uint32_t pid = 0;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::int64_t time = 0;  ///< By CLOCK_MONOTONIC.
  std::int64_t cost = 0;  ///< The nanoseconds that it took to tell.
  std::array<std::uint64_t, most_returns> returns{};
};

/// Shared memory, through which all threads of all recorded processes tell the recorder. A writer takes a ticket, waits
/// for that slot to be read, and only then takes the time: so no later ticket can bring an earlier time than the
/// present.
struct AllocationRing {
  /// In the program's environment: the ID of the segment of System V shared memory, a colon, and the token.
  static constexpr const char* variable = "PMUKIT_ALLOCATIONS";
  static constexpr std::uint64_t size = 1 << 14;

  struct Slot {
    std::atomic<std::uint64_t> ticket_after;  ///< One past the ticket of the event that it holds.
    AllocationEvent event;
  };

  std::uint64_t token;       ///< IDs are used again, and a program may outlive its recording.
  std::atomic<bool> closed;  ///< By the recorder at its end, or by a writer that has waited in vain.
  alignas(64) std::atomic<std::uint64_t> tickets;
  alignas(64) std::atomic<std::uint64_t> read;
  alignas(64) std::array<Slot, size> slots;
};

}  // namespace pmukit
