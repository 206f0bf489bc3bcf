#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pmukit {

/// From the target of a backward branch to the end of the last branch that goes there, in bytes from the start of the
/// function.
struct CodeLoop {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  friend bool operator==(const CodeLoop&, const CodeLoop&) = default;
};

/// The loops in the x86 code of one function, the shortest first: the first that holds an address is its innermost.
[[nodiscard]] std::vector<CodeLoop> find_loops(std::string_view code, int bits);

}  // namespace pmukit
