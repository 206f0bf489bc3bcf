#include "pmukit/tools/sim/uncore/sim_box.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <utility>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit::sim {
namespace {

constexpr Flows fixed_clock{1};

std::vector<std::uint64_t> numbers_of(const Toml& table, std::string_view key) {
  std::vector<std::uint64_t> numbers;
  for (const Toml& item : table.items(key)) numbers.push_back(item.number());
  return numbers;
}

/// Reads or writes a register that is at `at`, by halves where accesses have four bytes. A reserved bit faults in an
/// MSR, and is dropped elsewhere.
std::optional<int> touch_cell(std::uint64_t& cell, std::uint64_t at, std::uint64_t valid, std::uint64_t offset,
                              Access& access) {
  const bool high = access.reg.bytes == 4 && valid >> 32 != 0 && offset == at + 4;
  if (offset != at && !high) return std::nullopt;
  const int shift = high ? 32 : 0;
  const std::uint64_t reached = low_bits(access.reg.bytes * 8) << shift;
  if (!access.write) {
    access.value = (cell & reached) >> shift;
    return 0;
  }
  if (access.reg.space == Space::msr && (access.value & ~valid) != 0) return EIO;
  cell = (cell & ~reached) | (access.value << shift & reached & valid);
  return 0;
}

}  // namespace

const Toml* given(const Toml& table, std::string_view key) {
  const Toml* value = table.find(key);
  return value == nullptr || value->is_table() || value->is_array() || value->scalar() != "false" ? value : nullptr;
}

BoxModel::BoxModel(const Toml& table, const Toml& freeze)
    : frozen(freeze.at("frozen").number()),
      reset_controls(freeze.at("reset_controls").number()),
      reset_counters(freeze.at("reset_counters").number()),
      freeze_needs(freeze.number_or("needs", 0)),
      box_valid(freeze.at("valid").number()),
      one_bit_at_a_time(table.flag_or("one_bit_at_a_time", false)),
      counters(table.at("counters").number()),
      ctl(table.number_or("ctl", 0)),
      ctl_step(table.at("ctl_step").number()),
      ctr(table.number_or("ctr", 0)),
      ctr_step(table.at("ctr_step").number()),
      width(table.at("width").number()),
      valid(table.at("valid").number()),
      enable(table.at("enable").number()),
      fixed(numbers_of(table, "fixed")),
      filters(numbers_of(table, "filters")),
      only_counter0(numbers_of(table, "only_counter0")) {
  if (const Toml* offset = given(table, "box")) box = offset->number();
  if (const Toml* tid = table.find("tid")) {
    tid_enable = tid->at("enable").number();
    tid_mask = tid->at("mask").number();
    thread_bits = static_cast<int>(tid->at("thread_bits").number());
  }
  for (const Toml& event : table.members("events")) {
    if (event.is_table())
      events[parse_number(event.key(), event.place())] = {read_weights(event), numbers_of(event, "when")};
  }
  for (const Toml& counter : table.items("free")) {
    free.push_back({counter.at("at").number(), counter.at("perf").number(), read_weights(counter.at("event"))});
  }
}

double SimBox::count(const Flows& weights) const {
  return health_ == Health::sound ? traffic_.count(weights, socket_, model_.sharing, std::nullopt, 0) : 0;
}

std::optional<double> SimBox::event_count(std::uint64_t control, const std::vector<std::uint64_t>& filters) const {
  const auto event = model_.events.find(control & ~model_.enable & ~model_.tid_enable);
  if (event == model_.events.end()) return std::nullopt;
  const auto& [weights, when] = event->second;
  if (!when.empty()) {
    const std::uint64_t chosen = filters.at(when[0]) & when[1];
    if (chosen == 0) return 0;
    if (std::find(when.begin() + 2, when.end(), chosen) == when.end()) return std::nullopt;
  }
  if ((control & model_.tid_enable) == 0) return count(weights);
  return traffic_.count(weights, socket_, model_.sharing, filters.at(0) & model_.tid_mask, model_.thread_bits);
}

bool SimBox::runs(std::size_t counter) const {
  const std::uint64_t control = counters_[counter].control;
  if (counter == model_.counters) return control != 0 && (allowed_ & bit(32)) != 0;
  const std::uint64_t stopping = model_.frozen | model_.freeze_needs;
  const bool enabled = model_.enable != 0 ? (control & model_.enable) != 0 : control != 0;
  const bool misplaced =
      counter != 0 && std::count(model_.only_counter0.begin(), model_.only_counter0.end(), control & 0xff) != 0;
  return enabled && !misplaced && (box_control_ & stopping) != stopping &&
         (allowed_ & bit(static_cast<int>(counter))) != 0;
}

