#include "pmukit/tools/measure/command_text.hpp"

#include <algorithm>
#include <utility>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

}  // namespace

std::vector<std::string> split_command(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && is_among(c, " \t\r\n")) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote != 0 ? c == quote : c == '\'' || c == '"') {
      quote = quote != 0 ? '\0' : c;
    } else if (c == '\\' && i + 1 < text.size() && (quote == 0 || (quote == '"' && is_among(text[i + 1], "\"\\$`")))) {
      words.back() += text[++i];
    } else if (quote == 0 && is_among(c, "|&;<>$`")) {
      bad_input("commands run without a shell, so '{}' has no meaning here. Quote it, or write sh -c '...'", c);
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) bad_input("the command has a {} that is never closed", quote);
  return words;
}

std::string quote_command(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += ' ';
    const auto is_plain = [](char c) { return is_word_character(c) || is_among(c, "-+=./:,@%"); };
    if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) {
      text += word;
      continue;
    }
    text += '\'';
    for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
    text += '\'';
  }
  return text;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_among(text[0], "0123456789") && std::all_of(text.begin(), text.end(), is_word_character);
}

std::string fill_in(std::string_view text,
                    const std::function<std::optional<std::string>(std::string_view)>& value_of_name) {
  std::string filled;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::size_t end = text[i] == '{' ? text.find_first_of("{}", i + 1) : std::string_view::npos;
    const bool is_braced = end != std::string_view::npos && text[end] == '}';
    const std::string_view name = is_braced ? text.substr(i + 1, end - i - 1) : "";
    const char before = i > 0 ? text[i - 1] : '\0';
    if (!is_identifier(name) || before == '$') {
      filled += text[i];
    } else if (before == '{' && text.substr(end).starts_with("}}")) {
      filled += name;
      i = end;
    } else {
      filled += value_of_name(name).value_or(fmt::format("{{{}}}", name));
      i = end;
    }
  }
  return filled;
}

}  // namespace pmukit
