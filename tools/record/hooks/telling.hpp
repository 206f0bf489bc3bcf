#pragma once

#include <cstdint>

#include "pmukit/tools/record/hooks/allocation_ring.hpp"

// Nothing here may allocate, take a lock, or need the C++ library.
#pragma GCC visibility push(hidden)
namespace pmukit::hooks {

/// Tells the recorder, if there is one. `caller` is where on the stack the hook's return address lies. Keeps errno.
void tell(AllocationEvent::Kind kind, const void* address, std::uint64_t bytes = 0,
          const std::uint64_t* caller = nullptr);

/// Maps memory of ours beforehand. Otherwise its page faults would be among the program's samples.
void populate(void* start, std::size_t bytes);
/// Does so for what find_returns() remembers.
void populate_traces();

/// Fills in the return addresses, from the one at `caller` outward.
void find_returns(const std::uint64_t* caller, AllocationEvent& event);

}  // namespace pmukit::hooks
#pragma GCC visibility pop
