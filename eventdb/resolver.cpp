#include "pmukit/eventdb/resolver.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_alias_depth = 16;
constexpr std::size_t max_sum_terms = 64;

/// The parts of "a + b - c" with their signs.
std::vector<std::pair<int, std::string>> signed_parts(const std::string& text) {
  std::vector<std::pair<int, std::string>> parts{{1, ""}};
  for (const std::string_view word : words(text)) {
    if (word == "+" || word == "-") {
      parts.emplace_back(word == "+" ? 1 : -1, "");
    } else {
      parts.back().second += fmt::format("{} ", word);
    }
  }
  return parts;
}

std::string box_term(const std::string& name) { return name == "cmask" || name == "t" ? "thresh" : name; }

Event unencodable(Event event, const Error& error) {
  event.unit.clear();
  event.incomplete = error.what();
  return event;
}

void choose_counter(const CounterChoice& choice, Event& event) {
  if (event.unit == energy_unit) return;
  if (choice.fixed) {
    if (!event.fixed || (event.unit == core_unit && *event.fixed != choice.number)) {
      bad_input("fixed counter {} does not count it", choice.number);
    }
    event.counters = 0;
    return;
  }
  if ((event.counters & bit(choice.number)) == 0) {
    bad_input("counter {} cannot count it; it needs {}", choice.number,
              event.counters != 0 ? "one of " + format_list(set_bits(event.counters)) : "its own counter");
  }
  event.counters = bit(choice.number);
  event.fixed.reset();
}

}  // namespace

Resolver::Resolver(const CpuModel& model, CoreType type, const CorePmu& core, const BoxEncoder* boxes,
                   const CatalogueOptions& options)
    : model_(model),
      type_(type),
      // Where there is no PMU, names still mean what they would with one.
      rules_(load_core_rules(model, type, core.counters.general != 0 ? std::optional(core.counters) : std::nullopt)),
      boxes_(boxes),
      options_(options) {
  add_intel_sources(sources_, options.perfmon_folder, model, type);
  add_built_in_sources(sources_, rules_);
  add_libpfm_sources(sources_, rules_);
  for (const auto& source : sources_) {
    if (rules_.unconfirmed_names && source->kind() == libpfm_source)
      source->inherited_from = "libpfm4's " + rules_.libpfm;
  }
  add_user_sources(sources_, options.event_files, model, rules_);
}

bool Resolver::has_intel_list() const {
  return std::any_of(sources_.begin(), sources_.end(), [](const auto& one) { return one->kind() == intel_source; });
}

std::string Resolver::advice_on_lists() const {
  if (has_intel_list()) return "";
  return fmt::format(". None is loaded; `pmukit events fetch --model {}` gets what Intel has", model_.id());
}

bool Resolver::is_core_pmu(std::string_view pmu) const {
  return pmu == "cpu" || pmu == "core" || pmu == "cpu_core" || pmu == "cpu_atom" || pmu == "cpu_lowpower";
}

const BoxEncoder& Resolver::boxes() const {
  if (boxes_ == nullptr) bad_input("it is not a core event, and only core events can be used here");
  return *boxes_;
}

std::optional<Resolver::Found> Resolver::find(std::string_view name, bool with_libpfm) {
  for (const auto& source : sources_) {
    if (!source->may_have(name) || (!with_libpfm && source->kind() == libpfm_source)) continue;
    std::optional<Definition> definition = source->find(name);
    if (!definition) continue;
    const std::pair<const Source*, std::string> key(source.get(), definition->name);
    if (std::count(expanding_.begin(), expanding_.end(), key) == 0) return Found{std::move(*definition), source.get()};
  }
  return std::nullopt;
}

std::vector<std::string> Resolver::sub_events(const std::string& name) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  bool listed = false;
  for (const auto& source : sources_) {
    if (!source->may_have(name)) continue;
    // Intel's sub-events are all there are; other sources would add the same bits under other names.
    if (listed && source->kind() != intel_source) break;
    for (std::string& sub : source->names(name + ".")) {
      listed = listed || source->kind() == intel_source;
      if (seen.insert(upper(sub)).second && find(sub)->definition.withheld.empty()) names.push_back(std::move(sub));
    }
  }
  return names;
}

