#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/box_encoder.hpp"

namespace pmukit {

/// likwid's `PMC0`, `FIXC1`, `MBOX0C2` or `UBOXFIX`.
struct CounterChoice {
  std::string box;  ///< "MBOX0"; empty for a core.
  int number = 0;
  bool fixed = false;
};

/// One event as it was typed, in any tool's spelling, before a source is asked.
struct Spelling {
  std::string pmu;             ///< What stands before `/../`, in lower case.
  std::string library_pmu;     ///< What stands before libpfm4's `::`, in lower case.
  std::string name;            ///< With libpfm4's unit masks joined by dots. Empty for a raw code.
  std::string first_modifier;  ///< It may be a unit mask after all, as in `L2_LINES_IN:E`.
  std::string modifiers;       ///< As typed, each with its colon.
  std::string label;           ///< `name=`, or the name in a nanoBench line.
  std::vector<Term> terms;
  std::optional<bool> user;
  std::optional<bool> kernel;
  int precise = 0;
  std::optional<CounterChoice> counter;

  /// Sets the modes of an event, if any was typed.
  void apply_modes(Event& event) const;
};

/// Reads one event, which is not a group. With `first_is_mask`, what follows the first colon is part of the name.
[[nodiscard]] Spelling parse_spelling(std::string_view text, bool first_is_mask = false);
/// The members of `{a,b}:u`, each with the group's modifiers; nothing if the text is not a group.
[[nodiscard]] std::optional<std::vector<std::string>> group_members(std::string_view text);

}  // namespace pmukit
