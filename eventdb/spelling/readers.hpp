#pragma once

// What the readers of the tools' spellings share. Each fills the one Spelling.

#include <optional>
#include <string>
#include <string_view>

#include "pmukit/eventdb/spelling.hpp"

namespace pmukit {

inline constexpr auto nowhere = std::string_view::npos;
inline constexpr std::uint64_t highest_counter = 31;

// modifiers.cpp: the words that all tools put after a name or between slashes.

/// Whether a word is in a list with spaces between.
[[nodiscard]] bool is_among(std::string_view word, std::string_view list);
/// Reads `KEY=VALUE`.
void add_assignment(std::string_view text, Spelling& spelling);
/// False if the text is no modifier.
[[nodiscard]] bool add_modifier(std::string_view text, Spelling& spelling);
/// Reads modifiers with colons between them.
void add_modifiers(std::string_view text, Spelling& spelling);
/// Whether a word such as `edge` sets a field by itself.
[[nodiscard]] bool is_flag_word(std::string_view word);

// perf.cpp

[[nodiscard]] bool is_hex(std::string_view text);
/// The number of `r1a8` or `r0x1a8`.
[[nodiscard]] std::optional<std::string> raw_code(std::string_view text);
/// Reads letters such as `u`, `kpp` or `SD`; false if the text has others.
[[nodiscard]] bool read_perf_letters(std::string_view letters, Spelling& spelling);
/// Reads a term that says how to count or sample, and not what; false for any other. `value` is empty if it has none.
[[nodiscard]] bool read_perf_term(const std::string& key, const std::string& value, Spelling& spelling);
/// Reads `UNIT/TERMS/MODIFIERS`.
void read_unit_terms(std::string_view text, Spelling& spelling);

// pcm.cpp

/// Whether a word is one of those that pcm-raw takes after `UNIT/`.
[[nodiscard]] bool is_pcm_term(std::string_view term);
/// Reads pcm-raw's `UNIT/config=..` and `MSR_EVENT:..`; false for any other text.
[[nodiscard]] bool read_pcm(std::string_view text, Spelling& spelling);

// nanobench.cpp

[[nodiscard]] bool is_nanobench(std::string_view text);
void read_nanobench(std::string_view text, Spelling& spelling);

// likwid.cpp

/// Reads `NAME:COUNTER:OPTION...`; false if the text has no counter of likwid's.
[[nodiscard]] bool read_likwid(std::string_view text, Spelling& spelling);

// spelling.cpp

/// Reads a name or a raw code, with libpfm4's unit masks and any tool's modifiers after colons.
void read_named(std::string_view text, FirstWord first, Spelling& spelling);

enum class RegisterUse : std::uint8_t { difference, last_value };
/// Our spelling of an MSR that is read before and after the run. A last value is refused.
[[nodiscard]] std::string register_event(std::uint64_t address, std::string_view scope, RegisterUse use);

}  // namespace pmukit
