#include "pmukit/msr/core_plan.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

// Occupancy events add up to 64 in a cycle, at up to 6 GHz.
constexpr double core_events_per_second = 4e11;
constexpr std::uint64_t fixed_ring_bits = 0x3333333333333333;
constexpr std::uint64_t counters_frozen_bit = bit(59);

Control named_control(CpuId cpu, std::uint32_t address, Kind kind = Kind::state) {
  return {.reg = msr(cpu, address), .name = register_name(address), .kind = kind};
}

Write decoded(const Control& control, std::uint64_t value) {
  return {control, value, describe_value(control.reg.address, value)};
}

std::uint64_t global_bit(const Slot& slot) {
  return bit(slot.counter + (slot.kind == CounterKind::fixed ? first_fixed_bit : 0));
}

class CorePlanner {
 public:
  CorePlanner(const CorePmu& pmu, const Pass& pass, const CoreTarget& target)
      : pmu_(pmu), pass_(pass), target_(target), global_(global_control(target.cpu)) {
    for (const Slot& slot : pass) ours_ |= global_bit(slot);
    const std::uint64_t general = pmu.counters.general;
    const std::uint64_t fixed = std::uint64_t{pmu.counters.fixed} << first_fixed_bit;
    global_.mask = target.has_neighbour   ? ours_
                   : !target.split        ? general | fixed
                   : (ours_ & fixed) != 0 ? fixed
                                          : general;
  }

