// From a name to its event: the sources in their order, and the other tools' names around them.
#include <algorithm>
#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr int max_translation_depth = 4;

/// likwid writes energy, temperature and the like with counters too.
bool is_likwids_box(const Spelling& spelling) {
  constexpr std::string_view others[] = {"", "PWR", "TMP", "VTG", "TMA", "APERF", "MPERF", "PPERF"};
  return spelling.counter && std::count(std::begin(others), std::end(others), spelling.counter->box) == 0;
}

/// Only likwid writes an underscore where Intel has a dot.
bool has_likwids_form(const Spelling& spelling) {
  return spelling.likwid ||
         (spelling.pmu.empty() && spelling.library_pmu.empty() && spelling.name.find('.') == std::string::npos &&
          spelling.name.find('_') != std::string::npos);
}

/// The text to try for a rule's event; nothing if it cannot be on the counter that was typed.
std::optional<std::string> text_to_try(const std::string& target, const Spelling& spelling, const ToolNames& names) {
  if (!is_likwids_box(spelling)) return target.starts_with('/') ? std::nullopt : std::optional(target);
  if (target.starts_with('/')) return lower(names.box(spelling.counter->box)) + target;
  if (target.find('/') != std::string::npos) return target;
  if (parse_spelling(target).name.empty()) return std::nullopt;
  return fmt::format("{}:{}", target, spelling.counter->box);
}

