#include "pmukit/msr/support/text.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <charconv>

#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {
constexpr std::string_view white_space = " \t\r\n";
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c;
  return result;
}

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
  return result;
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || strncasecmp(a.data(), b.data(), a.size()) == 0);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string hex(std::uint64_t value) { return fmt::format(FMT_COMPILE("0x{:x}"), value); }

std::string printable(std::string text) {
  for (char& c : text) c = static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? ' ' : c;
  return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

bool add_once(std::vector<std::string>& texts, const std::string& text, std::size_t most) {
  if (texts.size() >= most || std::find(texts.begin(), texts.end(), text) != texts.end()) return false;
  texts.push_back(text);
  return true;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!(text = trim(text)).empty()) {
    parts.push_back(text.substr(0, text.find_first_of(white_space)));
    text.remove_prefix(parts.back().size());
  }
  return parts;
}

std::vector<std::string_view> lines(std::string_view text) { return split(without_byte_order_mark(text), '\n'); }

std::optional<std::uint64_t> to_number(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> to_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with("0x") || text.starts_with("0X")) return to_number(text.substr(2), 16);
  if (text.ends_with('h') || text.ends_with('H')) return to_number(text.substr(0, text.size() - 1), 16);
  return to_number(text, 10);
}

std::uint64_t parse_number(std::string_view text, std::string_view what, std::uint64_t min, std::uint64_t max) {
  const auto value = to_number(text);
  if (value && *value >= min && *value <= max) return *value;
  const bool all_ones = max > 15 && (max & (max + 1)) == 0;
  bad_input("{} must be a whole number from {} to {}{}, not '{}'{}", what, min, max,
            all_ones ? fmt::format(" ({:#x})", max) : "", text,
            !value && to_number(text, 16) ? ". Hexadecimal numbers start with 0x" : "");
}

double parse_real(std::string_view text, std::string_view what, double min, double max) {
  text = trim(text);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc{} && end == text.end() && value >= min && value <= max) return value;
  bad_input("{} must be a number from {} to {}, not '{}'", what, min, max, text);
}

std::uint64_t parse_size(std::string_view text, std::string_view what, std::uint64_t min, std::uint64_t max,
                         Kilo kilo) {
  const std::string size = upper(trim(text));
  const std::size_t digits = std::min(size.find_first_not_of("0123456789"), size.size());
  const std::string_view unit = trim(std::string_view(size).substr(digits));
  const auto count = to_number(std::string_view(size).substr(0, digits), 10);
  std::uint64_t scale = 1;
  for (const std::string prefix : {"", "K", "M", "G"}) {
    const bool matches = unit == prefix || unit == prefix + "B" || (scale > 1 && unit == prefix + "IB");
    if (matches && count && *count <= max / scale && *count * scale >= min) return *count * scale;
    scale *= static_cast<std::uint64_t>(unit.ends_with("IB") ? Kilo::binary : kilo);
  }
  bad_input("{} must be a size such as 32K or 64M, from {} to {} bytes, not '{}'", what, min, max, text);
}

std::size_t parse_choice(std::string_view text, std::string_view what, const std::vector<std::string>& choices) {
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (equal_ignoring_case(trim(text), choices[i])) return i;
  }
  bad_input("{} must be one of {}, not '{}'", what, join(choices, ", "), text);
}

}  // namespace pmukit