  Plan plan() && {
    if (pass_.empty()) return {};
    if (pmu_.counters.version >= 4) {
      plan_.requirements.push_back(
          {msr(target_.cpu, ia32::global_status), counters_frozen_bit,
           fmt::format("the counters of CPU {0} were left frozen by an interrupt, and would read 0.\nThaw them with "
                       "'pmukit msr write -C {0} PERF_GLOBAL_OVF_CTRL=counters_frozen'.",
                       target_.cpu)});
    }
    plan_.set_up.push_back({global_, 0, "stop"});
    if (!pmu_.reset_selects.empty() && (ours_ & low_bits(first_fixed_bit)) != 0) add_reset_sequence();
    for (const Slot& slot : pass_) {
      if (slot.kind == CounterKind::general) add_general(slot);
    }
    add_fixed();
    if (target_.has_neighbour) {
      plan_.set_up.push_back(decoded(global_, ours_));
    } else {
      plan_.start.push_back(decoded(global_, ours_));
      plan_.stop.push_back({global_, 0, "stop"});
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Control select(int number) const {
    Control control = named_control(target_.cpu, select_address(pmu_.counters, number));
    control.enable = evtsel::enable.mask();
    return control;
  }

  [[nodiscard]] Control counter(CounterKind kind, int number) const {
    Control control = named_control(target_.cpu, counter_address(pmu_.counters, kind, number), Kind::counter);
    control.guard = kind == CounterKind::fixed ? msr(target_.cpu, ia32::fixed_ctr_ctrl) : select(number).reg;
    if (control.reg.address == ia32::pmc0 + number) {
      control.sign_extends_to = pmu_.counters.general_width;
      control.full_width_alias = target_.full_width ? ia32::full_width_pmc0 + number : 0;
    }
    return control;
  }

  [[nodiscard]] Control pebs_enable() const {
    Control control = named_control(target_.cpu, ia32::pebs_enable);
    control.enable = ~std::uint64_t{0};
    return control;
  }

  [[nodiscard]] Control extra_register(std::uint32_t address) const {
    Control control = named_control(target_.cpu, address);
    for (const ExtraRegister& extra : pmu_.extras) {
      if (extra.address == address && extra.sharing == Sharing::core) control.shared_by = target_.core;
    }
    return control;
  }

  /// Switches a counter's own enable on and off: at start and stop beside a neighbour, else once.
  void add_enable(const Control& control, std::uint64_t on, std::uint64_t off) {
    (target_.has_neighbour ? plan_.start : plan_.set_up).push_back(decoded(control, on));
    (target_.has_neighbour ? plan_.stop : plan_.tear_down).push_back(decoded(control, off));
  }

  void add_counter(const Slot& slot, const Control& control, std::vector<Register> controls) {
    controls.push_back(global_.reg);
    const int width = slot.kind == CounterKind::fixed ? pmu_.counters.fixed_width : pmu_.counters.general_width;
    plan_.counters.push_back({slot.event, Scope::cpu(target_.cpu), control.name, control.reg, width,
                              core_events_per_second, 1, std::move(controls)});
  }

  void add_reset_sequence() {
    const int count = static_cast<int>(pmu_.reset_selects.size());
    Control global = global_;
    global.mask |= low_bits(count);
    plan_.set_up.push_back({pebs_enable(), 0, "erratum reset sequence"});
    plan_.set_up.push_back({global, 0, "erratum reset sequence"});
    for (int n = 0; n < count; ++n) {
      plan_.set_up.push_back({select(n), pmu_.reset_selects[n], "erratum reset sequence"});
      plan_.set_up.push_back({counter(CounterKind::general, n), 0});
    }
    plan_.set_up.push_back({global, low_bits(count), "erratum reset sequence"});
    plan_.set_up.push_back({global, 0, "erratum reset sequence"});
    for (int n = 0; n < count; ++n) {
      plan_.set_up.push_back({select(n), 0});
      plan_.set_up.push_back({counter(CounterKind::general, n), 0});
    }
  }

  void add_general(const Slot& slot) {
    const Control control = select(slot.counter);
    const Control count = counter(CounterKind::general, slot.counter);
    const std::uint64_t off = evtsel::kernel.set(evtsel::user.set(slot.encoding.config, slot.user), slot.kernel);
    const std::uint64_t on = off | evtsel::enable.mask();
    const bool latency = is_load_latency(pmu_, slot.encoding);
    std::vector<Register> controls{control.reg};
    std::vector<Write> writes;
    if (latency || target_.has_neighbour) writes.push_back(decoded(control, off));
    writes.push_back({count, 0});
    if (latency)
      writes.push_back(decoded(named_control(target_.cpu, ia32::global_status_reset, Kind::command), global_bit(slot)));
    for (const Extra& extra : slot.encoding.extra) {
      writes.push_back(decoded(extra_register(extra.address), extra.value));
      controls.push_back(writes.back().control.reg);
    }
    plan_.set_up.insert(plan_.set_up.end(), writes.begin(), writes.end());
    if (latency) {
      add_pebs(slot, controls);
      std::copy_if(writes.begin(), writes.end(), std::back_inserter(plan_.retune),
                   [](const Write& write) { return write.control.kind != Kind::command; });
      plan_.retune.push_back(decoded(control, on));
    }
    add_enable(control, on, off);
    if (latency) plan_.tear_down.push_back({pebs_enable(), 0});
    add_counter(slot, count, std::move(controls));
  }

  void add_pebs(const Slot& slot, std::vector<Register>& controls) {
    const bool high_bit = pmu_.latency && pmu_.latency->needs_high_enable_bit;
    pebs_bits_ |= bit(slot.counter) | (high_bit ? bit(32 + slot.counter) : 0);
    plan_.set_up.push_back(decoded(pebs_enable(), pebs_bits_));
    controls.push_back(pebs_enable().reg);
    for (const Slot& other : pass_) {
      if (other.event == no_event && other.kind == CounterKind::general) controls.push_back(select(other.counter).reg);
    }
  }

  void add_fixed() {
    Control control = named_control(target_.cpu, ia32::fixed_ctr_ctrl);
    control.mask = 0;
    control.enable = fixed_ring_bits;
    control.lane = 4;
    std::uint64_t value = 0;
    for (const Slot& slot : pass_) {
      if (slot.kind != CounterKind::fixed) continue;
      const std::uint64_t nibble =
          (slot.kernel ? 1 : 0) | (slot.user ? 2 : 0) | evtsel::any_thread.get(slot.encoding.config) << 2;
      control.mask |= std::uint64_t{0xf} << 4 * slot.counter;
      value |= nibble << 4 * slot.counter;
      plan_.set_up.push_back({counter(CounterKind::fixed, slot.counter), 0});
      add_counter(slot, counter(CounterKind::fixed, slot.counter), {control.reg});
    }
    if (control.mask != 0) add_enable(control, value, 0);
  }

  const CorePmu& pmu_;
  const Pass& pass_;
  const CoreTarget& target_;
  Control global_;
  std::uint64_t ours_ = 0;
  std::uint64_t pebs_bits_ = 0;
  Plan plan_;
};

}  // namespace

std::uint32_t select_address(const CoreCounters& counters, int number) {
  return counters.version >= 6 ? ia32::v6_perfevtsel0 + 4 * number : ia32::perfevtsel0 + number;
}

std::uint32_t counter_address(const CoreCounters& counters, CounterKind kind, int number) {
  const bool fixed = kind == CounterKind::fixed;
  if (counters.version >= 6) return (fixed ? ia32::v6_fixed_ctr0 : ia32::v6_pmc0) + 4 * number;
  return (fixed ? ia32::fixed_ctr0 : ia32::pmc0) + number;
}

Control global_control(CpuId cpu) { return named_control(cpu, ia32::global_ctrl); }

bool is_load_latency(const CorePmu& pmu, const Encoding& encoding) {
  return pmu.latency && evtsel::code.get(encoding.config) == pmu.latency->code &&
         std::any_of(encoding.extra.begin(), encoding.extra.end(),
                     [](const Extra& extra) { return extra.address == ia32::load_latency; });
}

Plan plan_core(const CorePmu& pmu, const Pass& pass, const CoreTarget& target) {
  return CorePlanner(pmu, pass, target).plan();
}

Plan plan_remedy(const Remedy& remedy, std::span<const CpuId> cpus, std::span<const PciFunction> functions) {
  Plan plan;
  const auto add = [&](const Register& reg) {
    const Control control{.reg = reg, .name = "erratum remedy", .mask = remedy.bits};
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
    const bool leads = slot.event == no_event || (slot.kind == CounterKind::fixed && slot.counter == 3);
    group.events.insert(leads ? group.events.begin() : group.events.end(), event);
  }
  return group;
}

}  // namespace pmukit
