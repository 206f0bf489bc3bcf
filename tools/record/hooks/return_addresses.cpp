#include <unwind.h>

#include "pmukit/tools/record/hooks/telling.hpp"

// Unwinding takes microseconds, but a program allocates from few stacks. So we remember where the return addresses of
// each lay. If a later call has the same words in the same places, it has the same callers.
namespace pmukit::hooks {
namespace {

struct Trace {
  struct Return {
    const std::uint64_t* place;
    std::uint64_t address;
  };

  const std::uint64_t* start;
  std::size_t depth;
  std::array<Return, AllocationEvent::most_returns> returns;

  /// From the innermost outward, so that no place is read unless the frames below it are as they were.
  [[nodiscard]] bool holds_at(const std::uint64_t* caller) const {
    if (start != caller) return false;
    for (std::size_t i = 0; i < depth; ++i) {
      if (*returns[i].place != returns[i].address) return false;
    }
    return true;
  }

  void copy_to(AllocationEvent& event) const {
    for (event.depth = 0; event.depth < depth; ++event.depth) event.returns[event.depth] = returns[event.depth].address;
  }
};

/// A thread that finds one busy does without it.
struct TraceSet {
  std::atomic<bool> busy;
  std::size_t replaced;
  std::array<Trace, 8> traces;
};

alignas(4096) std::array<TraceSet, 64> known_traces;

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  Trace& trace = *static_cast<Trace*>(argument);
  const std::uint64_t* place = reinterpret_cast<const std::uint64_t*>(_Unwind_GetCFA(context)) - 1;
  const std::uint64_t address = _Unwind_GetIP(context);
  if (trace.depth == 0 && place != trace.start) return _URC_NO_REASON;  // Our own frames.
  if (address == 0) return _URC_END_OF_STACK;
  trace.returns[trace.depth++] = {place, address};
  return trace.depth < trace.returns.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

Trace unwind_from(const std::uint64_t* caller) {
  Trace trace{caller, 0, {}};
  _Unwind_Backtrace(add_frame, &trace);
  if (trace.depth == 0) trace.returns[trace.depth++] = {caller, *caller};
  return trace;
}

const Trace& recall(TraceSet& set, const std::uint64_t* caller) {
  for (const Trace& trace : set.traces) {
    if (trace.holds_at(caller)) return trace;
  }
  return set.traces[set.replaced++ % set.traces.size()] = unwind_from(caller);
}

}  // namespace

void populate_traces() { populate(&known_traces, sizeof known_traces); }

void find_returns(const std::uint64_t* caller, AllocationEvent& event) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const std::uint64_t hash = (reinterpret_cast<std::uint64_t>(caller) ^ *caller) * golden_ratio >> 40;
  TraceSet& set = known_traces[hash % known_traces.size()];
  if (set.busy.exchange(true, std::memory_order_acquire)) return unwind_from(caller).copy_to(event);
  recall(set, caller).copy_to(event);
  set.busy.store(false, std::memory_order_release);
}

}  // namespace pmukit::hooks
