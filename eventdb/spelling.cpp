#include "pmukit/eventdb/spelling.hpp"

#include <algorithm>
#include <cctype>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_event_characters = 1024;
constexpr std::size_t max_event_file_bytes = std::size_t{4} << 20;
constexpr auto nowhere = std::string_view::npos;
constexpr int highest_precision = 4;

struct Synonym {
  std::string_view word;
  std::string_view term;
};

/// Modifiers that stand alone, and that may also take `=VALUE`.
constexpr Synonym flag_words[] = {{"e", "edge"},
                                  {"edg", "edge"},
                                  {"edge", "edge"},
                                  {"edgedetect", "edge"},
                                  {"i", "inv"},
                                  {"inv", "inv"},
                                  {"invert", "inv"},
                                  {"t", "t"},
                                  {"anyt", "any"},
                                  {"anythread", "any"},
                                  {"intx", "in_tx"},
                                  {"in_tx", "in_tx"},
                                  {"in_trans", "in_tx"},
                                  {"intxcp", "in_tx_cp"},
                                  {"in_tx_cp", "in_tx_cp"},
                                  {"in_trans_aborted", "in_tx_cp"},
                                  {"takenalone", "taken_alone"},
                                  {"tid_en", "tid_en"},
                                  {"nc", "nc"},
                                  {"isoc", "isoc"}};
/// Modifiers whose value follows with no sign between, as in `c1`.
constexpr Synonym prefix_words[] = {{"amt", "any"}, {"eq", "eq"}, {"c", "cmask"}, {"i", "inv"}, {"e", "edge"}};
constexpr Synonym key_words[] = {{"c", "cmask"},
                                 {"cmsk", "cmask"},
                                 {"threshold", "cmask"},
                                 {"ocr_msr_val", "offcore_rsp"},
                                 {"msr_rsp0", "offcore_rsp"},
                                 {"msr_rsp1", "offcore_rsp"},
                                 {"msr_3f6h", "ldlat"},
                                 {"msr_pf", "frontend"},
                                 {"ctr", "counter"}};

std::optional<std::string_view> synonym(std::span<const Synonym> table, std::string_view word) {
  for (const Synonym& entry : table) {
    if (entry.word == word) return entry.term;
  }
  return std::nullopt;
}

bool is_hex(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](unsigned char c) { return std::isxdigit(c) != 0; });
}

/// The digits of perf's `r1a8` or `r0x1a8`.
std::optional<std::string> raw_code(std::string_view text) {
  const std::string word = lower(text);
  // Boxes have an event named "read", which is also 'r' and hexadecimal digits.
  if (!word.starts_with('r') || word == "read") return std::nullopt;
  const std::string digits = word.substr(word.starts_with("r0x") ? 3 : 1);
  return is_hex(digits) ? std::optional("0x" + digits) : std::nullopt;
}

std::optional<CounterChoice> likwid_counter(std::string_view text) {
  const std::string word = upper(text);
  const std::size_t digits = word.find_last_not_of("0123456789") + 1;
  const std::string stem = word.substr(0, digits);
  const auto value = to_number(std::string_view(word).substr(digits), 10);
  const bool boxed = stem.find("BOX") != nowhere || stem.starts_with("UPMC") || stem.starts_with("M2M");
  if (boxed && word.ends_with("FIX")) return CounterChoice{word.substr(0, word.size() - 3), 0, true};
  if (!value || *value > 31) return std::nullopt;
  const int number = static_cast<int>(*value);
  if (stem == "PMC" || stem == "FIXC") return CounterChoice{"", number, stem == "FIXC"};
  if (stem == "PWR") return CounterChoice{stem, number};
  if (!boxed) return std::nullopt;
  return CounterChoice{stem.ends_with('C') && stem != "UPMC" ? stem.substr(0, stem.size() - 1) : stem, number};
}