Resolver::Draft Resolver::draft_text(const Definition& definition) {
  const auto parts = signed_parts(definition.text);
  Draft sum;
  for (const auto& [sign, text] : parts) {
    std::vector<Draft> drafts = draft(text);
    if (drafts.size() != 1) bad_input("'{}' stands for {} events here, not for one", trim(text), drafts.size());
    if (parts.size() == 1) return std::move(drafts.front());
    Draft& term = drafts.front();
    for (Draft& part : term.terms.empty() ? std::span(&term, 1) : std::span(term.terms)) {
      if (!part.core) bad_input("'{}' is not a core event, so it cannot be part of a sum", trim(text));
      part.event.sign *= sign;
      sum.terms.push_back(part);
    }
    if (sum.terms.size() > max_sum_terms) bad_input("a sum has at most {} terms", max_sum_terms);
  }
  return sum;
}

Resolver::Draft Resolver::draft_found(const Found& found) {
  const Definition& definition = found.definition;
  if (!definition.withheld.empty()) bad_input("on {}, {}", rules_.core.generation, definition.withheld);
  Draft result;
  if (!definition.text.empty()) {
    if (expanding_.size() > max_alias_depth) bad_input("names refer to one another more than {} deep", max_alias_depth);
    expanding_.emplace_back(found.source, definition.name);
    try {
      result = draft_text(definition);
    } catch (const Error& error) {
      expanding_.pop_back();
      if (found.source->kind() != user_source) throw;
      bad_input("{}: {}", definition.place, error.what());
    }
    expanding_.pop_back();
  } else if (definition.unit.empty()) {
    result.core.emplace(rules_).define(definition);
  } else {
    result.box = {.unit = definition.unit, .listed = definition.listed, .words = definition.words};
  }
  Event& event = result.event;
  // Where a name stands for another name, that one has the bits, and has been judged.
  if (!found.source->inherited_from.empty() && event.known_as.empty()) {
    event.caution = fmt::format("its code is inherited from {}, and no list of Intel has confirmed it for {}{}",
                                found.source->inherited_from, rules_.model, advice_on_lists());
  }
  event.known_as = event.name = definition.name;
  event.source = found.source->kind();
  event.raw = false;
  event.taken_alone = event.taken_alone || definition.taken_alone;
  if (!definition.description.empty()) event.description = definition.description;
  if (definition.details != definition.description && definition.details != "tbd") event.details = definition.details;
  if (const auto errata = definition.listed.text("Errata"); !errata.empty() && errata != "null" && errata != "0")
    event.errata = errata;
  if (definition.counters) result.counters = definition.counters;
  return result;
}

std::optional<Resolver::Found> Resolver::find_in_box(const Spelling& spelling, const std::string& box) {
  if (auto found = find(spelling.name); found && found->source->kind() == user_source) return found;
  if (upper(spelling.name).starts_with("UNC") || upper(spelling.name).starts_with("PWR_")) return find(spelling.name);
  // perf's own words for a box's events, such as cas_count_read, are the box's to know.
  if (!spelling.pmu.empty()) return std::nullopt;
  // likwid leaves out the start of Intel's name, since the box says the same.
  constexpr std::string_view stems[] = {"",    "C_", "CHA_", "CBO_", "M_",     "H_",   "S_",   "Q_",   "UPI_", "R2_",
                                        "R3_", "P_", "U_",   "I_",   "M3UPI_", "M2M_", "M2P_", "IIO_", "ARB_"};
  std::optional<std::string> unit;
  for (const std::string_view stem : stems) {
    auto found = find(fmt::format("UNC_{}{}", stem, spelling.name));
    if (!found || !found->definition.withheld.empty()) continue;
    if (!unit) unit = boxes().encode({.unit = box, .terms = {{"event", "1"}}}).unit;
    const Draft candidate = draft_found(*found);
    if (candidate.box && boxes().encode({.unit = candidate.box->unit, .terms = {{"event", "1"}}}).unit == *unit)
      return found;
  }
  return std::nullopt;
}

std::string Resolver::place_of(const Spelling& spelling) const {
  if (!spelling.pmu.empty() && !is_core_pmu(spelling.pmu)) return spelling.pmu;
  const std::string& pmu = spelling.library_pmu;
  if (pmu == "rapl") {
    if (upper(spelling.name).starts_with("RAPL_")) return "";
    bad_input("energy is power/energy-pkg/, power/energy-ram/ and so on, with a row for each socket");
  }
  if (!rules_.libpfm_boxes.empty() && pmu.starts_with(rules_.libpfm_boxes)) return pmu;
  const bool family =
      rules_.libpfm.ends_with('*') && pmu.starts_with(rules_.libpfm.substr(0, rules_.libpfm.size() - 1));
  if (!pmu.empty() && pmu != rules_.libpfm && pmu != "perf" && pmu != "ix86arch" && !family) {
    bad_input("'{}::' is not this CPU, which is {}{}", pmu, rules_.model,
              rules_.libpfm.empty() ? "" : fmt::format(" ({}:: in libpfm4)", rules_.libpfm));
  }
  return spelling.counter ? spelling.counter->box : "";
}

