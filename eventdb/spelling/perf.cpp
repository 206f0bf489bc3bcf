// perf's spelling: `cpu/event=0x3c,period=1000/upp`, and its names for cache events.
#include <algorithm>
#include <cctype>
#include <span>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr int highest_typed_precision = 3;
constexpr int highest_precision_that_works = 4;
constexpr std::string_view no_guest_filter = "pmukit cannot tell a guest's events from its host's";

/// One part of the name of a cache event, with the other words that perf takes for it.
struct CacheWord {
  std::string_view usual;
  std::string_view all;
};

constexpr CacheWord cache_words[] = {{"L1-dcache", "l1-dcache l1-d l1d l1-data"},
                                     {"L1-icache", "l1-icache l1-i l1i l1-instruction"},
                                     {"LLC", "llc l2"},
                                     {"dTLB", "dtlb d-tlb data-tlb"},
                                     {"iTLB", "itlb i-tlb instruction-tlb"},
                                     {"branch", "branch branches bpu btb bpc"},
                                     {"node", "node"}};
constexpr CacheWord operation_words[] = {{"load", "load loads read"},
                                         {"store", "store stores write"},
                                         {"prefetch", "prefetch prefetches speculative-read speculative-load"}};
constexpr CacheWord result_words[] = {{"access", "refs reference ops access"}, {"miss", "misses miss"}};

/// Takes a word of the table, and the dash after it, from the start of `rest`.
std::optional<std::string_view> take_cache_word(std::span<const CacheWord> table, std::string_view& rest) {
  for (const CacheWord& entry : table) {
    for (const std::string_view word : words(entry.all)) {
      if (!rest.starts_with(word) || (rest.size() > word.size() && rest[word.size()] != '-')) continue;
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
      return entry.usual;
    }
  }
  return std::nullopt;
}

/// Cuts at the commas that are not between the quotes of a name.
std::vector<std::string_view> cut_terms(std::string_view text) {
  std::vector<std::string_view> terms;
  while (true) {
    const std::size_t closing = lower(trim(text).substr(0, 6)) == "name='" ? text.find('\'', text.find('\'') + 1) : 0;
    const std::size_t comma = text.find(',', closing == nowhere ? 0 : closing);
    terms.push_back(trim(text.substr(0, comma)));
    if (comma == nowhere) return terms;
    text.remove_prefix(comma + 1);
  }
}

}  // namespace

bool is_hex(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](unsigned char c) { return std::isxdigit(c) != 0; });
}

std::optional<std::string> raw_code(std::string_view text) {
  const std::string word = lower(text);
  // Boxes have an event named "read", which is also 'r' and hexadecimal digits.
  if (!word.starts_with('r') || word == "read") return std::nullopt;
  const std::string digits = word.substr(word.starts_with("r0x") ? 3 : 1);
  return is_hex(digits) ? std::optional("0x" + digits) : std::nullopt;
}

// S (read the group), D (pinned), e (exclusive), I (not idle), H (host) and b (count in BPF) change no count of ours.
bool read_perf_letters(std::string_view letters, Spelling& spelling) {
  if (letters.empty() || letters.find_first_not_of("ukpUKPhGHSDIWebR") != nowhere) return false;
  const auto count = [&](char letter) { return static_cast<int>(std::count(letters.begin(), letters.end(), letter)); };
  if (count('u') + count('U') > 0) spelling.user = true;
  if (count('k') + count('K') > 0) spelling.kernel = true;
  if (count('W') > 0) spelling.weak = true;
  const int precise = count('p') + count('P');
  if (precise > highest_typed_precision) bad_input("'{}' asks for more than the highest precision, ppp", letters);
  if (precise > 0) spelling.precise = precise == 1 && count('P') == 1 ? highest_precision_that_works : precise;
  // These are not thrown yet, since the word may be a unit mask.
  if (count('h') > 0 && !spelling.user && !spelling.kernel) {
    spelling.ambiguity = "'h' alone leaves out user and kernel mode, and x86 has no other; add u or k";
  } else if (count('G') > 0 && count('H') == 0) {
    spelling.ambiguity = fmt::format("'G' asks for guests only, and {}; count inside the guest", no_guest_filter);
  } else if (count('R') > 0) {
    spelling.ambiguity = "'R' asks for the event's retire latency, which is no count; leave it out to count the event";
  }
  return true;
}

