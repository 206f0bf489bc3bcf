#include "pmukit/uncore/box_plan.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr double fixed_box_ticks_per_second = 1e10;
constexpr std::uint64_t fixed_counter_in_global = bit(32);

Control control_of(const Box& box, const Register& reg, std::string_view name) {
  return {.reg = reg,
          .name = fmt::format("{} {}", box.full_name(), name),
          .shared_by = reg.space == Space::msr ? fmt::format("socket{}", box.package) : ""};
}

Control box_control(const Box& box) {
  const FieldSet& fields = box.type->style.fields;
  Control control = control_of(box, box.control.value(), "BOX_CTL");
  control.transient = fields.mask("freeze") | fields.mask("reset_controls") | fields.mask("reset_counters");
  control.verified = box.type->echoes;  // The manuals call most box controls write-only.
  if (control.verified) control.mask = fields.known_bits();
  return control;
}

Write box_write(const Box& box, std::uint64_t value) {
  return {box_control(box), value, box.type->style.fields.describe(value)};
}

Control event_control(const Box& box, const BoxCounter& counter) {
  Control control = control_of(box, counter.control, fmt::format("CTL{}", counter.number));
  control.enable = box.type->enable != 0 ? box.type->enable : low_bits(counter.control.bytes * 8);
  return control;
}

Control high_control(const Box& box, const BoxCounter& counter, const Register& reg) {
  return control_of(box, reg, fmt::format("CTL{}_HIGH", counter.number));
}

Control fixed_control(const Box& box) {
  Control control = control_of(box, box.fixed.value().control, "FIXED_CTL");
  control.enable = box.type->fixed.value().enable;
  return control;
}

Write event_write(const Box& box, const BoxCounter& counter, std::uint64_t value) {
  value &= low_bits(counter.control.bytes * 8);
  return {event_control(box, counter), value, box.type->fields.describe(value)};
}

/// Counting and resets change a counter, so it is locked and put back too.
void keep_counter(Plan& plan, const Box& box, const BoxCounter& counter, int width, const std::string& name) {
  Control control = control_of(box, counter.counter, name);
  control.kind = Kind::counter;
  control.guard = counter.control;
  control.verified = false;  // No source says that all of them can be written.
  plan.wiped.push_back(control);
  if (width <= counter.counter.bytes * 8) return;
  control.reg = register_at(counter.counter, 4);
  control.name += "_HIGH";
  plan.wiped.push_back(control);
}

int counters_per_half(const Box& box) { return static_cast<int>(box.general.size()) / (box.type->halves ? 2 : 1); }

void refuse_if_frozen(Bus& bus, const Box& box, const BoxUse& use) {
  if (!box.control || (bus.read(*box.control, box_control(box).name) & box.type->style.fields.mask("freeze")) == 0)
    return;
  throw Busy(fmt::format("someone else uses {} and has frozen it: {}.\nStop that program, or count on another box.",
                         box.full_name(), use.descriptions.front()));
}

}  // namespace

BoxUse inspect_box(Bus& bus, const Box& box) {
  std::vector<Control> controls;
  for (const BoxCounter& counter : box.general) controls.push_back(event_control(box, counter));
  if (box.fixed) controls.push_back(fixed_control(box));
  BoxUse use{{.general = static_cast<std::uint32_t>(low_bits(counters_per_half(box)) << box.type->first_counter) &
                         box.type->usable,
              .fixed = box.fixed ? 1U : 0U}};
  for (std::size_t i = 0; i < controls.size(); ++i) {
    const bool general = i < box.general.size();
    if (general && (box.type->usable & bit(box.general[i].number)) == 0) continue;
    const std::uint64_t value = bus.read(controls[i].reg, controls[i].name);
    if ((value & controls[i].enable) == 0) continue;
    if (general) use.free.general &= ~bit(box.type->first_counter + static_cast<int>(i) % counters_per_half(box));
    if (!general) use.free.fixed = 0;
    use.taken.push_back(controls[i]);
    use.descriptions.push_back(fmt::format("{} ({}) = {:#x} ({})", controls[i].name, to_string(controls[i].reg), value,
                                           general ? box.type->fields.describe(value) : "enable"));
  }
  if (!use.shared()) return use;
  refuse_if_frozen(bus, box, use);
  for (std::uint32_t index = 0; index < box.filters.size(); ++index) use.free.taken_extras.push_back(index);
  return use;
}