/// libpfm4 joins several unit masks itself, so a mask that it has wrong would get past its correction.
void Resolver::check_mask_combination(const Found& found) {
  const auto parts = split(found.definition.name, '.');
  for (std::size_t i = 1; parts.size() > 2 && i < parts.size(); ++i) {
    const std::string name = fmt::format("{}.{}", parts[0], parts[i]);
    const auto first = find(name);
    const auto own = found.source->find(name);
    if (!first || first->source == found.source || !own || !own->withheld.empty()) continue;
    if (!first->definition.withheld.empty() ||
        build(*first).encoding.config != build({*own, found.source}).encoding.config) {
      bad_input("libpfm4 has the bits of {} wrong, so it cannot be combined with more; give the umask as a number",
                name);
    }
  }
}

std::vector<Resolver::Draft> Resolver::draft_named(std::string_view text, Spelling& spelling) {
  const std::string box = place_of(spelling);
  std::optional<Found> found = box.empty() ? find(spelling.name, false) : find_in_box(spelling, box);
  if (const auto substitute = rules_.substitutes.find(lower(spelling.name)); substitute != rules_.substitutes.end()) {
    if (found && found->source->kind() == built_in_source) found->definition.text = substitute->second;
  }
  if (!spelling.first_modifier.empty() && (!found || found->source->kind() == libpfm_source)) {
    const Spelling masked = parse_spelling(text, true);
    if (auto other = find(masked.name)) {
      found = std::move(other);
      spelling = masked;
    }
  }
  // libpfm4 comes after the sub-events, since it has a default unit mask for some names.
  const std::vector<std::string> subs = found ? std::vector<std::string>() : sub_events(spelling.name);
  if (!found && subs.empty() && box.empty()) found = find(spelling.name);
  if (found && found->source->kind() == libpfm_source) check_mask_combination(*found);
  std::vector<Draft> drafts;
  if (found) {
    drafts.push_back(draft_found(*found));
    drafts.back().event.name = trim(text);
  } else {
    for (const std::string& name : subs) {
      drafts.push_back(draft_found(*find(name)));
      drafts.back().event.name = spelling.pmu.empty() ? name + spelling.modifiers
                                                      : fmt::format("{}/{}/{}", spelling.pmu, name, spelling.modifiers);
    }
  }
  if (drafts.empty() && !spelling.pmu.empty() && !box.empty()) {
    // The box may know the word itself: `power/energy-pkg/`, `uncore_imc/cas_count_read/`.
    spelling.terms.insert(spelling.terms.begin(), {lower(spelling.name), std::nullopt});
    spelling.name.clear();
    return {};
  }
  if (drafts.empty()) unknown(spelling.name);
  for (Draft& one : drafts) {
    if (!box.empty() && !one.box) bad_input("{} is not an event of {}", one.event.known_as, box);
    if (is_core_pmu(spelling.pmu) && one.box) bad_input("{} is not a core event", one.event.known_as);
    if (!box.empty()) one.box_place = box;
  }
  return drafts;
}

std::vector<Resolver::Draft> Resolver::draft(std::string_view text) {
  if (auto software = software_event(text, options_.kernel_by_default)) return {Draft{.event = std::move(*software)}};
  Spelling spelling = parse_spelling(text);
  const bool one_type = spelling.pmu.starts_with("cpu_") && is_core_pmu(spelling.pmu);
  if (one_type && spelling.pmu != rules_.core.perf_name) {
    if (std::count(rules_.perf_names.begin(), rules_.perf_names.end(), spelling.pmu) > 0) return {};
    bad_input("{} has no {}; write {}/../", rules_.model, spelling.pmu, rules_.core.perf_name);
  }
  std::vector<Draft> drafts;
  if (!spelling.name.empty()) drafts = draft_named(text, spelling);
  const bool named = !drafts.empty();
  if (!named) {
    Draft& raw =
        drafts.emplace_back(Draft{.event = {.name = std::string(trim(text)), .source = std::string(raw_source)}});
    if (spelling.pmu.empty() || is_core_pmu(spelling.pmu)) {
      raw.core.emplace(rules_);
      raw.event.raw = true;
    } else {
      raw.box = {.unit = spelling.pmu};
    }
  }
  if (!spelling.label.empty() && drafts.size() > 1)
    bad_input("name= needs one event, and this stands for {}", drafts.size());
  for (Draft& one : drafts) {
    modify(one, spelling, named);
    if (one_type) one.event.core_pmu = spelling.pmu;
    if (!spelling.label.empty()) one.event.name = spelling.label;
  }
  return drafts;
}

