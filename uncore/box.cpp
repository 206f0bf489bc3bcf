#include "pmukit/uncore/box.hpp"

#include <fmt/core.h>

namespace pmukit {

std::string Box::name() const {
  const bool ends_in_digit = type->name.back() >= '0' && type->name.back() <= '9';
  return fmt::format("{}{}{}", type->name, ends_in_digit ? "_" : "", index);
}

Scope Box::scope() const { return Scope::box(package, name()); }

Register Box::first_register() const {
  if (!general.empty()) return general.front().control;
  return fixed ? fixed->control : free_running.at(0);
}

std::optional<Register> Box::high_half(const BoxCounter& counter) const {
  if (counter.control.space == Space::msr || type->valid >> 32 == 0) return std::nullopt;
  return register_at(counter.control, 4);
}

Register register_at(Register origin, std::uint64_t offset, int width) {
  origin.address += offset;
  origin.bytes = origin.space == Space::msr || (origin.space == Space::mmio && width > 32) ? 8 : 4;
  return origin;
}

void add_fixed_and_filters(Box& box, Register base, std::optional<Register> filters) {
  if (const auto& fixed = box.type->fixed) {
    box.fixed = {0, register_at(base, fixed->control), register_at(base, fixed->counter, fixed->width)};
  }
  if (!filters) return;
  for (const BoxFilter& filter : box.type->filters) box.filters.push_back(register_at(*filters, filter.offset));
}

Box lay_out_box(const BoxType& type, int index, Register origin, std::optional<Register> filters) {
  const std::uint64_t address = type.address.at(index % type.per_window);
  const Register base = register_at(origin, address);
  Box box{.type = &type, .index = index, .present = true, .width = type.width};
  if (type.box_control) box.control = register_at(base, *type.box_control);
  for (std::size_t i = 0; i < type.controls.size(); ++i) {
    box.general.push_back({type.first_counter + static_cast<int>(i), register_at(base, type.controls[i]),
                           register_at(base, type.counters[i], type.width)});
  }
  for (const FreeRunningCounter& counter : type.free_running) {
    box.free_running.push_back(register_at(base, counter.address.at(index), type.width));
  }
  add_fixed_and_filters(box, base, filters ? std::optional(register_at(*filters, address)) : std::nullopt);
  return box;
}

}  // namespace pmukit