bool read_perf_term(const std::string& key, const std::string& value, Spelling& spelling) {
  const auto number = [&](std::uint64_t min, std::uint64_t max) {
    return parse_number(value.empty() && max == 1 ? "1" : value, key, min, max);
  };
  const bool has_value = !value.empty();
  if (has_value && (key == "period" || key == "sa" || key == "sample-after")) {  // Also VTune's and ocperf's.
    spelling.period = number(1, INT64_MAX);
  } else if (has_value && key == "freq") {
    spelling.frequency = number(1, INT32_MAX);
  } else if (has_value && key == "precise") {  // libpfm4's, as are mg, mh, excl and pinned.
    spelling.precise = static_cast<int>(number(0, highest_typed_precision));
  } else if (is_among(key, "call-graph stack-size max-stack branch_type nr overwrite aux-output aux-sample-size")) {
    spelling.sampling_terms.push_back(has_value ? fmt::format("{}={}", key, value) : key);
  } else if (key == "inherit" || key == "no-inherit") {
    if ((number(0, 1) == 1) != (key == "inherit")) bad_input("a command is always counted with its children");
  } else if (key == "mg") {
    if (number(0, 1) == 1) bad_input("'mg' asks for guests, and {}; count inside the guest", no_guest_filter);
  } else if (has_value && key == "cpu") {
    bad_input("the CPUs are chosen for all events at once; write -C {}", value);
  } else {
    return is_among(key, "percore metric-id no-overwrite mh excl pinned") ||
           (has_value && (key == "time" || key == "h"));
  }
  return true;
}

void read_unit_terms(std::string_view text, Spelling& spelling) {
  const std::size_t open = text.find('/');
  const std::size_t close = text.find('/', open + 1);
  if (close == nowhere) bad_input("the closing '/' is missing");
  const std::string_view before = trim(text.substr(0, open));
  if (before.empty()) bad_input("the unit is missing before '/', as in cpu/event=0x3c/");
  spelling.pmu = lower(before);
  for (const std::string_view term : cut_terms(text.substr(open + 1, close - open - 1))) {
    const std::string word = lower(term);
    if (term.empty()) bad_input("a term is empty");
    if (const auto code = raw_code(term)) {
      spelling.terms.push_back({"config", *code});
    } else if (term.substr(0, term.find(':')).find('=') != nowhere) {
      add_assignment(term, spelling);
    } else if (read_perf_term(word, "", spelling)) {
      continue;
    } else if (spelling.name.empty() && spelling.terms.empty() && !is_among(word, "any fixed eq pc") &&
               !is_flag_word(word)) {
      read_named(term, FirstWord::modifier, spelling);
      spelling.first_modifier.clear();
    } else {
      spelling.terms.push_back({word, std::nullopt});
    }
  }
  // Letters that follow the slash directly are perf's, so `e` and `I` are not edge and invert there.
  const std::string_view after = text.substr(close + 1);
  const std::string_view letters = after.substr(0, after.find(':'));
  const bool perfs = read_perf_letters(letters, spelling);
  if (perfs) spelling.modifiers += fmt::format(":{}", letters);
  if (const std::string_view rest = after.substr(perfs ? letters.size() : 0); !rest.empty())
    add_modifiers(rest, spelling);
}

std::optional<std::string> perf_cache_event(std::string_view name) {
  const std::string text = lower(name);
  std::string_view rest = text;
  const auto cache = take_cache_word(cache_words, rest);
  auto operation = take_cache_word(operation_words, rest);
  const auto result = take_cache_word(result_words, rest);
  if (!operation) operation = take_cache_word(operation_words, rest);
  if (!cache || !rest.empty() || text.ends_with('-')) return std::nullopt;
  const std::string_view ending = result == "miss" ? "-misses" : operation == "prefetch" ? "es" : "s";
  return fmt::format("{}-{}{}", *cache, operation.value_or("load"), ending);
}

}  // namespace pmukit
