// `events show` and `events explain`: an event in words, down to the bits.
#include <algorithm>

#include "pmukit/eventdb/spelling.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/tools/results/terminal.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_explained_events = 200;

struct Explanation {
  Event event;
  const Core* core = nullptr;
  std::vector<std::string> names;  ///< What the sources call its bits.
  std::string identity;
  std::string meaning;
};

std::string meaning_of(const Event& event, const Naming& naming, const Lineage& core) {
  std::vector<const Event*> candidates{&event};
  for (const Event& named : naming.exact) candidates.push_back(&named);
  for (const Event* one : candidates) {
    // A name with a modifier no longer means what the name alone does.
    const bool changed = one == &event && naming.related != nullptr && naming.exact.empty();
    if (std::string meaning = event_meaning(one->known_as, core); !meaning.empty() && !changed) return meaning;
  }
  for (const Event* one : candidates) {
    if (!one->description.empty()) return one->description;
  }
  return "";
}

Explanation explain_one(const Event& event, const CpuModel& model, const Core& core) {
  const Naming naming(core.catalogue, event);
  Explanation explanation{event, &core, naming.names(), naming.in_words(),
                          meaning_of(event, naming, {model, core.pmu.generation})};
  if (explanation.meaning.empty() && !naming.exact.empty())
    explanation.meaning = core.catalogue.description_of(naming.exact.front().known_as);
  if (event.unit == software_unit) explanation.identity = "counted by the kernel";
  if (event.unit == energy_unit) explanation.identity = "an energy counter, in joules";
  if (event.free_running && naming.exact.empty()) explanation.identity = "a free-running counter";
  if (event.unit.empty()) explanation.identity = event.incomplete;
  if (!event.terms.empty()) explanation.identity.clear();
  for (const Event& term : event.terms) {
    const Naming of_term(core.catalogue, term);
    add_term_text(explanation.identity, term, of_term.exact.empty() ? bits_of(term) : of_term.exact.front().known_as);
  }
  return explanation;
}

std::string fields_of(const Event& event) {
  if (event.unit != core_unit || !event.terms.empty()) return "";
  return describe_fields(evtsel::fields, event.encoding.config);
}

std::string counters_of_event(const Event& event) {
  std::vector<std::string> parts;
  if (event.fixed) parts.push_back(fmt::format("fixed {}", *event.fixed));
  if (event.free_running) parts.push_back(fmt::format("free-running {}", *event.free_running));
  if (event.counters != 0) parts.push_back(format_list(set_bits(event.counters)));
  return join(parts, ", or ") + (event.taken_alone ? "; no other general counter may be in use" : "");
}

std::string extras_in_words(const Encoding& encoding) {
  std::vector<std::string> parts;
  for (const Extra& extra : encoding.extra) parts.push_back(fmt::format("{} = {:#x}", extra.name, extra.value));
  return join(parts, ", ");
}

void add_paragraph(const Explanation& explanation, bool in_full, std::vector<std::string>& text) {
  const Event& event = explanation.event;
  const auto line = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text.push_back(fmt::format("  {:<10}{}", label, show_value(value, Show::plain)));
  };
  text.insert(text.end(), {"", show_value(event.name, Show::plain)});
  line(event.unit.empty() ? "" : "is", explanation.identity);
  if (event.unit.empty()) return;
  line("counts", explanation.meaning);
  const std::string fields = fields_of(event);
  line("config", fmt::format("{} on {}{}", bits_of(event), event.unit, fields.empty() ? "" : " (" + fields + ")"));
  line("extra", extras_in_words(event.encoding));
  line("caution", event.incomplete + event.caution);
  line("errata", event.errata);
  if (!in_full) return;
  for (const Encoding& other : event.alternatives)
    line("or", fmt::format("{:#06x} with {}", other.config, extras_in_words(other)));
  line("counters", counters_of_event(event));
  if (event.unit == core_unit)
    line("modes", event.user && event.kernel ? "user and kernel" : event.user ? "user" : "kernel");
  line("source", event.source);
  if (event.description != explanation.meaning) line("summary", event.description);
  line("details", event.details);
}

