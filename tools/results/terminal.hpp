#pragma once

#include <string>
#include <string_view>

#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// A cell as a person reads it.
[[nodiscard]] std::string show_value(const Value& value, Show show);
/// A table in aligned columns.
[[nodiscard]] std::string terminal_table(const Table& table);

}  // namespace pmukit