Write run_box_write(const Box& box) { return box_write(box, box.type->style.running); }

void BoxPlanner::add_global(const Box& box, std::vector<Register>& controls) {
  if (!box.global || !uncore_.global) return;
  const auto [kind, address, value] = *uncore_.global;
  if (kind != GlobalControl::Kind::unfreeze) controls.push_back(*box.global);
  const bool done = std::find(globals_done_.begin(), globals_done_.end(), *box.global) != globals_done_.end();
  if (done) return;
  globals_done_.push_back(*box.global);
  Control control = control_of(box, *box.global, "");
  control.name = fmt::format("socket{} UNC_GLOBAL_CTL", box.package);
  if (kind == GlobalControl::Kind::unfreeze) {
    // Linux never lifts a freeze that another program left, and under one every count is 0.
    control.kind = Kind::command;
    globals_.set_up.push_back({control, value, "unfreeze"});
  } else if (kind == GlobalControl::Kind::enable) {
    control.mask = value;
    globals_.set_up.push_back({control, value, "enable"});
  } else {
    control.mask = 0;
    for (const Slot& slot : pass_) {
      control.mask |= slot.kind == CounterKind::fixed ? fixed_counter_in_global : bit(slot.counter);
    }
    globals_.set_up.push_back({control, 0, "stop"});
    globals_.start.push_back({control, control.mask, "start"});
    globals_.stop.push_back({control, 0, "stop"});
  }
}

void BoxPlanner::add_filters(const Box& box, bool shared, std::vector<Register>& controls) {
  for (std::uint32_t index = 0; index < box.filters.size() && !shared; ++index) {
    const BoxFilter& filter = box.type->filters[index];
    std::uint64_t value = filter.neutral.value_or(0);
    bool needed = false;
    for (const Slot& slot : pass_) {
      for (const Extra& extra : slot.encoding.extra) {
        if (extra.address != index) continue;
        value = (value & ~extra.mask) | extra.value;
        needed = true;
      }
    }
    if (needed) controls.push_back(box.filters[index]);
    if (!needed && !filter.neutral) continue;
    plan_.set_up.push_back({control_of(box, box.filters[index], filter.name), value,
                            box.type->fields.describe(value, static_cast<int>(index))});
  }
}

void BoxPlanner::add_general(const Box& box, const Slot& slot, int half, bool gated, std::vector<Register> controls) {
  const BoxType& type = *box.type;
  const BoxCounter& counter = box.general.at(slot.counter - type.first_counter + half * counters_per_half(box));
  const std::uint64_t config = slot.encoding.config;
  const Write counting = event_write(box, counter, config | type.enable);
  if (const auto high = box.high_half(counter)) {
    plan_.set_up.push_back(
        {high_control(box, counter, *high), config >> 32, type.fields.describe(config & ~low_bits(32))});
    controls.push_back(*high);
  }
  if (gated) {
    // On some boxes an event that is written together with its enable bit does not stick.
    if (type.enable != 0 && config != 0) plan_.set_up.push_back(event_write(box, counter, type.enable));
    plan_.set_up.push_back(counting);
  } else {
    const Write waiting = event_write(box, counter, type.enable != 0 ? config : 0);
    // Reading back a zero would not show that writes take.
    plan_.set_up.push_back(waiting.value != 0 ? waiting : counting);
    plan_.start.push_back(counting);
    plan_.stop.push_back(waiting);
  }
  plan_.tear_down.push_back(event_write(box, counter, 0));
  controls.push_back(counter.control);
  const std::string name = fmt::format("CTR{}", counter.number);
  keep_counter(plan_, box, counter, box.width, name);
  plan_.counters.push_back(
      {.event = slot.event,
       .scope = Scope::box(box.package, box.name() + (type.halves ? std::string(1, "ab"[half]) : "")),
       .name = fmt::format("{} {}", box.full_name(), name),
       .reg = counter.counter,
       .width = box.width,
       .max_per_second = type.per_second,
       .controls = std::move(controls)});
}