Result explained(const ModelEvents& events, const std::vector<Explanation>& explanations, bool in_full) {
  Result result = events.start_result();
  result.heading = {"On " + events.title()};
  Table& table = result.tables.emplace_back(events_table());
  table.in_terminal = false;
  table.columns.insert(
      table.columns.end(),
      {{"exists"}, {"is"}, {"names"}, {"counts"}, {"fields"}, {"errata"}, {"description"}, {"details"}});
  for (const Explanation& one : explanations) {
    const Event& event = one.event;
    auto& row = table.rows.emplace_back(event_cells(event));
    row.insert(row.end(), {!event.source.empty(), one.identity, Value::list_of(one.names), one.meaning,
                           fields_of(event), event.errata, event.description, event.details});
    add_paragraph(one, in_full, result.heading);
  }
  return result;
}

bool is_term_of(const Event& part, const Event& sum) {
  return std::any_of(sum.terms.begin(), sum.terms.end(), [&](const Event& term) { return same_bits(part, term); });
}

/// How two events relate; empty if they have nothing in common.
std::string relation_between(const Event& a, const Event& b) {
  if (a.unit.empty() || a.unit != b.unit) return "";
  if (!a.terms.empty() && !b.terms.empty()) {
    const auto shared =
        std::count_if(a.terms.begin(), a.terms.end(), [&](const Event& term) { return is_term_of(term, b); });
    return bits_of(a) == bits_of(b) ? "same event" : shared > 0 ? "they share a term" : "";
  }
  if (is_term_of(a, b)) return "the first is a term of the second";
  if (is_term_of(b, a)) return "the second is a term of the first";
  if (!a.terms.empty() || !b.terms.empty()) return "";
  if (same_bits(a, b))
    return a.user == b.user && a.kernel == b.kernel ? "same event" : "same event, in different modes";
  const std::uint64_t difference = a.encoding.config ^ b.encoding.config;
  if (a.unit == software_unit || a.unit == energy_unit || evtsel::event.get(difference) != 0 || a.fixed != b.fixed ||
      a.free_running != b.free_running) {
    return "";
  }
  if (evtsel::umask.get(difference) != 0) return "same event code, different unit masks";
  return difference == 0 ? "same code, different extra registers" : "same code, different modifiers";
}

Table relations_table(const std::vector<Explanation>& explanations) {
  Table table{"relations", {{"first"}, {"second"}, {"relation"}}};
  table.in_csv = false;
  for (auto a = explanations.begin(); a != explanations.end(); ++a) {
    for (auto b = a + 1; b != explanations.end(); ++b) {
      const std::string relation = a->core == b->core ? relation_between(a->event, b->event) : "";
      if (!relation.empty()) table.rows.push_back({a->event.name, b->event.name, relation});
    }
  }
  table.title = "Any two that are not listed here are different events.";
  return table;
}

}  // namespace

Result show_events(const ModelEvents& events, const std::vector<std::string>& texts) {
  std::vector<Explanation> explanations;
  for (const std::string& text : split_all_events(texts)) {
    const auto [found, core] = events.inspect(text);
    for (const Event& event : found) explanations.push_back(explain_one(event, events.model(), *core));
  }
  return explained(events, explanations, true);
}

Result explain_events(const ModelEvents& events, const std::vector<std::string>& texts) {
  std::vector<Explanation> explanations;
  for (const std::string& text : split_all_events(texts)) {
    try {
      const auto [found, core] = events.inspect(text);
      for (const Event& event : found) explanations.push_back(explain_one(event, events.model(), *core));
    } catch (const UnknownEvent& unknown) {
      if (unknown.models().empty()) throw;
      explanations.push_back({.event = {.name = read_piece(text).text, .unit = ""},
                              .identity = fmt::format("does not exist on {}; these have it: {}", events.title(),
                                                      join(unknown.models(), ", "))});
    }
    if (explanations.size() > max_explained_events)
      bad_input("explain compares at most {} events; use `events show`", max_explained_events);
  }
  Result result = explained(events, explanations, false);
  result.tables.push_back(relations_table(explanations));
  if (result.tables.back().rows.empty() && explanations.size() > 1)
    result.heading.insert(result.heading.end(), {"", "These are all different events."});
  return result;
}

}  // namespace pmukit
