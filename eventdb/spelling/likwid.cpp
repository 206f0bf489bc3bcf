// likwid's spelling: `LLC_LOOKUP_DATA_READ:CBOX0C0:STATE=0x9`. Its names are in data/spellings/likwid.toml.
#include <algorithm>
#include <cctype>
#include <utility>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Counters that have no C before their number, since there is one box or none.
constexpr std::string_view lone_boxes = "UBOX WBOX UPMC PWR TMP VTG TMA APERF MPERF PPERF";
/// Boxes whose names do not end in BOX.
constexpr std::string_view other_boxes = "M2M UPI M3UPI IRP IIO HBM M2HBM MDF MDEV PCIE IBAND IUTIL";

/// Takes the digits from the end of a word.
std::optional<int> take_number(std::string_view& word) {
  const std::size_t digits = word.find_last_not_of("0123456789") + 1;
  const auto value = word.size() - digits <= 4 ? to_number(word.substr(digits), 10) : std::nullopt;
  if (value) word = word.substr(0, digits);
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

bool is_box_word(std::string_view word) {
  std::ignore = take_number(word);
  const bool letters = std::all_of(word.begin(), word.end(), [](unsigned char c) { return std::isalpha(c) != 0; });
  return (letters && word.ends_with("BOX")) || is_among(word, other_boxes) || word == "UPMC";
}

/// likwid reads the values of its own options as hexadecimal, with or without 0x.
std::string with_likwids_number(std::string_view option) {
  const auto sides = split(option, '=');
  if (sides.size() != 2 || !is_hex(sides[1])) return std::string(option);
  const std::string key = upper(sides[0]);
  constexpr std::string_view own = "THRESHOLD OPCODE STATE NID TID CONFIG UMASK OCCUPANCY";
  const bool likwids = is_among(key, own) || key.starts_with("MATCH") || key.starts_with("MASK");
  return likwids ? fmt::format("{}=0x{}", sides[0], sides[1]) : std::string(option);
}

}  // namespace

std::optional<CounterChoice> likwid_counter(std::string_view text) {
  const std::string whole = upper(text);
  std::string_view stem = whole;
  const std::optional<int> number = take_number(stem);
  if (stem.ends_with("FIX") && is_box_word(stem.substr(0, stem.size() - 3)))
    return CounterChoice{std::string(stem.substr(0, stem.size() - 3)), 0, true};
  // The free-running counters of an I/O stack, such as IBOX0PORT3, IBAND0PI3 and IBOX0CLK, say nothing but their box.
  for (const std::string_view port : {"PORT", "PI", "PO", "CLK"}) {
    if (stem.ends_with(port) && is_box_word(stem.substr(0, stem.size() - port.size())))
      return CounterChoice{std::string(stem.substr(0, stem.size() - port.size()))};
  }
  if (is_box_word(whole) && !is_among(stem, lone_boxes)) return CounterChoice{whole};
  if (std::cmp_greater(number.value_or(0), highest_counter)) return std::nullopt;
  if (stem == "PMC" || stem == "FIXC") return CounterChoice{"", number, stem == "FIXC"};
  if (is_among(stem, lone_boxes)) return CounterChoice{std::string(stem), number};
  if (number && stem.ends_with('C') && is_box_word(stem.substr(0, stem.size() - 1)))
    return CounterChoice{std::string(stem.substr(0, stem.size() - 1)), number};
  return std::nullopt;
}

bool read_likwid(std::string_view text, Spelling& spelling) {
  const auto parts = split(text, ':');
  const auto counter = parts.size() > 1 ? likwid_counter(parts[1]) : std::nullopt;
  if (!counter || parts[0].empty()) return false;
  // libpfm4 has unit masks such as UPI0 and IRP.
  if (!counter->number && counter->box != "UPMC" && upper(parts[0]).starts_with("UNC_")) return false;
  read_named(parts[0], FirstWord::modifier, spelling);
  spelling.likwid = true;
  spelling.counter = counter;
  spelling.modifiers = fmt::format(":{}", parts[1]);
  for (std::size_t i = 2; i < parts.size(); ++i) add_modifiers(with_likwids_number(parts[i]), spelling);
  if (equal_ignoring_case(spelling.name, "GENERIC_EVENT")) spelling.name.clear();
  return true;
}

}  // namespace pmukit