/// With `add`, the counters take what has happened. Without, they only start from here with their new settings.
void SimBox::catch_up(bool add) {
  for (std::size_t i = 0; i < counters_.size(); ++i) {
    if (!runs(i)) continue;
    Counter& counter = counters_[i];
    const auto source = i == model_.counters ? count(fixed_clock) : event_count(counter.control, filters_);
    const double before = std::exchange(counter.source, std::round(source.value_or(0)));
    if (add) counter.value += static_cast<std::uint64_t>(std::llround(counter.source - before));
    counter.value &= low_bits(static_cast<int>(i == model_.counters ? 48 : model_.width));
    counter.unmodelled = !source;
  }
}

void SimBox::allow(std::uint64_t counters) {
  catch_up(true);
  allowed_ = counters;
  catch_up(false);
}

int SimBox::write_box_control(std::uint64_t value, Space space) {
  if (space == Space::msr && (value & ~model_.box_valid) != 0) return EIO;
  if (model_.one_bit_at_a_time && std::popcount(value & ~last_box_write_) > 1) return EIO;
  last_box_write_ = value;
  box_control_ = value & model_.box_valid & ~(model_.reset_controls | model_.reset_counters);
  for (std::size_t i = 0; i < model_.counters; ++i) {
    if ((value & model_.reset_controls) != 0) counters_[i].control = 0;
    if ((value & model_.reset_counters) != 0) counters_[i].value = 0;
  }
  return 0;
}

std::optional<int> SimBox::access_cell(std::uint64_t offset, Access& access) {
  if (offset == model_.box && access.write) return write_box_control(access.value, access.reg.space);
  std::optional<int> error;
  const auto cell = [&](std::uint64_t& value, std::uint64_t at, std::uint64_t valid) {
    if (!error) error = touch_cell(value, at, valid, offset, access);
  };
  if (model_.box) cell(box_control_, *model_.box, model_.box_valid);
  const std::uint64_t counter_bits = low_bits(static_cast<int>(model_.width));
  for (std::size_t i = 0; i < model_.counters; ++i) {
    cell(counters_[i].control, model_.ctl + i * model_.ctl_step, model_.valid);
    cell(counters_[i].value, model_.ctr + i * model_.ctr_step, counter_bits);
  }
  if (!model_.fixed.empty()) {
    cell(counters_.back().control, model_.fixed[0], model_.fixed[2]);
    cell(counters_.back().value, model_.fixed[1], low_bits(48));
  }
  for (std::size_t i = 0; i < filters_.size(); ++i) {
    cell(filters_[i], model_.filters[i], access.reg.space == Space::msr ? UINT64_MAX : UINT32_MAX);
  }
  for (const BoxModel::FreeCounter& counter : model_.free) {
    // It has been running since long before, and is about to wrap.
    std::uint64_t value = (std::llround(count(counter.weights)) - 1000) & counter_bits;
    if (!access.write) cell(value, counter.offset, counter_bits);
  }
  return error;
}

std::optional<int> SimBox::access(std::uint64_t offset, Access& access) {
  if (health_ == Health::dead && access.write) return 0;
  catch_up(true);
  const auto error = access_cell(offset, access);
  if (access.write) catch_up(false);
  return error;
}

bool SimBox::unmodelled(std::uint64_t offset) const {
  for (std::size_t i = 0; i < model_.counters; ++i) {
    if (offset == model_.ctr + i * model_.ctr_step) return counters_[i].unmodelled;
  }
  return false;
}

PerfSource SimBox::perf_source(std::uint64_t config, std::uint64_t config1) const {
  for (const BoxModel::FreeCounter& counter : model_.free) {
    if (counter.perf_config == config) return {0, [this, &counter] { return count(counter.weights); }};
  }
  if (config == 0xff && !model_.fixed.empty()) return {0, [this] { return count(fixed_clock); }};
  if (config == 0xff || model_.counters == 0) return {EINVAL};
  const std::vector<std::uint64_t> filters{config1 & UINT32_MAX, config1 >> 32};
  config &= model_.valid;
  if (!event_count(config, filters)) return {};
  return {0, [this, config, filters] { return event_count(config, filters).value_or(0); }};
}

}  // namespace pmukit::sim
