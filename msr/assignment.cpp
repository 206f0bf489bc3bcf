#include "pmukit/msr/assignment.hpp"

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// `text` is `[HIGH:LOW]` or `[BIT]`.
Field bit_range(std::string_view text) {
  const auto ends = split(text.substr(1, text.size() - 2), ':');
  if (!text.ends_with(']') || ends.size() > 2) bad_input("bits are written [HIGH:LOW] or [BIT], not '{}'", text);
  const auto high = static_cast<int>(parse_number(ends.front(), "a bit of a register", 0, 63));
  const auto low = static_cast<int>(parse_number(ends.back(), "a bit of a register", 0, 63));
  if (high < low) bad_input("the high bit comes first: write [{}:{}], not '{}'", low, high, text);
  return {text, low, high - low + 1};
}

}  // namespace

std::uint64_t Assignment::reserved_bits() const {
  std::uint64_t rest = value;
  for (const Field& field : reg.fields) rest &= ~field.mask();
  return rest;
}

Write Assignment::on(CpuId cpu, std::string shared_by) const {
  Control control{.reg = msr(cpu, reg.address),
                  .name = reg.name,
                  .kind = reg.kind,
                  .shared_by = std::move(shared_by),
                  .mask = mask};
  control.verified = !reg.name.empty();  // An unknown register may well read back as something else.
  if (reg.address - ia32::pmc0 < 8) control.sign_extends_to = 48;
  return {control, value, describe_value(reg.address, value)};
}

Assignment parse_assignment(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    bad_input("'{}' is not REG=VALUE, REG.FIELD=VALUE or REG[HIGH:LOW]=VALUE", text);
  const std::string_view target = trim(text.substr(0, equals));
  const std::string_view value = text.substr(equals + 1);
  const std::size_t part = target.find_first_of(".[");
  const NamedRegister reg = parse_register(target.substr(0, part));
  if (part == std::string_view::npos) return {reg, parse_register_value(reg, value)};
  if (reg.kind == Kind::command) bad_input("{} cannot be read, so its other bits cannot be kept", reg.name);
  const Field field = target[part] == '[' ? bit_range(target.substr(part)) : field_named(reg, target.substr(part + 1));
  return {reg, field.set(0, parse_number(value, target, 0, field.max())), field.mask()};
}

}  // namespace pmukit
