// The words that the tools put after a name or between slashes, and the terms that they mean.
#include <algorithm>
#include <span>

#include "pmukit/eventdb/spelling/readers.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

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
                                  {"tx", "in_tx"},
                                  {"intx", "in_tx"},
                                  {"in_tx", "in_tx"},
                                  {"in_trans", "in_tx"},
                                  {"in_transaction", "in_tx"},
                                  {"cp", "in_tx_cp"},
                                  {"intxcp", "in_tx_cp"},
                                  {"in_tx_cp", "in_tx_cp"},
                                  {"in_trans_aborted", "in_tx_cp"},
                                  {"in_transaction_aborted", "in_tx_cp"},
                                  {"occupancy_edgedetect", "occ_edge"},
                                  {"occupancy_invert", "occ_invert"},
                                  {"takenalone", "taken_alone"},
                                  {"tid_en", "tid_en"},
                                  {"nc", "nc"},
                                  {"isoc", "isoc"}};
/// Modifiers whose value follows with no sign between, as in `c1`.
constexpr Synonym prefix_words[] = {{"amt", "any"}, {"eq", "eq"},  {"c", "cmask"},
                                    {"i", "inv"},   {"e", "edge"}, {"u", "umask"}};
constexpr Synonym key_words[] = {{"c", "cmask"},
                                 {"cmsk", "cmask"},
                                 {"threshold", "cmask"},
                                 {"ocr_msr_val", "offcore_rsp"},
                                 {"msr_rsp0", "offcore_rsp"},
                                 {"msr_rsp1", "offcore_rsp"},
                                 {"msr_pf", "frontend"},
                                 {"occupancy", "occ_sel"}};

std::optional<std::string_view> synonym(std::span<const Synonym> table, std::string_view word) {
  for (const Synonym& entry : table) {
    if (entry.word == word) return entry.term;
  }
  return std::nullopt;
}

/// nanoBench takes Intel's lists at their word, which call a fixed counter by its bit in IA32_PERF_GLOBAL_CTRL.
CounterChoice numbered_counter(const std::string& value) {
  const auto number = static_cast<int>(parse_number(value, "counter", 0, first_fixed_bit + highest_counter));
  const bool fixed = number >= first_fixed_bit;
  return {.number = fixed ? number - first_fixed_bit : number, .fixed = fixed};
}

bool add_prefixed(const std::string& word, Spelling& spelling) {
  const std::size_t digit = word.find_first_of("0123456789");
  const auto term = digit == nowhere ? std::nullopt : synonym(prefix_words, word.substr(0, digit));
  if (!term || !to_number(word.substr(digit))) return false;
  spelling.terms.push_back({std::string(*term), word.substr(digit)});
  return true;
}

}  // namespace

bool is_among(std::string_view word, std::string_view list) {
  const auto all = words(list);
  return std::count(all.begin(), all.end(), word) > 0;
}

bool is_flag_word(std::string_view word) { return synonym(flag_words, word).has_value(); }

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
    spelling.counter = numbered_counter(value);
  } else if (!read_perf_term(key, value, spelling)) {
    const std::string_view term = synonym(key_words, key).value_or(synonym(flag_words, key).value_or(key));
    spelling.terms.push_back({std::string(term), value});
  }
}

std::optional<std::string> term_of_modifier(std::string_view key) {
  Spelling spelling;
  add_assignment(fmt::format("{}=1", key), spelling);
  return spelling.terms.empty() ? std::nullopt : std::optional(spelling.terms.front().name);
}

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
  } else {
    return add_prefixed(word, spelling) || read_perf_term(word, "", spelling) || read_perf_letters(text, spelling);
  }
  return true;
}

void add_modifiers(std::string_view text, Spelling& spelling) {
  if (text.starts_with(':')) text.remove_prefix(1);
  for (const std::string_view part : split(text, ':')) {
    if (const auto counter = likwid_counter(part); counter && counter->number) {
      if (spelling.counter) bad_input("it names two counters");
      spelling.counter = counter;
    } else if (equal_ignoring_case(part, "any")) {
      spelling.terms.push_back({"any", std::nullopt});
    } else if (!add_modifier(part, spelling)) {
      bad_input("unknown modifier '{}'", part);
    }
    spelling.modifiers += fmt::format(":{}", part);
  }
}

}  // namespace pmukit
