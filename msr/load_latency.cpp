#include "pmukit/msr/load_latency.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"

namespace pmukit {
namespace {

/// Up to Skylake, bit n turns PEBS on for counter n, and bit 32 + n makes it load latency. From Ice Lake on the upper
/// bits turn PEBS on for the fixed counters instead, one of which the watchdog overflows, so they must stay clear.
std::uint64_t pebs_enable_bits(const CorePmu& pmu, const Slot& slot) {
  constexpr int first_latency_bit = 32;
  const bool high_bit = pmu.latency && pmu.latency->needs_high_enable_bit;
  return bit(slot.counter) | (high_bit ? bit(first_latency_bit + slot.counter) : 0);
}

/// The write that lets the counter tag loads.
Write arming_write(const CoreControls& core, const Pass& pass, const Slot& slot) {
  // Nobody has published whether a bare count needs the memory group, so it is on, as it is when Linux samples.
  if (core.pmu.counters.architectural_pebs) {
    return decoded(core.pebs_control(slot), architectural_pebs_enable.mask() | architectural_pebs_memory.mask());
  }
  // Several counters can share the threshold. The bits of those that come later wait until these are zeroed too.
  std::uint64_t enabled = 0;
  for (const Slot& other : pass) {
    if (is_load_latency(core.pmu, other.encoding)) enabled |= pebs_enable_bits(core.pmu, other);
    if (&other == &slot) break;
  }
  return decoded(core.pebs_enable(), enabled);
}

}  // namespace

bool is_load_latency(const CorePmu& pmu, const Encoding& encoding) {
  return pmu.latency && evtsel::code.get(encoding.config) == pmu.latency->code &&
         std::any_of(encoding.extra.begin(), encoding.extra.end(),
                     [](const Extra& extra) { return extra.address == ia32::load_latency; });
}

LatencyWrites plan_load_latency(const CoreControls& core, const Pass& pass, const Slot& slot) {
  const Write arm = arming_write(core, pass, slot);
  LatencyWrites writes{.disarm = {arm.control, 0}, .controls = {arm.control.reg}};
  // The counter and the threshold may change only while the counter is off.
  writes.set_up.push_back(decoded(core.select(slot.counter), select_value(slot)));
  for (Write& write : core.clear_leftovers(slot)) writes.set_up.push_back(std::move(write));
  // Linux leaves a counter that sampled just short of overflow. From zero, 48 bits last for 15 hours even at one
  // event in every cycle of 5 GHz.
  writes.set_up.push_back({core.counter(CounterKind::general, slot.counter), 0});
  // An overflow that its last user left pending must not pass for one of ours.
  writes.set_up.push_back(decoded(core.overflow_reset(), global_bit(slot)));
  for (const Extra& extra : slot.encoding.extra) {
    writes.set_up.push_back(decoded(core.extra(extra.address), extra.value));
    writes.controls.push_back(writes.set_up.back().control.reg);
  }
  writes.set_up.push_back(arm);
  // Golden Cove needs an auxiliary event beside it, whose own count means nothing.
  for (const Slot& other : pass) {
    if (other.event == no_event && other.kind == CounterKind::general)
      writes.controls.push_back(core.select(other.counter).reg);
  }
  return writes;
}

}  // namespace pmukit
