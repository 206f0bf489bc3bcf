#include "pmukit/uncore/box_plan.hpp"

#include <algorithm>
#include <utility>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr double fixed_box_ticks_per_second = 1e10;
constexpr std::uint64_t fixed_counter_in_global = bit(32);
constexpr int low_half_bits = 32;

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
  control.unechoed = fields.mask("must_be_one");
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

/// A counter as one register, or as its low and high half.
std::vector<Control> counter_controls(const Box& box, const BoxCounter& counter, int width, const std::string& name) {
  Control control = control_of(box, counter.counter, name);
  control.kind = Kind::counter;
  control.guard = counter.control;
  control.verified = false;  // No source says that all of them can be written.
  if (width <= counter.counter.bytes * 8) return {control};
  Control high = control;
  high.reg = register_at(counter.counter, 4);
  high.name += "_HIGH";
  return {control, high};
}

/// Counting and resets change a counter, so it is locked and put back too.
void keep_counter(Plan& plan, const Box& box, const BoxCounter& counter, int width, const std::string& name) {
  for (Control& control : counter_controls(box, counter, width, name)) plan.wiped.push_back(std::move(control));
}

/// Whoever resets the box, as Linux does when a socket comes online, then makes the counter step backwards.
Write preload(const Box& box, const BoxCounter& counter, int width, const std::string& name) {
  const std::vector<Control> halves = counter_controls(box, counter, width, name);
  return {halves.back(), telltale_start(width) >> (halves.size() > 1 ? low_half_bits : 0)};
}