/// perf's letters, such as `u` or `kpp`.
bool read_mode_letters(std::string_view letters, Spelling& spelling) {
  if (letters.empty() || letters.find_first_not_of("ukpUKP") != nowhere) return false;
  const auto count = [&](char letter) { return static_cast<int>(std::count(letters.begin(), letters.end(), letter)); };
  if (count('u') + count('U') > 0) spelling.user = true;
  if (count('k') + count('K') > 0) spelling.kernel = true;
  const int precise = count('p') + count('P');
  if (precise > 3) bad_input("'{}' asks for more than the highest precision, ppp", letters);
  if (precise > 0) spelling.precise = precise == 1 && count('P') == 1 ? highest_precision : precise;
  return true;
}

void add_assignment(std::string_view text, Spelling& spelling) {
  const std::size_t sign = text.find('=');
  const std::string key = lower(trim(text.substr(0, sign)));
  const std::string value(trim(text.substr(sign + 1)));
  if (key.empty() || value.empty()) bad_input("'{}' must be NAME=VALUE", text);
  if (key == "name") {
    const bool quoted = value.size() > 2 && value.starts_with('\'') && value.ends_with('\'');
    spelling.label = quoted ? value.substr(1, value.size() - 2) : value;
  } else if (key == "u" || key == "usr" || key == "k" || key == "os") {
    (key.starts_with('u') ? spelling.user : spelling.kernel) = parse_number(value, key, 0, 1) == 1;
  } else if (key == "counter" || key == "ctr") {
    spelling.counter = CounterChoice{"", static_cast<int>(parse_number(value, "counter", 0, 31))};
  } else {
    spelling.terms.push_back(
        {std::string(synonym(key_words, key).value_or(synonym(flag_words, key).value_or(key))), value});
  }
}

/// False if the text is no modifier.
bool add_modifier(std::string_view text, Spelling& spelling) {
  const std::string word = lower(text);
  if (word.find('=') != nowhere) {
    add_assignment(text, spelling);
  } else if (word == "user" || word == "usr") {
    spelling.user = true;
  } else if (word == "sup" || word == "os") {
    spelling.kernel = true;
  } else if (word == "kernel") {  // likwid's, which adds to user mode.
    spelling.user = spelling.kernel = true;
  } else if (const auto term = synonym(flag_words, word)) {
    spelling.terms.push_back({std::string(*term), std::nullopt});
  } else if (word.starts_with("u0x")) {
    spelling.terms.push_back({"umask", word.substr(1)});
  } else if (const auto counter = likwid_counter(word)) {
    if (spelling.counter) bad_input("it names two counters");
    spelling.counter = counter;
  } else {
    const std::size_t digit = word.find_first_of("0123456789");
    const auto prefixed = digit == nowhere ? std::nullopt : synonym(prefix_words, word.substr(0, digit));
    if (!prefixed || !to_number(word.substr(digit))) return read_mode_letters(text, spelling);
    spelling.terms.push_back({std::string(*prefixed), word.substr(digit)});
  }
  return true;
}

void add_modifiers(std::string_view text, Spelling& spelling) {
  if (text.starts_with(':')) text.remove_prefix(1);
  for (const std::string_view part : split(text, ':')) {
    if (!add_modifier(part, spelling)) bad_input("unknown modifier '{}'", part);
    spelling.modifiers += fmt::format(":{}", part);
  }
}

/// The manual's `08H/04H`.
bool read_manual_code(std::string_view text, Spelling& spelling) {
  const auto halves = split(text, '/');
  const auto in_hex = [](std::string_view half) {
    return half.size() > 1 && (half.ends_with('H') || half.ends_with('h')) && is_hex(half.substr(0, half.size() - 1));
  };
  if (halves.size() != 2 || !in_hex(halves[0]) || !in_hex(halves[1])) return false;
  spelling.terms = {{"event", std::string(halves[0])}, {"umask", std::string(halves[1])}};
  return true;
}

bool is_nanobench(std::string_view text) {
  const auto parts = split(text.substr(0, text.find_first_of(" \t:")), '.');
  return parts.size() >= 2 && parts[0].size() <= 3 && is_hex(parts[0]) && parts[1].size() <= 4 && is_hex(parts[1]);
}

