#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lower(std::string_view text);
[[nodiscard]] std::string upper(std::string_view text);
[[nodiscard]] bool equal_ignoring_case(std::string_view a, std::string_view b);
[[nodiscard]] std::string join(std::span<const std::string> parts, std::string_view separator);
[[nodiscard]] std::string hex(std::uint64_t value);
/// With its control characters as spaces, so that text from a file cannot steer a terminal.
[[nodiscard]] std::string printable(std::string text);
[[nodiscard]] std::string_view without_byte_order_mark(std::string_view text);
/// Appends a text unless it is there already, or `most` others are. Returns whether it did.
bool add_once(std::vector<std::string>& texts, const std::string& text, std::size_t most = SIZE_MAX);

/// The trimmed pieces between separators, empty ones included.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);
/// The pieces between runs of white space.
[[nodiscard]] std::vector<std::string_view> words(std::string_view text);
/// The trimmed lines of a file, without its byte-order mark. Blank ones stay, so index + 1 is the line number.
[[nodiscard]] std::vector<std::string_view> lines(std::string_view text);

/// Digits in `base` and nothing else.
[[nodiscard]] std::optional<std::uint64_t> to_number(std::string_view text, int base);
/// `1014`, `0x3f6` or `3F6H`.
[[nodiscard]] std::optional<std::uint64_t> to_number(std::string_view text);
/// As to_number; anything else, or a value out of range, is bad input that names `what` and the range.
[[nodiscard]] std::uint64_t parse_number(std::string_view text, std::string_view what, std::uint64_t min = 0,
                                         std::uint64_t max = UINT64_MAX);
[[nodiscard]] double parse_real(std::string_view text, std::string_view what, double min, double max);
/// What K stands for. Memory is counted in binary units and bandwidth in decimal ones; KiB is binary in both.
enum class Kilo : std::uint16_t { binary = 1024, decimal = 1000 };
/// Bytes, with an optional unit: `4096`, `32K`, `64M`, `1GiB`.
[[nodiscard]] std::uint64_t parse_size(std::string_view text, std::string_view what, std::uint64_t min,
                                       std::uint64_t max, Kilo kilo = Kilo::binary);
/// The index of `text` among `choices`, in any letter case.
[[nodiscard]] std::size_t parse_choice(std::string_view text, std::string_view what,
                                       const std::vector<std::string>& choices);

}  // namespace pmukit
