#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/events/events.hpp"
#include "pmukit/tools/measure/engine/selection.hpp"

namespace pmukit {

/// The columns that every table of events starts with, and an event's cells under them.
[[nodiscard]] Table events_table();
[[nodiscard]] std::vector<Value> event_cells(const Event& event);

[[nodiscard]] bool matches_any(const std::vector<std::string>& patterns, const std::string& name);
/// Appends a term of a derived event to the text of its sum, with its sign and factor.
void add_term_text(std::string& sum, const Event& term, const std::string& text);
/// "0x151", or "0x151 + 0xe424" for a derived event.
[[nodiscard]] std::string bits_of(const Event& event);

/// What the sources call some bits.
struct Naming {
  std::vector<Event> exact;
  const Event* related = nullptr;  ///< The plainest with the same code and umask, and other modifiers or registers.

  Naming(const Catalogue& catalogue, const Event& event);
  [[nodiscard]] std::vector<std::string> names() const;
  /// The names; else those that it is a variant of; else that it is undocumented.
  [[nodiscard]] std::string in_words() const;
};

}  // namespace pmukit
