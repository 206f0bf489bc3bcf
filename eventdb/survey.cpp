// Questions about many names at once: the list, the names of some bits, and where the sources differ.
#include <algorithm>
#include <set>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/resolver.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

bool same_code(const Event& a, const Event& b) {
  // In a box, bit 21 is part of the event code, and the high half extends the umask.
  const std::uint64_t mask = evtsel::code.mask() | (a.unit == core_unit ? evtsel::umask2.mask() : bit(21));
  const auto matches = [&](const Encoding& one) { return ((one.config ^ a.encoding.config) & mask) == 0; };
  return a.unit == b.unit && b.terms.empty() && a.free_running == b.free_running &&
         (a.unit == core_unit || a.fixed == b.fixed) &&
         (matches(b.encoding) || std::any_of(b.alternatives.begin(), b.alternatives.end(), matches));
}

/// libpfm4's words in the form of Encoding::config.
std::vector<std::uint64_t> plain_words(const Definition& definition) {
  std::vector<std::uint64_t> words = definition.words;
  words.front() &= ~(evtsel::interrupt.mask() | evtsel::enable.mask());
  if (definition.unit.empty()) words.front() &= ~(evtsel::user.mask() | evtsel::kernel.mask());
  return words;
}

bool agrees(const Event& intel, const std::vector<std::uint64_t>& words) {
  const std::uint64_t fixed_label = intel.unit == core_unit ? (intel.fixed.value_or(0) + 1) << 8 : 0xff;
  if (intel.fixed && words.front() == fixed_label) return true;
  if (words.front() != intel.encoding.config) return false;
  return intel.unit != core_unit || words.size() < 2 || intel.encoding.extra.empty() ||
         words[1] == intel.encoding.extra.front().value;
}

}  // namespace

std::string event_meaning(std::string_view name, const Lineage& core) {
  static const Toml meanings = DataFolder(eventdb_data(), "notes").load("meanings");
  const Toml* meaning = meanings.find(name);
  for (const Toml& section : meanings.items("on")) {
    if (section.find(name) != nullptr && core.applies(section)) meaning = section.find(name);
  }
  return meaning != nullptr && meaning->is_text() ? meaning->text() : "";
}

bool is_documented_name(const Event& event) {
  if (event.source != built_in_source) return event.source == intel_source || event.source == libpfm_source;
  return event.known_as.find('.') != std::string::npos || event.known_as.starts_with("UNC_");
}

bool same_bits(const Event& a, const Event& b) {
  return same_code(a, b) && a.terms.empty() &&
         (b.encoding == a.encoding || std::count(b.alternatives.begin(), b.alternatives.end(), a.encoding) > 0);
}

std::vector<Event> Catalogue::list(const std::function<bool(const std::string&)>& wanted) const {
  std::vector<Event> events;
  std::set<std::string> seen;
  for (const auto& source : resolver_->sources()) {
    if (source->for_boxes() && !resolver_->has_boxes()) continue;
    for (const std::string& name : source->names("")) {
      if (!wanted(name) || !seen.insert(upper(name)).second) continue;
      const std::optional<Definition> definition = source->find(name);
      if (definition && definition->withheld.empty())
        events.push_back(resolver_->try_build({*definition, source.get()}));
    }
  }
  return events;
}

std::string Catalogue::description_of(std::string_view name) const {
  for (const auto& source : resolver_->sources()) {
    if (!source->may_have(name)) continue;
    if (const auto definition = source->find(name); definition && !definition->description.empty())
      return definition->description;
  }
  return "";
}

const std::vector<Event>& Resolver::named_with_code(Source& source, std::uint8_t code) {
  // Only Intel's lists can be searched by code. Any other source gives all its names, whatever the code.
  const auto [entry, is_new] = named_.try_emplace({&source, source.kind() == intel_source ? code : 0});
  std::set<std::string> seen;
  for (const std::string& name : is_new ? source.names_with_code(code) : std::vector<std::string>()) {
    const std::optional<Definition> definition = source.find(name);
    if (!definition || !definition->withheld.empty() || !seen.insert(upper(name)).second) continue;
    Event event = try_build({*definition, &source});
    // A name that an earlier source corrects does not mean these bits.
    if (is_documented_name(event) && find(name)->source == &source) entry->second.push_back(std::move(event));
  }
  return entry->second;
}

std::vector<const Event*> Catalogue::relatives(const Event& event) const {
  std::vector<const Event*> events;
  for (const auto& source : resolver_->sources()) {
    if (source->for_boxes() == (event.unit == core_unit)) continue;
    const auto exact = [&](const Event* other) { return same_bits(event, *other); };
    const bool listed = !events.empty() && events.front()->source == intel_source && source->kind() != intel_source;
    if (listed || std::any_of(events.begin(), events.end(), exact)) break;
    for (const Event& other : resolver_->named_with_code(*source, evtsel::event.get(event.encoding.config))) {
      if (same_code(event, other)) events.push_back(&other);
    }
  }
  return events;
}

std::vector<Disagreement> Catalogue::disagreements() const {
  Resolver bare = resolver_->without_intel_lists();
  std::vector<Disagreement> found;
  for (const auto& source : resolver_->sources()) {
    if (source->kind() != libpfm_source) continue;
    for (const std::string& name : source->names("")) {
      const auto own = source->find(name);
      const auto listed = resolver_->find(name);
      if (!own || own->words.empty() || !listed || listed->source->kind() != intel_source) continue;
      Disagreement difference{resolver_->try_build(*listed), plain_words(*own)};
      if (difference.intel.unit.empty() || agrees(difference.intel, difference.libpfm)) continue;
      const auto fallback = bare.find(name);
      const bool right = fallback && same_bits(bare.try_build(*fallback), difference.intel);
      difference.remedy = right                                                ? "corrected"
                          : fallback && !fallback->definition.withheld.empty() ? "withheld"
                                                                               : "none";
      found.push_back(std::move(difference));
    }
  }
  return found;
}

}  // namespace pmukit
