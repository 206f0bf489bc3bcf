#include "pmukit/tools/validate/checks.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/eventdb/sources/source.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"

namespace pmukit {
namespace {

using Terms = std::vector<Claim::Term>;

bool has_omitted_part(const CorePmu& pmu, Omission omission) {
  if (omission == Omission::none) return true;
  if (!pmu.latency) return false;
  if (omission == Omission::memory_group) return pmu.counters.architectural_pebs;
  if (omission == Omission::aux_event) return pmu.latency->aux_code.has_value();
  return omission == Omission::pebs_enable || pmu.latency->needs_high_enable_bit;
}

std::string without_modifiers(std::string_view spelling) { return upper(spelling.substr(0, spelling.find(':'))); }

bool is_of_one_kind(const Event& a, const Event& b) {
  return is_box_event(a) == is_box_event(b) && (a.unit == core_unit) == (b.unit == core_unit);
}

template <typename Summands, typename Name>
std::string sum_text(const Summands& summands, Name name_of) {
  std::string text;
  for (const auto& one : summands) text += (one.sign < 0 ? " - " : text.empty() ? "" : " + ") + name_of(one);
  return text;
}

std::string side_text(const EventSum& events, const Terms& terms) {
  if (events.empty()) return sum_text(terms, [](const Claim::Term& term) { return term.spellings.front(); });
  return sum_text(events, [](const Summand& one) { return one.event.name; });
}

class CheckMaker {
 public:
  CheckMaker(const EventNames& names, const ClaimSet& claims) : names_(names), claims_(claims) { find_listed_names(); }

  /// Nothing if the claim is not for this core.
  std::optional<Check> make(const Claim& claim) {
    auto terms = claims_.terms_of(claim.event), others = claims_.terms_of(claim.other);
    if (!terms || !others || !has_omitted_part(names_.core().pmu, claim.without)) return std::nullopt;
    if (claim.if_listed && !(keep_listed(*terms) && keep_listed(*others))) return std::nullopt;
    Check check{&claim};
    try {
      check.events = resolve_sum(*terms);
      check.others = resolve_sum(*others);
      expect_sensible(check);
    } catch (const Error& error) {
      if (claim.required)
        throw Error(error.fault(), claim.place.empty() ? error.what() : claim.place + ": " + error.what());
      check = {.claim = &claim, .unmet = error.what()};
    }
    check.left = side_text(check.events, *terms);
    check.right = side_text(check.others, *others);
    return check;
  }

 private:
  /// In one pass over the sources, since a name that fails to resolve costs a search of every other model.
  void find_listed_names() {
    std::set<std::string> sought;
    for (const Claim& claim : claims_.claims) {
      for (const std::string& sum : {claim.event, claim.other}) {
        for (const Claim::Term& term : claim.if_listed ? claims_.terms_of(sum).value_or(Terms()) : Terms()) {
          for (const std::string& spelling : term.spellings) sought.insert(without_modifiers(spelling));
        }
      }
    }
    if (sought.empty()) return;
    for (const Event& event : names_.listed([&](const std::string& name) { return sought.contains(upper(name)); })) {
      if (event.incomplete.empty()) listed_.insert(upper(event.name));
    }
  }

  [[nodiscard]] bool keep_listed(Terms& terms) const {
    for (Claim::Term& term : terms) {
      std::erase_if(term.spellings, [&](const std::string& one) { return !listed_.contains(without_modifiers(one)); });
      if (term.spellings.empty()) return false;
    }
    return true;
  }

  /// The first spelling that a source has. A raw code goes by the name that it stands in for.
  Event resolve_term(std::span<const std::string> spellings) {
    if (const auto known = resolved_.find(spellings.front()); known != resolved_.end()) return known->second;
    std::vector<Event> found;
    try {
      found = names_.resolve(spellings.front());
    } catch (const UnknownEvent&) {
      if (spellings.size() == 1) throw;
      Event other = resolve_term(spellings.subspan(1));
      if (other.raw) other.name = spellings.front();
      return other;
    }
    if (found.size() != 1) bad_input("'{}' stands for {} events; name one of them", spellings.front(), found.size());
    return resolved_[spellings.front()] = found[0];
  }

  EventSum resolve_sum(const Terms& terms) {
    EventSum sum;
    for (const Claim::Term& term : terms) sum.push_back({resolve_term(term.spellings), term.sign});
    return sum;
  }

