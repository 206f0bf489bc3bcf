// The one parser: it finds whose spelling a text is in, and reads the names and colons that all of them share.
#include "pmukit/eventdb/spelling.hpp"

#include <algorithm>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_event_characters = 1024;

/// The manual's `08H/04H`.
std::optional<std::vector<Term>> manual_code(std::string_view text) {
  const auto halves = split(text, '/');
  const auto in_hex = [](std::string_view half) {
    return half.size() > 1 && (half.ends_with('H') || half.ends_with('h')) && is_hex(half.substr(0, half.size() - 1));
  };
  if (halves.size() != 2 || !in_hex(halves[0]) || !in_hex(halves[1])) return std::nullopt;
  return std::vector<Term>{{"event", std::string(halves[0])}, {"umask", std::string(halves[1])}};
}

/// What an assignment adds to the name: Intel's `request=A`, and the modifiers that only libpfm4 can encode.
std::optional<std::string_view> name_part(std::string_view text) {
  const std::size_t sign = text.find('=');
  if (sign == nowhere) return std::nullopt;
  const std::string key = lower(text.substr(0, sign));
  if (key == "request" || key == "response") return text.substr(sign + 1);
  constexpr std::string_view own[] = {"nf", "cf", "tf", "ff", "fe_thres", "occ_i", "occ_e"};
  return std::count(std::begin(own), std::end(own), key) > 0 ? std::optional(text) : std::nullopt;
}

/// `:e` is edge in libpfm4 and exclusive in perf; `:I` is invert there and not idle here. Edge and invert act on a
/// counter mask, so another field tells whose they are, and so does a name that only one of the two would write.
void settle_lone_letter(std::string_view letter, bool in_libpfms_form, Spelling& spelling) {
  if (in_libpfms_form || spelling.terms.size() > (spelling.name.empty() ? 2 : 1)) return;
  if (!spelling.name.empty() && spelling.name.find_first_of("._") == nowhere) {
    spelling.terms.clear();
    return;
  }
  const bool edge = letter == "e";
  spelling.ambiguity = fmt::format("':{}' is {} in libpfm4, and {} in perf. Write :{}1 for the first, or leave it out",
                                   letter, edge ? "edge" : "invert", edge ? "exclusive" : "not idle", lower(letter));
}

/// A word after a colon that is no modifier.
void add_unit_mask(std::string_view word, bool name_has_mask, Spelling& spelling) {
  if (!spelling.name.empty() && !name_has_mask && !spelling.counter) {
    spelling.name += fmt::format(".{}", word);
  } else {
    add_modifiers(word, spelling);
  }
}

}  // namespace

void read_named(std::string_view text, FirstWord first, Spelling& spelling) {
  if (const std::size_t scope = text.find("::"); scope != nowhere) {
    spelling.library_pmu = lower(text.substr(0, scope));
    text.remove_prefix(std::min(text.find_first_not_of(':', scope), text.size()));
  }
  const auto parts = split(text, ':');
  if (parts[0].empty()) bad_input("the name is missing");
  if (const auto code = raw_code(parts[0])) {
    spelling.terms.push_back({"config", *code});
  } else if (const auto terms = manual_code(parts[0])) {
    spelling.terms = *terms;
  } else {
    spelling.name = parts[0];
  }
  const bool has_mask = spelling.name.find('.') != nowhere;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::string_view word = parts[i];
    if (word.empty()) bad_input("a modifier is missing after ':'");
    const bool is_mask = first == FirstWord::unit_mask && i == 1;
    if (const auto part = name_part(word); part && !spelling.name.empty()) {
      spelling.name += fmt::format(".{}", *part);
    } else if (!is_mask && add_modifier(word, spelling)) {
      if (i == 1 && !has_mask && word.find('=') == nowhere) spelling.first_modifier = word;
      spelling.modifiers += fmt::format(":{}", word);
    } else if (const auto counter = likwid_counter(word); i > 1 && counter && counter->number) {
      add_modifiers(word, spelling);
    } else {
      add_unit_mask(word, has_mask, spelling);
    }
  }
  const bool in_libpfms_form = !spelling.library_pmu.empty() || (!spelling.name.empty() && spelling.name != parts[0]);
  for (const std::string_view letter : {"e", "I"}) {
    if (first == FirstWord::modifier && std::count(parts.begin() + 1, parts.end(), letter) > 0)
      settle_lone_letter(letter, in_libpfms_form, spelling);
  }
}

std::string register_event(std::uint64_t address, std::string_view scope, RegisterUse use) {
  if (use == RegisterUse::last_value) {
    bad_input("a register's last value is no count; read it with `pmukit msr read {:#x}`, or ask for its difference",
              address);
  }
  return fmt::format("msr/addr={:#x}{}{}/", address, scope.empty() ? "" : ",scope=", scope);
}

void Spelling::take_modes(const Spelling& outer) {
  if (outer.user || outer.kernel) {
    user = outer.user;
    kernel = outer.kernel;
  }
  if (outer.precise != 0) precise = outer.precise;
  if (outer.period != 0 || outer.frequency != 0) {
    period = outer.period;
    frequency = outer.frequency;
  }
  weak = weak || outer.weak;
  sampling_terms.insert(sampling_terms.end(), outer.sampling_terms.begin(), outer.sampling_terms.end());
}

void Spelling::apply_modes(Event& event) const {
  if (precise != 0) event.precise = precise;
  if (period != 0 && frequency != 0) bad_input("it takes period= or freq=, not both");
  if (period != 0) event.period = period;
  if (frequency != 0) event.frequency = frequency;
  event.weak_group = event.weak_group || weak;
  event.sampling_terms.insert(event.sampling_terms.end(), sampling_terms.begin(), sampling_terms.end());
  if (!user && !kernel) return;
  // `:u` leaves the other mode out, while `:k=0` leaves it in.
  event.user = user.value_or(!kernel.value_or(false));
  event.kernel = kernel.value_or(!user.value_or(false));
  if (!event.user && !event.kernel) bad_input("it counts neither user nor kernel mode");
}

Spelling parse_spelling(std::string_view text, FirstWord first) {
  text = trim(text);
  if (text.size() > max_event_characters) bad_input("an event has at most {} characters", max_event_characters);
  Spelling spelling;
  if (is_nanobench(text)) {
    read_nanobench(text, spelling);
  } else if (read_pcm(text, spelling)) {
    return spelling;
  } else if (text.find('/') != nowhere && !manual_code(text.substr(0, text.find(':')))) {
    read_unit_terms(text, spelling);
  } else if (!read_likwid(text, spelling)) {
    read_named(text, first, spelling);
  }
  return spelling;
}

}  // namespace pmukit
