#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// The words of a command, with quotes and backslashes as in a shell. Nothing is expanded, and what only a shell could
/// do (a pipe, a redirection, a variable) is bad input.
[[nodiscard]] std::vector<std::string> split_command(std::string_view text);
/// The text that a shell, or split_command, turns into these words.
[[nodiscard]] std::string quote_command(std::span<const std::string> words);

[[nodiscard]] bool is_identifier(std::string_view text);
/// Replaces each {NAME} for which `value_of_name` has a value. {{NAME}} becomes {NAME}, and ${NAME} stays.
[[nodiscard]] std::string fill_in(std::string_view text,
                                  const std::function<std::optional<std::string>(std::string_view)>& value_of_name);

}  // namespace pmukit
