#include "pmukit/msr/core_plan.hpp"

#include <algorithm>
#include <utility>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

// Occupancy events add up to 64 in a cycle, at up to 6 GHz.
constexpr double core_events_per_second = 4e11;
constexpr std::uint64_t counters_frozen_bit = bit(59);
constexpr std::uint64_t cycles_code = 0x003c;

bool is_slot_share(const Slot& slot) { return slot.kind == CounterKind::slot_share; }

class CorePlanner {
 public:
  CorePlanner(const CorePmu& pmu, const Pass& pass, const CoreTarget& target)
      : pmu_(pmu),
        pass_(pass),
        target_(target),
        core_{pmu, target.cpu, target.core, target.full_width},
        by_own_bits_(target.shares_global || target.in_turns != 0),
        global_(global_control(target.cpu)),
        ours_(target.in_turns) {
    for (const Slot& slot : pass) ours_ |= global_bit(slot);
    if (needs_reset() && target.shares_global) ours_ |= low_bits(static_cast<int>(pmu.reset_selects.size()));
    // Alone, we clear the bits of idle counters. Linux sets them all for any event, and so shows that it has come.
    global_.mask = target.shares_global         ? ours_
                   : !target.split              ? all_general() | all_fixed()
                   : (ours_ & all_fixed()) != 0 ? all_fixed()
                                                : all_general();
    global_.mask |= ours_;
  }

