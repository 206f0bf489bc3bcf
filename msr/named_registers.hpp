#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/plan.hpp"

namespace pmukit {

/// An MSR that pmukit knows by name.
struct NamedRegister {
  std::string name;
  std::uint32_t address = 0;
  std::span<const Field> fields;  ///< The bits that some generation defines; any other is reserved.
  bool writable = true;
  Sharing sharing = Sharing::thread;
  Kind kind = Kind::state;
};

[[nodiscard]] std::optional<NamedRegister> find_register(std::uint32_t address);
/// An address, or a name in any letter case, with or without its IA32_ or MSR_. An unknown address has no name.
[[nodiscard]] NamedRegister parse_register(std::string_view text);
/// Bad input if the register has no such field.
[[nodiscard]] Field field_named(const NamedRegister& reg, std::string_view name);
/// A number, or fields such as `event=0xcd,umask=1,usr,enable`.
[[nodiscard]] std::uint64_t parse_register_value(const NamedRegister& reg, std::string_view text);

/// Empty for an unknown register.
[[nodiscard]] std::string register_name(std::uint32_t address);
/// The non-zero fields; empty for an unknown register.
[[nodiscard]] std::string describe_value(std::uint32_t address, std::uint64_t value);

}  // namespace pmukit
