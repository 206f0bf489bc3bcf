#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "pmukit/msr/named_registers.hpp"

namespace pmukit {

/// A value for a register, or for some of its bits.
struct Assignment {
  NamedRegister reg;
  std::uint64_t value = 0;  ///< In its place within the register.
  std::uint64_t mask = ~std::uint64_t{0};

  [[nodiscard]] bool is_whole() const { return ~mask == 0; }
  /// Those that it sets outside the register's known fields.
  [[nodiscard]] std::uint64_t reserved_bits() const;
  /// The write on one CPU. `shared_by` is as for a Control.
  [[nodiscard]] Write on(CpuId cpu, std::string shared_by) const;
};

/// `REG=VALUE`, `REG.FIELD=VALUE`, `REG[HIGH:LOW]=VALUE` or `REG[BIT]=VALUE`.
[[nodiscard]] Assignment parse_assignment(std::string_view text);

}  // namespace pmukit
