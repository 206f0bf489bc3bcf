#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/box_encoder.hpp"

namespace pmukit {

/// `counter=2`, or likwid's `PMC0`, `FIXC1`, `MBOX0C2` and `UBOXFIX`.
struct CounterChoice {
  std::string box;            ///< "MBOX0"; empty for a core.
  std::optional<int> number;  ///< Nothing means any, as in `PMC` and `MBOX0`.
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
  bool likwid = false;         ///< It has one of likwid's counters, so its name and numbers are likwid's.
  bool label_is_name = false;  ///< In nanoBench's own files the label is Intel's name for the bits.
  bool weak = false;           ///< perf's `W`.
  std::uint64_t period = 0;
  std::uint64_t frequency = 0;
  std::vector<std::string> sampling_terms;
  std::vector<std::string> stands_for;  ///< Where one text of another tool is one or more events in our spelling.
  std::string ambiguity;                ///< Why it cannot be read, unless `first_modifier` is a unit mask.

  /// Takes the modes, precision and sampling terms that an outer spelling gives.
  void take_modes(const Spelling& outer);
  /// Sets those of an event, as far as they were typed.
  void apply_modes(Event& event) const;
};

/// What the word after a name's first colon is.
enum class FirstWord : std::uint8_t { modifier, unit_mask };

/// Reads one event, which is not a group.
[[nodiscard]] Spelling parse_spelling(std::string_view text, FirstWord first = FirstWord::modifier);
/// The term that a modifier such as `THRESHOLD` or `c` sets; nothing for those that set none, such as `name`.
[[nodiscard]] std::optional<std::string> term_of_modifier(std::string_view key);
/// likwid's name for a counter, in any letter case.
[[nodiscard]] std::optional<CounterChoice> likwid_counter(std::string_view text);
/// The usual form of one of perf's names for cache events: "L1-dcache-load-misses" for "l1d-read-miss".
[[nodiscard]] std::optional<std::string> perf_cache_event(std::string_view name);

/// A piece from split_events.
struct Piece {
  std::string text;
  std::string place;  ///< FILE:LINE, if it comes from a file.
  bool weak = false;  ///< It is a member of a weak group.
};

[[nodiscard]] Piece read_piece(std::string_view text);
/// An event's text that keeps its FILE:LINE, so that an error that is found later can name it.
[[nodiscard]] std::string with_place(std::string_view text, std::string_view place);
/// The members of `{a,b}:u`, each with the group's modifiers; nothing if the text is not a group.
[[nodiscard]] std::optional<std::vector<Piece>> group_members(std::string_view text);

}  // namespace pmukit