/// Gives all that the plan has of one box its number, by which the box takes its turns and fails apart from others.
void number_box(Plan& plan, int number) {
  for (auto* writes : {&plan.set_up, &plan.start, &plan.stop, &plan.tear_down}) {
    for (Write& write : *writes) write.control.box = number;
  }
  for (Counter& counter : plan.counters) counter.box = number;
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

void BoxPlanner::add_global(const Box& box, const Register& global, std::vector<Register>& controls) {
  if (!box.type->unfreezer && !uncore_.global) return;
  const auto [kind, addresses, value] = box.type->unfreezer ? GlobalControl{} : *uncore_.global;
  if (kind != GlobalControl::Kind::unfreeze) controls.push_back(global);
  if (std::find(globals_done_.begin(), globals_done_.end(), global) != globals_done_.end()) return;
  globals_done_.push_back(global);
  Control control = control_of(box, global, "");
  control.name = fmt::format("socket{} UNC_GLOBAL_CTL", box.package);
  control.box = common_part;
  if (kind == GlobalControl::Kind::unfreeze) {
    // Linux never lifts a freeze that another program left, and under one every count is 0.
    control.kind = Kind::command;
    common_.set_up.push_back({control, value, "unfreeze"});
  } else if (kind == GlobalControl::Kind::enable) {
    control.mask = value;
    common_.set_up.push_back({control, value, "enable"});
  } else {
    control.mask = 0;
    for (const Slot& slot : pass_) {
      control.mask |= slot.kind == CounterKind::fixed ? fixed_counter_in_global : bit(slot.counter);
    }
    // Such a socket has one box, whose gate this is.
    plan_.set_up.push_back({control, 0, "stop"});
    plan_.start.push_back({control, control.mask, "start"});
    plan_.stop.push_back({control, 0, "stop"});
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
    plan_.set_up.push_back({high_control(box, counter, *high), config >> low_half_bits,
                            type.fields.describe(config & ~low_bits(low_half_bits))});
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
  // The next pass resets the box's controls. A high half that we had left set would then look cleared by someone else.
  if (const auto high = box.high_half(counter); high && config >> low_half_bits != 0)
    plan_.tear_down.push_back({high_control(box, counter, *high), 0});
  controls.push_back(counter.control);
  const std::string name = fmt::format("CTR{}", counter.number);
  keep_counter(plan_, box, counter, box.width, name);
  preloads_.push_back(preload(box, counter, box.width, name));
  plan_.counters.push_back(
      {.event = slot.event,
       .scope = Scope::box(box.package, box.name() + (type.halves ? std::string(1, "ab"[half]) : "")),
       .name = fmt::format("{} {}", box.full_name(), name),
       .reg = counter.counter,
       .width = box.width,
       .max_per_second = type.per_second,
       .controls = std::move(controls),
       .start_value = telltale_start(box.width)});
  if (half != 0 || !type.clock || slot.counter != clock_counter_) return;
  Clock& clock = plan_.counters.back().clock.emplace(Clock{.vouches = true});
  if (config == type.clock) {
    if (type.clocks_in_step) clock.domain = box.package;
    return;
  }
  if (const auto high = box.high_half(counter)) {
    clock.lend.push_back({high_control(box, counter, *high), 0});
    clock.give_back.push_back({high_control(box, counter, *high), config >> low_half_bits});
  }
  clock.lend.push_back(event_write(box, counter, *type.clock | type.enable));
  clock.give_back.push_back(counting);
}

/// Where the global control can be read, it tells all. A box with no clock event has a fixed counter for its clock.
bool BoxPlanner::has_fixed_clock(const Box& box) const {
  return !box.type->clock && box.fixed && uncore_.global && uncore_.global->kind == GlobalControl::Kind::unfreeze;
}

/// The pass with a slot that shows whether the box runs: the user's own clock, or one on a spare counter, or else the
/// last event, whose counter is lent to the clock for a moment.
Pass BoxPlanner::with_clock(const Box& box, bool shared) {
  Pass pass = pass_;
  const BoxType& type = *box.type;
  const auto is_fixed = [](const Slot& slot) { return slot.kind == CounterKind::fixed; };
  if (has_fixed_clock(box) && !shared && std::none_of(pass.begin(), pass.end(), is_fixed))
    pass.push_back({.kind = CounterKind::fixed});
  std::uint64_t spare = shared ? 0 : low_bits(counters_per_half(box)) << type.first_counter & type.usable;
  for (const Slot& slot : pass) {
    if (is_fixed(slot)) continue;
    spare &= ~bit(slot.counter);
    clock_counter_ = slot.counter;
    if (slot.encoding.config == type.clock) return pass;
  }
  if (!type.clock || spare == 0) return pass;
  clock_counter_ = set_bits(spare).back();
  pass.push_back({.counter = clock_counter_, .encoding = {*type.clock}});
  return pass;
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
  preloads_.push_back(preload(box, box.fixed.value(), width, "FIXED_CTR"));
  plan_.counters.push_back({.event = slot.event,
                            .scope = box.scope(),
                            .name = box.full_name() + " FIXED_CTR",
                            .reg = box.fixed.value().counter,
                            .width = width,
                            .max_per_second = fixed_box_ticks_per_second,
                            .controls = std::move(controls),
                            .start_value = telltale_start(width)});
  if (has_fixed_clock(box)) plan_.counters.back().clock = Clock{.vouches = true};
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

void BoxPlanner::add_programmable(const Box& box, bool shared) {
  const bool ours = box.control && !shared;
  const bool gated = ours || (uncore_.global && uncore_.global->kind == GlobalControl::Kind::bit_per_counter);
  std::vector<Register> controls;
  for (const Register& global : box.globals) add_global(box, global, controls);
  if (ours) freeze_and_prepare(box);
  if (ours) controls.push_back(*box.control);
  std::vector<Register> with_filters = controls;
  add_filters(box, shared, with_filters);
  for (const Slot& slot : with_clock(box, shared)) {
    if (slot.kind == CounterKind::fixed) add_fixed(box, slot, controls);
    for (int half = 0; slot.kind == CounterKind::general && half < (box.type->halves ? 2 : 1); ++half) {
      add_general(box, slot, half, gated, slot.encoding.extra.empty() ? controls : with_filters);
    }
  }
  if (ours) reset_and_gate(box);
  plan_.append({.set_up = std::exchange(preloads_, {})});
}

void BoxPlanner::add(const Box& box, bool shared) {
  if (box.free_running.empty()) {
    add_programmable(box, shared);
  } else {
    for (const Slot& slot : pass_) add_free_running(box, slot);
  }
  number_box(plan_, ++boxes_added_);
  boxes_.append(std::exchange(plan_, {}));
}

Plan BoxPlanner::finish() && {
  common_.append(std::move(boxes_));
  common_.set_up_is_a_sequence = true;
  return std::move(common_);
}

}  // namespace pmukit