void read_nanobench(std::string_view text, Spelling& spelling) {
  const std::size_t space = std::min(text.find_first_of(" \t"), text.size());
  spelling.label = trim(text.substr(space));
  const std::size_t colon = std::min(text.find(':'), space);
  const auto parts = split(text.substr(0, colon), '.');
  spelling.terms = {{"event", fmt::format("0x{}", parts[0])}, {"umask", fmt::format("0x{}", parts[1])}};
  for (std::size_t i = 2; i < parts.size(); ++i) {
    if (!add_modifier(parts[i], spelling)) bad_input("unknown suffix '{}'", parts[i]);
  }
  if (colon < space) add_modifiers(text.substr(colon, space - colon), spelling);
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

void read_named(std::string_view text, bool first_is_mask, Spelling& spelling) {
  if (const std::size_t scope = text.find("::"); scope != nowhere) {
    spelling.library_pmu = lower(text.substr(0, scope));
    text.remove_prefix(std::min(text.find_first_not_of(':', scope), text.size()));
  }
  const auto parts = split(text, ':');
  if (parts[0].empty()) bad_input("the name is missing");
  if (const auto code = raw_code(parts[0])) {
    spelling.terms.push_back({"config", *code});
  } else if (!read_manual_code(parts[0], spelling)) {
    spelling.name = parts[0];
  }
  const bool has_mask = spelling.name.find('.') != nowhere;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].empty()) bad_input("a modifier is missing after ':'");
    if (const auto part = name_part(parts[i]); part && !spelling.name.empty()) {
      spelling.name += fmt::format(".{}", *part);
    } else if (!(first_is_mask && i == 1) && add_modifier(parts[i], spelling)) {
      if (i == 1 && !has_mask && parts[i].find('=') == nowhere) spelling.first_modifier = parts[i];
      spelling.modifiers += fmt::format(":{}", parts[i]);
    } else if (spelling.name.empty() || has_mask || spelling.counter) {
      // Where a unit mask can follow, ANY is one.
      if (!equal_ignoring_case(parts[i], "any")) bad_input("unknown modifier '{}'", parts[i]);
      spelling.terms.push_back({"any", std::nullopt});
    } else {
      spelling.name += fmt::format(".{}", parts[i]);
    }
  }
  if (!equal_ignoring_case(spelling.name, "GENERIC_EVENT")) return;
  // likwid's raw event.
  spelling.name.clear();
  if (spelling.counter) spelling.pmu = lower(spelling.counter->box);
}

void read_pmu_terms(std::string_view text, Spelling& spelling) {
  const std::size_t open = text.find('/');
  const std::size_t close = text.find('/', open + 1);
  if (close == nowhere) bad_input("the closing '/' is missing");
  spelling.pmu = lower(trim(text.substr(0, open)));
  if (spelling.pmu.empty()) bad_input("the unit is missing before '/', as in cpu/event=0x3c/");
  bool first = true;
  for (const std::string_view term : split(text.substr(open + 1, close - open - 1), ',')) {
    const std::string word = lower(term);
    if (term.empty()) bad_input("a term is empty");
    if (const auto code = raw_code(term)) {
      spelling.terms.push_back({"config", *code});
    } else if (term.substr(0, term.find(':')).find('=') != nowhere) {
      add_assignment(term, spelling);
    } else if (first && word != "any" && word != "fixed" && !synonym(flag_words, word)) {
      read_named(term, false, spelling);
      spelling.first_modifier.clear();
    } else {
      spelling.terms.push_back({word, std::nullopt});
    }
    first = false;
  }
  if (close + 1 < text.size()) add_modifiers(text.substr(close + 1), spelling);
}