  static void expect_sensible(const Check& check) {
    const Event& first = check.events[0].event;
    for (const Event* event : check.all_events()) {
      if (!is_of_one_kind(*event, first))
        bad_input("its events must be all of the core, all of boxes, or all software events");
    }
    const bool on_general_counters = first.unit == core_unit && first.counters != 0 && first.terms.empty();
    if (check.claim->form == Claim::Form::every_counter && (check.events.size() != 1 || !on_general_counters))
      bad_input("every_counter takes one event of the core's general counters");
  }

  const EventNames& names_;
  const ClaimSet& claims_;
  std::set<std::string> listed_;
  std::map<std::string, Event> resolved_;
};

}  // namespace

std::string Check::label() const {
  if (right.empty()) return left;
  const double times = count.expected.value_or(1);
  const bool bracketed = times != 1 && others.size() > 1;
  return fmt::format("{} {} {}{}", left, claim->form == Claim::Form::question ? "over" : to_string(count.bound),
                     times == 1 ? "" : fmt::format("{:.4g} x ", times), bracketed ? "(" + right + ")" : right);
}

std::vector<const Event*> Check::all_events() const {
  std::vector<const Event*> all;
  for (const EventSum* side : {&events, &others}) {
    for (const Summand& one : *side) all.push_back(&one.event);
  }
  return all;
}

std::vector<const Event*> Check::events_judged() const {
  std::vector<const Event*> all = all_events();
  if (claim->derived && claim->other == "$cycles") all.resize(events.size());
  return all;
}

Evidence Check::evidence() const {
  Evidence evidence{
      .measured = measured.value_or(Slope{}), .expected = count.expected.value_or(0), .bound = count.bound};
  evidence.allowed = claim->tolerance * (evidence.expected > 0 ? evidence.expected : 1);
  if (reference) {
    evidence.expected *= reference->value;
    evidence.allowed *= std::abs(reference->value);
  }
  // A tolerance of 0 must still forgive the rounding of the fit.
  evidence.allowed += 1e-12 * evidence.expected;
  return evidence;
}

bool is_offcore_mask(std::string_view name) { return name.starts_with("OCR.") || name.starts_with("OFFCORE_RESPONSE"); }

bool counts_the_same(const Event& a, const Event& b) {
  const auto same_term = [](const Event& x, const Event& y) { return x.sign == y.sign && counts_the_same(x, y); };
  return a.unit == b.unit && a.encoding == b.encoding && a.free_running == b.free_running &&
         std::equal(a.terms.begin(), a.terms.end(), b.terms.begin(), b.terms.end(), same_term);
}

std::vector<Event> EventNames::resolve(const std::string& text) const {
  if (const auto event = software_event(text, options_.kernel_by_default)) return in_user_mode({*event});
  if (text.find_first_of("*?") == std::string::npos) {
    std::vector<Event> events = core_.catalogue.resolve(text);
    if (events.empty()) bad_input("'{}' is for another type of core; choose one of its CPUs with -C", text);
    return in_user_mode(std::move(events));
  }
  const std::vector<std::string> pattern{text};
  std::vector<Event> events = listed([&](const std::string& name) { return matches_any(pattern, name); });
  if (events.empty()) bad_input("no event of this CPU matches '{}'; `pmukit events list` shows them all", text);
  return events;
}

std::vector<Event> EventNames::listed(const std::function<bool(const std::string&)>& wanted) const {
  std::vector<Event> events = core_.catalogue.list(wanted);
  const bool has_intels = core_.catalogue.has_intel_list();
  std::erase_if(events, [&](const Event& event) {
    return event.source != user_source && (has_intels ? event.source != intel_source : !is_documented_name(event));
  });
  return in_user_mode(std::move(events));
}

std::vector<Event> EventNames::in_user_mode(std::vector<Event> events) const {
  for (Event& event : events) {
    event.group = 0;
    if (!options_.kernel_by_default || !event.user || is_box_event(event)) continue;
    event.kernel = false;
    for (Event& term : event.terms) term.kernel = false;
  }
  return events;
}

std::vector<Check> checks_of(const EventNames& names, const ClaimSet& claims) {
  CheckMaker maker(names, claims);
  std::vector<Check> checks;
  for (const Claim& claim : claims.claims) {
    const std::optional<Check> check = maker.make(claim);
    if (!check) continue;
    for (const Claim::Count& count : claim.counts) checks.emplace_back(*check).count = count;
  }
  return checks;
}

}  // namespace pmukit
