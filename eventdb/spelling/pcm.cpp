// pcm-raw's spelling: `cha/config=0x402136,config2=0x40433`, with or without a last slash, and registers as events.
#include <algorithm>
#include <array>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The words of an event: `config` is the first, `config1` the second.
struct PcmWords {
  std::array<std::uint64_t, 6> config{};
  bool fixed = false;
};

PcmWords read_pcm_words(const std::vector<std::string_view>& terms, Spelling& spelling) {
  PcmWords read;
  for (const std::string_view term : terms) {
    const std::string key = lower(term.substr(0, term.find('=')));
    if (key == "fixed") {
      read.fixed = true;
    } else if (key == "name") {
      add_assignment(term, spelling);
    } else if (key != "width") {
      read.config.at(key == "config" ? 0 : key.back() - '0') = parse_number(trim(term.substr(key.size() + 1)), key);
    }
  }
  return read;
}

/// The word is IA32_FIXED_CTR_CTRL, and each counter that it enables is an event.
std::vector<std::string> fixed_counter_events(std::uint64_t control) {
  constexpr std::string_view names[] = {"instructions", "cycles", "ref-cycles", "slots"};
  constexpr std::uint64_t kernel = 1, user = 2, any_thread = 4;
  constexpr int bits_each = 4;
  std::vector<std::string> events;
  for (const std::string_view name : names) {
    const std::uint64_t modes = control & (kernel | user);
    const std::string_view only = modes == kernel ? ":k" : modes == user ? ":u" : "";
    if (modes != 0) events.push_back(fmt::format("{}{}{}", name, only, (control & any_thread) != 0 ? ":amt1" : ""));
    control >>= bits_each;
  }
  if (events.empty() || control != 0)
    bad_input("its config must enable some of the fixed counters 0 to 3, as 0x333 does");
  return events;
}

using PcmNames = std::array<const char*, 6>;
constexpr PcmNames pcm_core_terms{"config", "config1", "offcore_rsp", "ldlat", "frontend", "config5"};
/// Where perf packs two filters into config1, pcm has a word for each.
constexpr PcmNames pcm_box_terms{"config", "config1", "filter1", "config3", "config4", "config5"};

std::vector<Term> terms_of_words(const PcmWords& read, const PcmNames& names) {
  std::vector<Term> terms;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == 0 || read.config.at(i) != 0) terms.push_back({names.at(i), hex(read.config.at(i))});
  }
  return terms;
}

/// `MSR_EVENT:msr=0x19c:type=STATIC:scope=THREAD`.
void read_msr_event(std::string_view text, Spelling& spelling) {
  std::optional<std::uint64_t> address;
  std::string scope;
  RegisterUse use = RegisterUse::last_value;
  const auto parts = split(text, ':');
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    const auto sides = split(*part, '=');
    const std::string key = sides.size() == 2 ? lower(sides[0]) : "";
    if (key == "msr") {
      address = parse_number(sides[1], "msr", 0, UINT32_MAX);
    } else if (key == "type") {
      use = parse_choice(sides[1], "type", {"static", "freerun"}) == 0 ? RegisterUse::last_value
                                                                       : RegisterUse::difference;
    } else if (key == "scope") {
      scope = parse_choice(sides[1], "scope", {"thread", "package"}) == 0 ? "thread" : "package";
    } else {
      bad_input("unknown modifier '{}'; MSR_EVENT takes msr=, type= and scope=", *part);
    }
  }
  if (!address || scope.empty())
    bad_input("it needs msr= and scope=, as in MSR_EVENT:msr=0x10:type=FREERUN:scope=THREAD");
  spelling.stands_for = {register_event(*address, scope, use)};
}

}  // namespace

bool is_pcm_term(std::string_view term) {
  const std::size_t sign = term.find('=');
  const std::string key = lower(term.substr(0, sign));
  if (sign == nowhere) return key == "fixed";
  return is_among(key, "config config1 config2 config3 config4 config5 name width");
}

bool read_pcm(std::string_view text, Spelling& spelling) {
  if (equal_ignoring_case(text.substr(0, text.find(':')), "MSR_EVENT")) {
    read_msr_event(text, spelling);
    return true;
  }
  const auto parts = split(text, '/');
  if (parts.size() < 2 || parts.size() > 3) return false;
  const std::string unit = lower(parts[0]);
  const auto terms = split(parts[1], ',');
  const auto selects = [](std::string_view term) { return is_among(lower(term.substr(0, 7)), "config= fixed"); };
  const bool perfs_unit = unit.starts_with("cpu") || unit.starts_with("uncore") || is_among(unit, "power msr");
  if (perfs_unit || !std::all_of(terms.begin(), terms.end(), is_pcm_term) ||
      std::none_of(terms.begin(), terms.end(), selects)) {
    return false;
  }
  if (is_among(unit, "pcicfg mmio tpmi pmt")) {
    bad_input("of pcm's registers as events, pmukit reads MSRs only: thread_msr/../ and package_msr/../");
  }
  const PcmWords read = read_pcm_words(terms, spelling);
  if (unit == "thread_msr" || unit == "package_msr") {
    if (read.config[1] > 1) bad_input("config1 must be 0 for the last value, or 1 for the difference");
    const RegisterUse use = read.config[1] == 1 ? RegisterUse::difference : RegisterUse::last_value;
    spelling.stands_for = {register_event(read.config[0], unit.substr(0, unit.find('_')), use)};
  } else if (unit.empty() || is_among(unit, "core atom")) {
    spelling.pmu = unit == "atom" ? "cpu_atom" : "core";
    if (read.fixed) {
      spelling.stands_for = fixed_counter_events(read.config[0]);
      spelling.label.clear();
    } else {
      spelling.terms = terms_of_words(read, pcm_core_terms);
    }
  } else {
    spelling.pmu = unit;
    spelling.terms = read.fixed ? std::vector<Term>{{"fixed"}} : terms_of_words(read, pcm_box_terms);
  }
  if (parts.size() == 3 && !parts[2].empty()) add_modifiers(parts[2], spelling);
  return true;
}

}  // namespace pmukit