/// Newer versions of libpfm4 have tables such as `gnr` and `adl_glc`, whose names are Intel's.
bool names_model(const std::string& library_pmu, const std::string& model) {
  try {
    return model_name(parse_model(library_pmu.substr(0, library_pmu.find('_')))) == model;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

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

const ToolNames& Resolver::names_of(std::string_view tool) {
  const auto known = tool_names_.find(tool);
  if (known != tool_names_.end()) return known->second;
  return tool_names_.emplace(tool, ToolNames(tool, Lineage(model_, rules_.core.generation))).first->second;
}

std::optional<Resolver::Found> Resolver::find_in_box(const Spelling& spelling, const std::string& box) {
  if (auto found = find(spelling.name, false); found && found->source->kind() == user_source) return found;
  if (upper(spelling.name).starts_with("UNC_")) return find(spelling.name);
  // perf's own words for a box's events, such as cas_count_read, are the box's to know.
  if (!spelling.pmu.empty()) return std::nullopt;
  // likwid leaves out the start of Intel's name, since the box says the same.
  constexpr std::string_view stems =
      "C CHA CBO M H S Q UPI R2 R3 P U I M3UPI M2M M2P IIO ARB MDF MCHBM M2HBM B2CMI B2UPI CXLCM CXLDP";
  std::vector<std::string> names{"UNC_" + spelling.name};
  for (const std::string_view stem : words(stems)) names.push_back(fmt::format("UNC_{}_{}", stem, spelling.name));
  const auto type_of = [&](const std::string& unit) { return boxes().type_name(unit); };
  for (const bool with_libpfm : {false, true}) {
    for (const std::string& name : names) {
      auto found = find(name, with_libpfm);
      if (!found || !found->definition.withheld.empty()) continue;
      if (const Draft draft = draft_found(*found); draft.box && type_of(draft.box->unit) == type_of(box)) return found;
    }
  }
  return std::nullopt;
}

/// In libpfm4's own spelling, a name without a unit mask has libpfm4's default. Intel numbers no offcore event.
std::optional<Resolver::Found> Resolver::find_default(const Spelling& spelling) {
  if (spelling.library_pmu.empty() && !upper(spelling.name).starts_with("OFFCORE_RESPONSE_")) return std::nullopt;
  for (const auto& source : sources_) {
    if (!source->may_have(spelling.name)) continue;
    if (auto definition = source->find_default(spelling.name)) return Found{std::move(*definition), source.get()};
  }
  return std::nullopt;
}

void Resolver::check_library_pmu(const Spelling& spelling) const {
  const std::string& pmu = spelling.library_pmu;
  if (pmu == "rapl" && !upper(spelling.name).starts_with("RAPL_"))
    bad_input("energy is power/energy-pkg/, power/energy-ram/ and so on, with a row for each socket");
  const std::string& own = rules_.libpfm;
  const bool family = own.ends_with('*') && pmu.starts_with(own.substr(0, own.size() - 1));
  const bool general = pmu.empty() || pmu == "perf" || pmu == "ix86arch" || pmu == "rapl";
  if (general || pmu == own || family || names_model(pmu, rules_.model)) return;
  bad_input("'{}::' is not this CPU, which is {}{}", pmu, rules_.model,
            own.empty() ? "" : fmt::format(" ({}:: in libpfm4)", own));
}

/// The box that was typed around a name; empty if none was.
std::string Resolver::place_of(const Spelling& spelling) {
  if (!spelling.pmu.empty() && !is_core_pmu(spelling.pmu)) return spelling.pmu;
  if (!rules_.libpfm_boxes.empty() && spelling.library_pmu.starts_with(rules_.libpfm_boxes))
    return spelling.library_pmu;
  check_library_pmu(spelling);
  return is_likwids_box(spelling) ? names_of("likwid").box(spelling.counter->box) : "";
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

/// The one event of a text that a rule has made up; nothing if this CPU has no such name.
std::optional<Resolver::Draft> Resolver::try_draft(const std::string& text) {
  if (translating_ >= max_translation_depth) return std::nullopt;
  std::vector<Draft> drafts;
  ++translating_;
  try {
    drafts = text.find(' ') == std::string::npos ? draft(text) : std::vector{draft_text({.text = text})};
  } catch (const UnknownEvent&) {
    drafts.clear();
  } catch (const Error&) {
    --translating_;
    throw;
  }
  --translating_;
  if (drafts.size() != 1) return std::nullopt;
  Event& event = drafts.front().event;
  if (event.source == raw_source) event.source = built_in_source;
  event.raw = false;
  return std::move(drafts.front());
}

std::optional<Resolver::Draft> Resolver::draft_translated(std::string_view tool, const Spelling& spelling) {
  const ToolNames& names = names_of(tool);
  std::vector<Translation> translations;
  if (!spelling.library_pmu.empty()) translations = names.translate(spelling.library_pmu + "::" + spelling.name);
  if (translations.empty()) translations = names.translate(spelling.name);
  // Whatever likwid calls a box's clock, on a fixed counter it is the one event that that has.
  if (is_likwids_box(spelling) && spelling.counter->fixed && upper(spelling.name).find("CLOCK") != std::string::npos)
    translations = {{.text = "/fixed/"}};
  for (const Translation& translation : translations) {
    if (translation.kind == Translation::Kind::refused) bad_input("{}", translation.text);
    const auto text = text_to_try(translation.text, spelling, names);
    std::optional<Draft> found = text ? try_draft(*text) : std::nullopt;
    if (!found) continue;
    if (translation.kind == Translation::Kind::undocumented && found->event.known_as.empty())
      found->event.caution = fmt::format("these are {}'s bits for the name; Intel documents none for this CPU", tool);
    return found;
  }
  return std::nullopt;
}

std::optional<Resolver::Draft> Resolver::draft_perfs_word(const Spelling& spelling) {
  const auto usual = perf_cache_event(spelling.name);
  if (!usual || equal_ignoring_case(*usual, spelling.name)) return draft_translated("perf", spelling);
  std::optional<Draft> found = try_draft(*usual);
  if (found && upper(spelling.name).starts_with("L2") && translating_ == 0)
    found->event.caution = fmt::format("to perf, L2 is the last-level cache, so this is {}", *usual);
  return found;
}

std::vector<Resolver::Draft> Resolver::draft_sub_events(const Spelling& spelling) {
  std::vector<Draft> drafts;
  for (const std::string& name : sub_events(spelling.name)) {
    drafts.push_back(draft_found(*find(name)));
    drafts.back().event.name = spelling.pmu.empty() ? name + spelling.modifiers
                                                    : fmt::format("{}/{}/{}", spelling.pmu, name, spelling.modifiers);
  }
  return drafts;
}

/// It reads `spelling` anew if its first modifier turns out to be a unit mask.
std::vector<Resolver::Draft> Resolver::look_up(std::string_view text, Spelling& spelling, const std::string& box) {
  const auto as_typed = [&](Draft one) {
    one.event.name = trim(text);
    return std::vector{std::move(one)};
  };
  std::optional<Found> found = box.empty() ? find(spelling.name, false) : find_in_box(spelling, box);
  const bool settled = found && (!box.empty() || found->source->kind() == user_source ||
                                 equal_ignoring_case(found->definition.name, spelling.name));
  if (!settled && has_likwids_form(spelling)) {
    if (auto own = draft_translated("likwid", spelling)) return as_typed(std::move(*own));
  }
  if (const auto substitute = rules_.substitutes.find(lower(spelling.name)); substitute != rules_.substitutes.end()) {
    if (found && found->source->kind() == built_in_source) found->definition.text = substitute->second;
  }
  if (!spelling.first_modifier.empty() && (!found || found->source->kind() == libpfm_source)) {
    const Spelling masked = parse_spelling(text, FirstWord::unit_mask);
    if (auto other = find(masked.name)) {
      found = std::move(other);
      spelling = masked;
    }
  }
  if (!found && (spelling.library_pmu == "ix86arch" || spelling.library_pmu == "perf")) {
    if (auto general = draft_perfs_word(spelling)) return as_typed(std::move(*general));
  }
  if (!found) found = find_default(spelling);
  // libpfm4 comes after the sub-events, since some of its names are the start of Intel's.
  if (auto subs = found ? std::vector<Draft>() : draft_sub_events(spelling); !subs.empty()) return subs;
  if (!found && box.empty()) found = find(spelling.name);
  if (found && found->source->kind() == libpfm_source) check_mask_combination(*found);
  if (found) return as_typed(draft_found(*found));
  auto other = box.empty() ? draft_perfs_word(spelling) : std::nullopt;
  return other ? as_typed(std::move(*other)) : std::vector<Draft>();
}

std::vector<Resolver::Draft> Resolver::draft_named(std::string_view text, Spelling& spelling) {
  const std::string box = place_of(spelling);
  std::vector<Draft> drafts = look_up(text, spelling, box);
  if (drafts.empty() && !spelling.pmu.empty() && !box.empty()) {
    // The box may know the word itself: `power/energy-pkg/`, `uncore_imc/cas_count_read/`.
    spelling.terms.insert(spelling.terms.begin(), {lower(spelling.name), std::nullopt});
    spelling.name.clear();
    return {};
  }
  if (drafts.empty()) unknown(spelling.name);
  for (Draft& one : drafts) {
    if (is_core_pmu(spelling.pmu) && one.box) bad_input("{} is not a core event", one.event.known_as);
    if (!box.empty() && (one.core || !one.terms.empty())) bad_input("{} is not an event of {}", spelling.name, box);
    if (one.box) one.box_place = box;
  }
  return drafts;
}

}  // namespace pmukit
