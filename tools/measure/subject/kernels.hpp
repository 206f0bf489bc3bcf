#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "pmukit/tools/sim/program.hpp"

namespace pmukit {

/// A loop in assembly, so that no compiler changes what it does.
struct Kernel {
  /// Runs `iterations` (at least 1) from `cursor` within [begin, end), and returns where it got to.
  using Code = char* (*)(char* cursor, std::uint64_t iterations, char* begin, char* end);

  std::string_view name;
  Code code;
  sim::Loop shape;  ///< What one iteration does, and how it walks memory.
};

[[nodiscard]] const Kernel& kernel_named(std::string_view name);

}  // namespace pmukit
