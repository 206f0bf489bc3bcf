// nanoBench's lines: `0E.01.CMSK=1.INV NAME` of -config, and `msr_611 NAME` of -msr_config.
#include <algorithm>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The address of `msr_611` or `msr_0x611`.
std::optional<std::uint64_t> register_address(std::string_view word) {
  const std::string text = lower(word);
  if (!text.starts_with("msr_")) return std::nullopt;
  return to_number(text.substr(text.starts_with("msr_0x") ? 6 : 4), 16);
}

bool is_register_line(std::string_view text) {
  return register_address(text.substr(0, text.find_first_of(" \t="))).has_value();
}

void read_register_line(std::string_view word, Spelling& spelling) {
  const auto address = register_address(word);
  if (!address) {
    bad_input(
        "it writes registers itself, which an event does not. Name the box's event instead, as in "
        "cbox/event=0x34,umask=0x8f/, or hold a register for the run with --msr REG=VALUE");
  }
  spelling.stands_for = {register_event(*address, "", RegisterUse::difference)};
}

}  // namespace

bool is_nanobench(std::string_view text) {
  const auto parts = split(text.substr(0, text.find_first_of(" \t:")), '.');
  const bool code =
      parts.size() >= 2 && parts[0].size() <= 3 && is_hex(parts[0]) && parts[1].size() <= 4 && is_hex(parts[1]);
  return code || is_register_line(text);
}

void read_nanobench(std::string_view text, Spelling& spelling) {
  const std::size_t space = std::min(text.find_first_of(" \t"), text.size());
  spelling.label = trim(text.substr(space));
  if (is_register_line(text)) return read_register_line(text.substr(0, space), spelling);
  spelling.label_is_name = !spelling.label.empty();
  const std::size_t colon = std::min(text.find(':'), space);
  const auto parts = split(text.substr(0, colon), '.');
  spelling.terms = {{"event", fmt::format("0x{}", parts[0])}, {"umask", fmt::format("0x{}", parts[1])}};
  for (std::size_t i = 2; i < parts.size(); ++i) {
    if (!add_modifier(parts[i], spelling)) bad_input("unknown suffix '{}'", parts[i]);
  }
  if (colon < space) add_modifiers(text.substr(colon, space - colon), spelling);
}

}  // namespace pmukit