  Plan plan() && {
    if (pass_.empty()) return {};
    if (pmu_.counters.version >= 4) require_thawed();
    if (!by_own_bits_) plan_.set_up.push_back({global_, 0, "stop"});
    if (needs_reset()) add_reset_sequence();
    for (const Slot& slot : pass_) {
      if (slot.kind == CounterKind::general) add_general(slot);
    }
    add_fixed();
    if (by_own_bits_) {
      plan_.set_up.push_back(decoded(global_, ours_));
    } else {
      add_global_gate();
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::uint64_t all_general() const { return pmu_.counters.general; }
  [[nodiscard]] std::uint64_t all_fixed() const { return std::uint64_t{pmu_.counters.fixed} << first_fixed_bit; }
  [[nodiscard]] bool needs_reset() const { return !pmu_.reset_selects.empty() && (ours_ & all_general()) != 0; }

  /// A sampler can have each interrupt freeze all counters until its handler thaws them, which one that died never
  /// does.
  void require_thawed() {
    plan_.requirements.push_back(
        {msr(target_.cpu, ia32::global_status), counters_frozen_bit,
         fmt::format("the counters of CPU {0} were left frozen by an interrupt, and would read 0.\nThaw them with "
                     "'pmukit msr write -C {0} PERF_GLOBAL_OVF_CTRL=counters_frozen'.",
                     target_.cpu)});
  }

  /// On Nehalem and Westmere a counter may count wrongly after its event changes (errata AAK100, AAP53 and BD53).
  /// Intel's remedy clears the hidden state by running certain events for a moment, on all four counters at once.
  void add_reset_sequence() {
    constexpr const char* why = "erratum reset sequence";
    const int count = static_cast<int>(pmu_.reset_selects.size());
    plan_.set_up_is_a_sequence = true;
    plan_.set_up.push_back({core_.pebs_enable(), 0, why});
    plan_.set_up.push_back({global_, 0, why});
    for (int n = 0; n < count; ++n) {
      plan_.set_up.push_back({core_.select(n), pmu_.reset_selects[n], why});
      plan_.set_up.push_back({core_.counter(CounterKind::general, n), 0});
    }
    plan_.set_up.push_back({global_, low_bits(count), why});
    plan_.set_up.push_back({global_, 0, why});
    for (int n = 0; n < count; ++n) {
      plan_.set_up.push_back({core_.select(n), 0});
      plan_.set_up.push_back({core_.counter(CounterKind::general, n), 0});
    }
  }

  /// One write starts all counters of the CPU at the same instant, and one stops them.
  void add_global_gate() {
    plan_.start.push_back(decoded(global_, ours_));
    for (const Counter& counter : plan_.counters) {
      if (counter.must_not_overflow) plan_.start.back().arms.push_back(counter.reg);
    }
    plan_.stop.push_back({global_, 0, "stop"});
    // Should Linux start an event just between our look at this register and our write, we would stop it unawares.
    // Counters outside the mask are those of our other track.
    for (const int idle : set_bits(all_general() & global_.mask & ~ours_))
      plan_.vacancies.push_back({msr(target_.cpu, select_address(pmu_.counters, idle)), evtsel::enable.mask()});
    if ((ours_ & all_fixed()) == 0 && (global_.mask & all_fixed()) != 0)
      plan_.vacancies.push_back({msr(target_.cpu, ia32::fixed_ctr_ctrl), fixed_ctrl::all_rings});
    plan_.hand_over.push_back({global_, global_.mask, "let the newcomer's counters run"});
  }

  void add_enable(Write on, std::uint64_t off) {
    (by_own_bits_ ? plan_.stop : plan_.tear_down).push_back(decoded(on.control, off));
    (by_own_bits_ ? plan_.start : plan_.set_up).push_back(std::move(on));
  }

  Counter& add_counter(const Slot& slot, std::vector<Register> controls) {
    const Control control = core_.counter(slot.kind, slot.counter);
    controls.insert(controls.end(), {control.guard.value(), global_.reg});
    return plan_.counters.emplace_back(
        Counter{.event = slot.event,
                .scope = Scope::cpu(target_.cpu),
                .name = control.name,
                .reg = control.reg,
                .width = slot.kind == CounterKind::fixed ? pmu_.counters.fixed_width : pmu_.counters.general_width,
                .max_per_second = core_events_per_second,
                .controls = std::move(controls),
                .core = target_.core});
  }

  /// Linux zeroes the counters that it once used whenever a task with a mapped event comes to the CPU, and touches no
  /// control. A write to IA32_PMCx copies bit 31 upwards, so without a full-width alias only 0 is safe.
  void preload(const Slot& slot, Counter& counter) {
    const Control control = core_.counter(slot.kind, slot.counter);
    const bool takes_all_bits = control.sign_extends_to == 0 || control.full_width_alias != 0;
    counter.start_value = takes_all_bits && slot.event != no_event ? telltale_start(counter.width) : 0;
    for (Write& write : core_.clear_leftovers(slot)) plan_.set_up.push_back(std::move(write));
    plan_.set_up.push_back({control, *counter.start_value});
  }

  /// A read of a register runs in the kernel on its CPU, so a counter of cycles in all rings must move.
  void offer_as_clock(Counter& counter, Write lend, const Write& give_back) {
    if (counter.event != no_event && !std::exchange(has_clock_, true)) counter.clock = {{std::move(lend)}, {give_back}};
  }

  void add_general(const Slot& slot) {
    const Control select = core_.select(slot.counter);
    Write on = decoded(select, select_value(slot) | evtsel::enable.mask());
    if (is_load_latency(pmu_, slot.encoding)) return add_load_latency(slot, std::move(on));
    if (by_own_bits_) plan_.set_up.push_back(decoded(select, select_value(slot)));
    Counter& counter = add_counter(slot, {});
    preload(slot, counter);
    for (const Extra& extra : slot.encoding.extra) {
      plan_.set_up.push_back(decoded(core_.extra(extra.address), extra.value));
      counter.controls.push_back(plan_.set_up.back().control.reg);
    }
    const std::uint64_t cycles = cycles_code | evtsel::user.mask() | evtsel::kernel.mask() | evtsel::enable.mask();
    offer_as_clock(counter, decoded(select, cycles), on);
    add_enable(std::move(on), select_value(slot));
  }

  void add_load_latency(const Slot& slot, Write on) {
    LatencyWrites writes = plan_load_latency(core_, pass_, slot);
    Counter& counter = add_counter(slot, std::move(writes.controls));
    counter.start_value = 0;
    counter.must_not_overflow = true;
    plan_.set_up.insert(plan_.set_up.end(), writes.set_up.begin(), writes.set_up.end());
    on.arms = {counter.reg};
    add_enable(std::move(on), select_value(slot));
    plan_.tear_down.push_back(std::move(writes.disarm));
  }

  /// PERF_METRICS holds shares of the slots since both were zero, in steps of 1/255. So both start from zero, the slots
  /// first as Linux insists, and do so again after each read, or a short interval would drown in the rounding of all
  /// before it. The counter of the slots is the last that was added.
  void add_slot_shares(const Slot& slots) {
    plan_.counters.back().start_value = 0;
    plan_.counters.back().is_cleared_when_read = true;
    Control control = core_.counter(slots.kind, slots.counter);
    plan_.set_up.push_back({control, 0});
    control.reg = msr(target_.cpu, perf_metrics_address);
    control.name = "MSR_PERF_METRICS";
    plan_.set_up.push_back({control, 0});
    for (const Slot& slot : pass_) {
      if (!is_slot_share(slot)) continue;
      Counter& counter = add_counter({.event = slot.event, .kind = slots.kind, .counter = slots.counter}, {});
      counter.is_cleared_when_read = true;
      counter.slot_share = slot.counter;
    }
  }

  void add_fixed() {
    std::uint64_t mask = 0;
    std::uint64_t value = 0;
    for (const Slot& slot : pass_) {
      if (slot.kind != CounterKind::fixed) continue;
      const bool any_thread = evtsel::any_thread.get(slot.encoding.config) != 0;
      const std::uint64_t bits = (slot.kernel ? fixed_ctrl::kernel : 0) | (slot.user ? fixed_ctrl::user : 0) |
                                 (any_thread ? fixed_ctrl::any_thread : 0);
      mask |= fixed_ctrl::of_counter(slot.counter, fixed_ctrl::nibble);
      value |= fixed_ctrl::of_counter(slot.counter, bits);
    }
    if (mask == 0) return;
    const Write on = decoded(core_.fixed_control(mask), value);
    for (const Slot& slot : pass_) {
      if (slot.kind != CounterKind::fixed) continue;
      Counter& counter = add_counter(slot, {});
      offer_as_clock(counter, decoded(on.control, mask & fixed_ctrl::all_rings), on);
      if (slot.counter == slots_counter && std::any_of(pass_.begin(), pass_.end(), is_slot_share)) {
        add_slot_shares(slot);
      } else {
        preload(slot, counter);
      }
    }
    add_enable(on, 0);
  }

  const CorePmu& pmu_;
  const Pass& pass_;
  const CoreTarget& target_;
  CoreControls core_;
  // Counters start and stop by their own enable bits, and the global ones stay set. Turns do so too, since a register
  // that is never written again cannot be written over a neighbour's value.
  bool by_own_bits_;
  Control global_;
  std::uint64_t ours_;
  bool has_clock_ = false;
  Plan plan_;
};

}  // namespace

Plan plan_core(const CorePmu& pmu, const Pass& pass, const CoreTarget& target) {
  return CorePlanner(pmu, pass, target).plan();
}

Plan plan_remedy(const Remedy& remedy, std::span<const CpuId> cpus, std::span<const PciFunction> functions) {
  Plan plan;
  const auto add = [&](const Register& reg) {
    const Control control{.reg = reg, .name = "erratum remedy", .mask = remedy.bits, .box = common_part};
    plan.set_up.push_back({control, remedy.bits, remedy.erratum});
  };
  for (const CpuId cpu : cpus) {
    if (remedy.space == Space::msr) add(msr(cpu, remedy.address));
  }
  for (const PciFunction& function : functions) {
    if (remedy.space == Space::pci && function.device_id == remedy.pci_device_id) {
      add(pci_config(function.address, remedy.address));
    }
  }
  if (plan.set_up.empty()) {
    refuse("this event is wrong without a remedy ({}) in PCI device 8086:{:04x}, which firmware hides.", remedy.erratum,
           remedy.pci_device_id);
  }
  return plan;
}

PerfGroup plan_core_perf(const CorePmu& pmu, const Pass& pass, std::uint32_t type) {
  PerfGroup group;
  for (const Slot& slot : pass) {
    PerfEvent event{
        .event = slot.event, .type = type, .config = slot.encoding.config, .user = slot.user, .kernel = slot.kernel};
    for (const FixedCounter& fixed : pmu.fixed) {
      if (slot.kind == CounterKind::fixed && fixed.number == slot.counter) {
        event.config = evtsel::code.set(event.config, fixed.perf_code);
      }
    }
    if (!slot.encoding.extra.empty()) event.config1 = slot.encoding.extra[0].value;
    event.precise = is_load_latency(pmu, slot.encoding);
    // The kernel wants the auxiliary event, and the top-down slots, to lead their group.
    const bool leads = slot.event == no_event || (slot.kind == CounterKind::fixed && slot.counter == slots_counter);
    group.events.insert(leads ? group.events.begin() : group.events.end(), event);
  }
  return group;
}

}  // namespace pmukit
