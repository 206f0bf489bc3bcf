#include "pmukit/eventdb/resolver.hpp"

#include <unistd.h>

#include <algorithm>

#include "pmukit/eventdb/free_running.hpp"
#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_alias_depth = 16;
constexpr std::size_t max_sum_terms = 64;
constexpr int max_factor = 4096;

int weighted(int factor, int by) {
  if (std::abs(factor * by) > max_factor) bad_input("a term's factor is at most {}", max_factor);
  return factor * by;
}

/// The parts of "a + 2 * b - c" with their factors.
std::vector<std::pair<int, std::string>> signed_parts(const std::string& text) {
  std::vector<std::pair<int, std::string>> parts{{1, ""}};
  for (const std::string_view word : words(text)) {
    if (word == "+" || word == "-") {
      parts.emplace_back(word == "+" ? 1 : -1, "");
    } else if (auto& [factor, part] = parts.back(); word == "*") {
      factor = weighted(factor, static_cast<int>(parse_number(trim(part), "a term's factor", 1, max_factor)));
      part.clear();
    } else {
      part += fmt::format("{} ", word);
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
  if (!choice.box.empty() && event.unit == core_unit)
    bad_input("it is a core event, so {} cannot count it", choice.box);
  const bool has_choice = event.counters != 0 || event.fixed;
  if (!choice.number || !has_choice) return;
  const int number = *choice.number;
  if (choice.fixed) {
    if (!event.fixed || (event.unit == core_unit && *event.fixed != number))
      bad_input("fixed counter {} does not count it", number);
    event.counters = 0;
    return;
  }
  if ((event.counters & bit(number)) == 0) {
    bad_input("counter {} cannot count it; it needs {}", number,
              event.counters != 0 ? "one of " + format_list(set_bits(event.counters)) : "its own counter");
  }
  event.counters = bit(number);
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
  const std::string folder = perfmon_folder(options_.perfmon_folder);
  const std::string path = fmt::format("{}/{}", folder, mapfile_name);
  const std::optional<std::string> mapfile = try_read_file(path);
  for (const EventList& list : mapfile ? event_lists(*mapfile, path, model_) : std::vector<EventList>()) {
    const bool other_type = list.type.type != 0 && type_.type != 0 && list.type.type != type_.type;
    if (other_type || !list.path.ends_with("_core.json") || access((folder + "/" + list.path).c_str(), F_OK) == 0)
      continue;
    return fmt::format(". Its list {} is missing; get it with `pmukit events fetch --model {}`", list.path,
                       model_.id());
  }
  if (has_intel_list()) return "";
  return fmt::format(". None is loaded; `pmukit events fetch --model {}` gets what Intel has", model_.id());
}

bool Resolver::is_core_pmu(std::string_view pmu) {
  return pmu == "cpu" || pmu == "core" || pmu == "cpu_core" || pmu == "cpu_atom" || pmu == "cpu_lowpower";
}

const BoxEncoder& Resolver::boxes() const {
  if (boxes_ == nullptr) bad_input("it is not a core event, and only core events can be used here");
  return *boxes_;
}

Resolver::Draft Resolver::draft_text(const Definition& definition) {
  const auto parts = signed_parts(definition.text);
  Draft sum;
  for (const auto& [sign, text] : parts) {
    std::vector<Draft> drafts = draft(text);
    if (drafts.size() != 1) bad_input("'{}' stands for {} events here, not for one", trim(text), drafts.size());
    if (parts.size() == 1 && sign == 1) return std::move(drafts.front());
    Draft& term = drafts.front();
    for (Draft& part : term.terms.empty() ? std::span(&term, 1) : std::span(term.terms)) {
      if (!part.core) bad_input("'{}' is not a core event, so it cannot be part of a sum", trim(text));
      part.event.sign = weighted(part.event.sign, sign);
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

Resolver::Draft Resolver::draft_raw(std::string_view text, const Spelling& spelling) {
  Draft raw{.event = {.name = std::string(trim(text)), .source = std::string(raw_source)}};
  if (const std::string box = place_of(spelling); !box.empty()) {
    raw.box = {.unit = box};
  } else {
    raw.core.emplace(rules_);
    raw.event.raw = true;
  }
  modify(raw, spelling, /*named=*/false);
  // nanoBench's own files leave out the front-end register, which the name beside the code has.
  if (const auto found = spelling.label_is_name ? find(spelling.label) : std::nullopt;
      found && found->source->kind() != user_source && found->definition.withheld.empty()) {
    const Draft named = draft_found(*found);
    if (raw.core && named.core && raw.core->complete_from(*named.core)) raw.counters = named.counters;
  }
  return raw;
}

std::vector<Resolver::Draft> Resolver::draft(std::string_view text) {
  if (auto msr = free_running_event(text)) return {Draft{.event = std::move(*msr)}};
  if (auto software = software_event(text, options_.kernel_by_default)) return {Draft{.event = std::move(*software)}};
  Spelling spelling = parse_spelling(text);
  if (spelling.pmu == "core" && model_.hybrid) spelling.pmu = "cpu_core";  // pcm calls the other type atom.
  if (spelling.library_pmu.ends_with("_glc")) spelling.pmu = "cpu_core";
  if (spelling.library_pmu.ends_with("_grt")) spelling.pmu = "cpu_atom";
  const bool one_type = spelling.pmu.starts_with("cpu_") && is_core_pmu(spelling.pmu);
  if (one_type && spelling.pmu != rules_.core.perf_name) {
    if (std::count(rules_.perf_names.begin(), rules_.perf_names.end(), spelling.pmu) > 0) return {};
    bad_input("{} has no {}; write {}/../", rules_.model, spelling.pmu, rules_.core.perf_name);
  }
  std::vector<Draft> drafts;
  for (const std::string& ours : spelling.stands_for) {
    drafts.push_back(draft(ours).at(0));
    if (spelling.stands_for.size() == 1) drafts.back().event.name = trim(text);
  }
  if (!spelling.name.empty()) drafts = draft_named(text, spelling);
  if (!spelling.ambiguity.empty()) bad_input("{}", spelling.ambiguity);
  for (Draft& one : drafts) modify(one, spelling, /*named=*/true);
  if (drafts.empty()) drafts.push_back(draft_raw(text, spelling));
  if (!spelling.label.empty() && drafts.size() > 1)
    bad_input("name= needs one event, and this stands for {}", drafts.size());
  for (Draft& one : drafts) {
    if (one_type) one.event.core_pmu = spelling.pmu;
    if (!spelling.label.empty()) one.event.name = spelling.label;
  }
  return drafts;
}

void Resolver::modify(Draft& draft, const Spelling& spelling, bool named) const {
  draft.modes.take_modes(spelling);
  if (spelling.counter) draft.choice = spelling.counter;
  if (draft.core) {
    draft.core->apply(spelling.terms, named);
  } else if (draft.box) {
    for (Term term : spelling.terms) {
      term.name = box_term(term.name);
      draft.box->terms.push_back(std::move(term));
    }
  } else if (!spelling.terms.empty() ||
             (spelling.counter && spelling.counter->number && spelling.counter->box.empty())) {
    bad_input("a {} event takes only the modifiers u and k", draft.terms.empty() ? draft.event.unit : "derived");
  }
  for (Draft& term : draft.terms) modify(term, spelling, named);
}

Event Resolver::finish_box(const Draft& draft) const {
  if (draft.modes.user || draft.modes.kernel || draft.modes.precise != 0) {
    bad_input("a box counts for the whole socket, so u, k and p do not apply");
  }
  BoxEventSpec spec = *draft.box;
  spec.name = draft.event.known_as.empty() ? draft.event.name : draft.event.known_as;
  Event event = boxes().encode(spec);
  if (!draft.box_place.empty()) {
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

/// The same bits get the same counters however they are spelt, so bits that are not Intel's own ask Intel's list.
void Resolver::finish_core(CoreDraft core, Event& event) {
  if (core.can_learn()) {
    const auto [entry, is_new] = documented_.try_emplace(core.event_code());
    for (const auto& source : sources_) {
      if (!is_new || source->kind() != intel_source || source->for_boxes()) continue;
      for (const std::string& name : source->names_with_code(core.event_code()))
        entry->second.emplace_back(rules_).define(source->find(name).value());
    }
    core.learn_from(entry->second);
  }
  core.finish(event);
}

Event Resolver::finish(const Draft& draft) {
  Event event = draft.box ? finish_box(draft) : draft.event;
  if (event.unit == core_unit) event.kernel = options_.kernel_by_default;
  if (draft.core) finish_core(*draft.core, event);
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

Event Resolver::with_field(Event event, const FieldValue& change) {
  if (event.unit.empty()) bad_input("{}", event.incomplete);
  if (!event.terms.empty() || event.unit == software_unit) bad_input("it has no field '{}'", change.field);
  if (event.unit != core_unit) return boxes().with_field(std::move(event), {box_term(change.field), change.value});
  CoreDraft core(rules_, event);
  core.set(change);
  Event fresh;
  finish_core(core, fresh);
  // A counter that was chosen for it stays, if it can.
  const std::uint32_t kept = event.counters & fresh.counters;
  event.counters = kept != 0 ? kept : fresh.counters;
  event.fixed = fresh.fixed;
  event.encoding = std::move(fresh.encoding);
  event.alternatives = std::move(fresh.alternatives);
  event.taken_alone = fresh.taken_alone;
  event.incomplete = std::move(fresh.incomplete);
  if (event.errata.find(fresh.errata) == std::string::npos) event.errata = std::move(fresh.errata);
  return event;
}

std::vector<Event> Resolver::resolve(std::string_view text) {
  std::vector<Event> events;
  const std::vector<Draft> drafts = draft(text);
  for (const Draft& one : drafts) {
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
