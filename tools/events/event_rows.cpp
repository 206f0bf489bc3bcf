#include "pmukit/tools/events/event_rows.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

Table events_table() {
  return {"events",
          {{"name"},
           {"unit"},
           {"config"},
           {"select", Show::sparse},
           {"extra", Show::sparse},
           {"counters"},
           {"fixed", Show::sparse},
           {"free_running", Show::sparse},
           {"box", Show::sparse},
           {"user", Show::hidden},
           {"kernel", Show::hidden},
           {"taken_alone", Show::hidden},
           {"source"},
           {"terms", Show::hidden}}};
}

std::vector<Value> event_cells(const Event& event) {
  const bool encoded = !event.unit.empty() && event.terms.empty();
  const bool selects = encoded && event.unit == core_unit && event.counters != 0;
  const std::uint64_t modes = (event.user ? evtsel::user.mask() : 0) | (event.kernel ? evtsel::kernel.mask() : 0);

  Value::List terms;
  for (const Event& term : event.terms) {
    Value::Map cells{{"sign", term.sign < 0 ? -1 : 1}, {"config", hex(term.encoding.config)}};
    if (std::abs(term.sign) != 1) cells.emplace_back("weight", std::abs(term.sign));
    terms.emplace_back(std::move(cells));
  }
  return {event.name,
          Value::or_null(event.unit),
          encoded ? hex(event.encoding.config) : Value(),
          selects ? hex(event.encoding.config | modes | evtsel::enable.mask()) : Value(),
          extras_of(event),
          Value::list_of(set_bits(event.counters)),
          event.fixed,
          event.free_running,
          event.box,
          event.user,
          event.kernel,
          event.taken_alone,
          Value::or_null(event.source),
          terms};
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() || std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
           if (pattern.find_first_of("*?[") == std::string::npos)
             return upper(name).find(upper(trim(pattern))) != std::string::npos;
           return fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
         });
}

void add_term_text(std::string& sum, const Event& term, const std::string& text) {
  sum += term.sign < 0 ? " - " : sum.empty() ? "" : " + ";
  sum += std::abs(term.sign) == 1 ? text : fmt::format("{} * {}", std::abs(term.sign), text);
}

std::string bits_of(const Event& event) {
  if (event.terms.empty()) {
    return event.unit == core_unit ? fmt::format("{:#06x}", event.encoding.config) : hex(event.encoding.config);
  }
  std::string text;
  for (const Event& term : event.terms) add_term_text(text, term, bits_of(term));
  return text;
}

Naming::Naming(const Catalogue& catalogue, const Event& event) {
  if (event.unit.empty() || event.unit == software_unit || event.unit == energy_unit || !event.terms.empty()) return;
  for (const Event* other : catalogue.relatives(event)) {
    if (same_bits(event, *other)) {
      exact.push_back(*other);
    } else if (related == nullptr || other->encoding.config < related->encoding.config) {
      related = other;
    }
  }
}

std::vector<std::string> Naming::names() const {
  std::vector<std::string> all;
  all.reserve(exact.size());
  for (const Event& event : exact) all.push_back(event.known_as);
  return all;
}

std::string Naming::in_words() const {
  if (!exact.empty()) return join(names(), ", ");
  return related == nullptr ? "undocumented" : "a variant of " + related->known_as;
}

}  // namespace pmukit
