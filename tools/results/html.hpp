#pragma once

#include <string>
#include <string_view>

#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Text without control characters and without bytes that are not UTF-8.
[[nodiscard]] std::string clean_text(std::string_view text);
/// Any text as HTML that shows it.
[[nodiscard]] std::string html_text(std::string_view text);
/// With the cells as the terminal has them. Empty if there are no rows.
[[nodiscard]] std::string html_table(const Table& table);
/// All that the terminal would show, and the notes, for a notebook. Long tables are cut short.
[[nodiscard]] std::string html_result(const Result& result);

}  // namespace pmukit