/// Cuts at the commas outside `/../` and `{..}`.
std::vector<std::string_view> cut_at_commas(std::string_view list) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  std::size_t word = 0;
  int depth = 0;
  bool in_terms = false;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    const char c = i < list.size() ? list[i] : ',';
    if (c == '/' && !trim(list.substr(start, i - start)).starts_with('@')) {
      const std::string_view before = trim(list.substr(word, i - word));
      // The slash of `08H/04H` has no partner.
      const bool manual = !in_terms && before.size() <= 5 && lower(before).ends_with('h') && to_number(before);
      in_terms = !in_terms && !manual;
    }
    if (in_terms && i < list.size()) continue;
    depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
    if (depth < 0 || depth > 1 || (depth > 0 && i == list.size())) bad_input("the braces of '{}' do not pair up", list);
    if (c == ',' || c == '{') word = i + 1;
    if (c != ',' || depth > 0) continue;
    pieces.push_back(trim(list.substr(start, i - start)));
    if (pieces.back().empty()) bad_input("an event is missing in '{}'", list);
    start = i + 1;
  }
  return pieces;
}

void add_file_events(const std::string& path, std::vector<std::string>& events) {
  const std::string text = read_file(path, max_event_file_bytes);
  if (text.find('\0') != nowhere) bad_input("{} is not UTF-8 text; save it as UTF-8, not UTF-16", path);
  if (trim(text).find('\r') != nowhere && trim(text).find('\n') == nowhere)
    bad_input("{} ends its lines with CR alone; save it with LF or CRLF", path);
  const std::size_t before = events.size();
  std::size_t number = 0;
  for (std::string_view line : lines(text)) {
    ++number;
    line = trim(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    try {
      for (const std::string_view piece : is_nanobench(line) ? std::vector{line} : cut_at_commas(line)) {
        if (piece.starts_with('@')) bad_input("a file of events cannot name another");
        if (!group_members(piece)) std::ignore = parse_spelling(piece);
        events.emplace_back(piece);
      }
    } catch (const Error& error) {
      bad_input("{}:{}: {}", path, number, error.what());
    }
  }
  if (events.size() == before) bad_input("{} has no events", path);
}

}  // namespace

void Spelling::apply_modes(Event& event) const {
  if (precise != 0) event.precise = precise;
  if (!user && !kernel) return;
  // `:u` leaves the other mode out, while `:k=0` leaves it in.
  event.user = user.value_or(!kernel.value_or(false));
  event.kernel = kernel.value_or(!user.value_or(false));
  if (!event.user && !event.kernel) bad_input("it counts neither user nor kernel mode");
}

Spelling parse_spelling(std::string_view text, bool first_is_mask) {
  text = trim(text);
  if (text.size() > max_event_characters) bad_input("an event has at most {} characters", max_event_characters);
  Spelling spelling;
  Spelling manual;
  if (is_nanobench(text)) {
    read_nanobench(text, spelling);
  } else if (text.find('/') != nowhere && !read_manual_code(text.substr(0, text.find(':')), manual)) {
    read_pmu_terms(text, spelling);
  } else {
    read_named(text, first_is_mask, spelling);
  }
  return spelling;
}

std::optional<std::vector<std::string>> group_members(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('{')) return std::nullopt;
  const std::size_t close = text.rfind('}');
  if (close == nowhere) bad_input("the braces of '{}' do not pair up", text);
  const std::string_view modifiers = text.substr(close + 1);
  if (!modifiers.empty() && !modifiers.starts_with(':')) bad_input("'{}' must have a ':' before its modifiers", text);
  std::vector<std::string> members;
  for (const std::string_view member : cut_at_commas(text.substr(1, close - 1))) {
    if (member.starts_with('{')) bad_input("'{}' has a group inside a group", text);
    members.push_back(
        fmt::format("{}{}", member, modifiers.substr(member.ends_with('/') && !modifiers.empty() ? 1 : 0)));
  }
  return members;
}

std::vector<std::string> split_events(std::string_view list) {
  std::vector<std::string> events;
  for (const std::string_view piece : cut_at_commas(list)) {
    if (piece.starts_with('@')) {
      add_file_events(std::string(piece.substr(1)), events);
    } else {
      events.emplace_back(piece);
    }
  }
  return events;
}

}  // namespace pmukit