void Resolver::modify(Draft& draft, const Spelling& spelling, bool named) const {
  if (spelling.user || spelling.kernel) {
    draft.modes.user = spelling.user;
    draft.modes.kernel = spelling.kernel;
  }
  if (spelling.precise != 0) draft.modes.precise = spelling.precise;
  if (spelling.counter) draft.choice = spelling.counter;
  if (draft.core) {
    draft.core->apply(spelling.terms, named);
  } else if (draft.box) {
    for (Term term : spelling.terms) {
      term.name = box_term(term.name);
      draft.box->terms.push_back(std::move(term));
    }
  } else if (!spelling.terms.empty() || spelling.counter) {
    bad_input("a {} event takes only the modifiers u and k", draft.terms.empty() ? "software" : "derived");
  }
  for (Draft& term : draft.terms) modify(term, spelling, named);
}

void Resolver::forget_field(BoxEventSpec& spec, const std::string& field) {
  std::erase_if(spec.terms, [&](const Term& term) { return term.name == field; });
  if (field == "umask" && !spec.words.empty()) spec.words.front() &= ~evtsel::umask.mask();
  if (field == "umask" || field == "thresh") spec.listed.erase(field == "umask" ? "UMask" : "CounterMask");
}

Event Resolver::finish_box(const Draft& draft) const {
  if (draft.modes.user || draft.modes.kernel || draft.modes.precise != 0) {
    bad_input("a box counts for the whole socket, so u, k and p do not apply");
  }
  BoxEventSpec spec = *draft.box;
  spec.name = draft.event.known_as.empty() ? draft.event.name : draft.event.known_as;
  Event event = boxes().encode(spec);
  if (!draft.box_place.empty() && draft.box_place != "PWR") {
    spec.unit = draft.box_place;
    const std::string unit = event.unit;
    event = boxes().encode(spec);
    if (event.unit != unit) bad_input("{} is an event of {}, not of {}", spec.name, unit, event.unit);
  }
  event.name = draft.event.name;
  event.known_as = draft.event.known_as;
  event.source = draft.event.source;
  event.details = draft.event.details;
  if (event.caution.empty()) event.caution = draft.event.caution;
  if (!draft.event.description.empty()) event.description = draft.event.description;
  return event;
}

Event Resolver::finish(const Draft& draft) const {
  Event event = draft.box ? finish_box(draft) : draft.event;
  if (event.unit == core_unit) event.kernel = options_.kernel_by_default;
  if (draft.core) draft.core->finish(event);
  draft.modes.apply_modes(event);
  for (const Draft& term : draft.terms) {
    event.terms.push_back(finish(term));
    if (event.caution.empty()) event.caution = event.terms.back().caution;
  }
  if (draft.counters) {
    const std::uint32_t both = event.counters & *draft.counters;
    event.counters = both != 0 || draft.box ? both : *draft.counters & rules_.core.counters.general;
  }
  if (draft.choice) choose_counter(*draft.choice, event);
  return event;
}

Event Resolver::build(const Found& found) { return finish(draft_found(found)); }

Event Resolver::try_build(const Found& found) {
  try {
    return build(found);
  } catch (const Error& error) {
    const Definition& definition = found.definition;
    return unencodable({.name = definition.name,
                        .source = std::string(found.source->kind()),
                        .description = definition.description,
                        .known_as = definition.name},
                       error);
  }
}

Resolver Resolver::without_intel_lists() const {
  Resolver other(model_, type_, rules_.core, boxes_, options_);
  std::erase_if(other.sources_, [](const auto& source) { return source->kind() == intel_source; });
  return other;
}

std::vector<Event> Resolver::resolve(std::string_view text, const std::optional<Term>& replacement) {
  std::vector<Event> events;
  std::vector<Draft> drafts = draft(text);
  for (Draft& one : drafts) {
    if (replacement) {
      if (one.box) forget_field(*one.box, box_term(replacement->name));
      modify(one, {.terms = {*replacement}}, false);
    }
    try {
      events.push_back(finish(one));
    } catch (const Error& error) {
      // One sub-event that needs a filter's value must not hide the others.
      if (drafts.size() == 1 || !one.box) throw;
      events.push_back(unencodable(one.event, error));
    }
  }
  return events;
}

}  // namespace pmukit