void BoxPlanner::add_fixed(const Box& box, const Slot& slot, std::vector<Register> controls) {
  const Control control = fixed_control(box);
  const int width = box.type->fixed.value().width;
  // No source says that a freeze of the box stops this counter.
  plan_.set_up.push_back({control, control.enable, "enable"});
  plan_.start.push_back({control, control.enable, "enable"});
  plan_.stop.push_back({control, 0});
  plan_.tear_down.push_back({control, 0});
  controls.push_back(control.reg);
  keep_counter(plan_, box, box.fixed.value(), width, "FIXED_CTR");
  plan_.counters.push_back({.event = slot.event,
                            .scope = box.scope(),
                            .name = box.full_name() + " FIXED_CTR",
                            .reg = box.fixed.value().counter,
                            .width = width,
                            .max_per_second = fixed_box_ticks_per_second,
                            .controls = std::move(controls)});
}

void BoxPlanner::add_free_running(const Box& box, const Slot& slot) {
  plan_.counters.push_back({.event = slot.event,
                            .scope = box.scope(),
                            .name = fmt::format("{} {}", box.full_name(), box.type->free_running.at(slot.counter).name),
                            .reg = box.free_running.at(slot.counter),
                            .width = box.width,
                            .max_per_second = box.type->per_second});
}

void BoxPlanner::freeze_and_prepare(const Box& box) {
  const BoxStyle& style = box.type->style;
  std::uint64_t commands = 0;
  for (const std::uint64_t value : style.first_writes) {
    plan_.set_up.push_back(box_write(box, value));
    commands |= value;
  }
  for (const BoxCounter& counter : box.general) {
    keep_counter(plan_, box, counter, box.width, fmt::format("CTR{}", counter.number));
    if ((commands & style.fields.mask("reset_controls")) == 0 || (box.type->usable & bit(counter.number)) == 0)
      continue;
    plan_.wiped.push_back(event_control(box, counter));
    if (const auto high = box.high_half(counter)) plan_.wiped.push_back(high_control(box, counter, *high));
  }
}

void BoxPlanner::reset_and_gate(const Box& box) {
  const BoxStyle& style = box.type->style;
  const std::uint64_t frozen = style.running | style.fields.mask("freeze");
  if (const std::uint64_t reset = style.fields.mask("reset_counters")) {
    plan_.set_up.push_back(box_write(box, frozen | reset));
  }
  plan_.start.push_back(run_box_write(box));
  plan_.stop.push_back(box_write(box, frozen));
  plan_.tear_down.push_back(run_box_write(box));
}

void BoxPlanner::add(const Box& box, bool shared) {
  if (!box.free_running.empty()) {
    for (const Slot& slot : pass_) add_free_running(box, slot);
    return;
  }
  const bool ours = box.control && !shared;
  const bool gated = ours || (uncore_.global && uncore_.global->kind == GlobalControl::Kind::bit_per_counter);
  std::vector<Register> controls;
  add_global(box, controls);
  if (ours) freeze_and_prepare(box);
  if (ours && box.type->echoes) controls.push_back(*box.control);
  std::vector<Register> with_filters = controls;
  add_filters(box, shared, with_filters);
  for (const Slot& slot : pass_) {
    if (slot.kind == CounterKind::fixed) add_fixed(box, slot, controls);
    for (int half = 0; slot.kind == CounterKind::general && half < (box.type->halves ? 2 : 1); ++half) {
      add_general(box, slot, half, gated, slot.encoding.extra.empty() ? controls : with_filters);
    }
  }
  if (ours) reset_and_gate(box);
}

Plan BoxPlanner::finish() && {
  globals_.append(std::move(plan_));
  return std::move(globals_);
}

}  // namespace pmukit
