#include <algorithm>
#include <map>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/tools/validate/survey.hpp"

namespace pmukit {
namespace {

constexpr std::size_t most_alike = 30;
constexpr std::size_t most_sums = 3;

/// An event is silent only if every kernel that bears on it was run.
std::string_view status_of(const SurveyedEvent& one) {
  if (one.has_a_rate()) return "counts";
  if (!one.lost.empty() || !one.was_measured()) return "not-measured";
  return one.counted_any ? "faint" : "silent";
}

std::string_view family_name(const Event& event) {
  return std::string_view(event.name).substr(0, event.name.find('.'));
}

class SurveyRows {
 public:
  SurveyRows(const SurveyFindings& found, std::span<const Check> checks) : found_(found) {
    for (const SurveyedEvent& one : found.events) {
      if (!one.has_a_rate()) continue;
      counting_in_unit_[one.event.unit].push_back(&one);
      counting_in_family_[family_name(one.event)].push_back(&one);
    }
    for (const Check& check : checks) note_check(check);
  }

  [[nodiscard]] std::vector<Value> row_of(const SurveyedEvent& one) const {
    const Event& event = one.event;
    Value::Map rates, errors;
    for (std::size_t kernel = 0; kernel < one.rates.size(); ++kernel) {
      const std::optional<Slope> rate = one.rates[kernel];
      if (!rate) continue;
      rates.emplace_back(found_.kernels[kernel], rate->value);
      errors.emplace_back(found_.kernels[kernel], rate->error);
    }
    const auto verdict = verdicts_.find(event.name);
    return {event.name,
            status_of(one),
            verdict != verdicts_.end() ? Value(to_string(verdict->second)) : Value(),
            highest_rates(one),
            Value::list_of(alike(one)),
            Value::list_of(sums(one)),
            event.description,
            one.lost.substr(0, one.lost.find('\n')),
            event.errata,
            event.unit,
            event.incomplete.empty() ? Value(bits_of(event)) : Value(),
            rates,
            errors};
  }

 private:
  using Counting = std::map<std::string_view, std::vector<const SurveyedEvent*>>;

  void note_check(const Check& check) {
    if (!check.verdict || check.claim->form == Claim::Form::question) return;
    for (const Event* event : check.events_judged()) {
      Verdict& worst = verdicts_.try_emplace(event->name, *check.verdict).first->second;
      worst = std::max(worst, *check.verdict);
    }
    const bool is_sum = check.claim->form == Claim::Form::relation && check.count.bound == Bound::exactly &&
                        check.count.expected == 1.0 && (check.events.size() == 1) != (check.others.size() == 1);
    if (!is_sum || check.verdict == Verdict::conditions_not_met) return;
    const bool whole_is_left = check.events.size() == 1;
    auto& sums = claimed_sums_[whole_is_left ? check.left : check.right];
    bool& holds = sums.try_emplace(whole_is_left ? check.right : check.left, true).first->second;
    holds = holds && check.verdict == Verdict::matches;
  }

  [[nodiscard]] std::string highest_rates(const SurveyedEvent& one) const {
    constexpr std::size_t shown = 3;
    std::multimap<double, std::size_t, std::greater<>> kernels;
    for (std::size_t kernel = 0; kernel < one.rates.size(); ++kernel) {
      if (const double rate = one.rates[kernel].value_or(Slope{}).value; rate > 0) kernels.emplace(rate, kernel);
    }
    std::vector<std::string> parts;
    for (const auto& [rate, kernel] : kernels) {
      if (parts.size() < shown) parts.push_back(fmt::format("{} {:.4g}", found_.kernels[kernel], rate));
    }
    if (kernels.size() > shown) parts.push_back(fmt::format("{} more", kernels.size() - shown));
    return join(parts, ", ");
  }

  [[nodiscard]] std::vector<std::string> alike(const SurveyedEvent& one) const {
    std::vector<std::string> names;
    if (!one.has_a_rate()) return names;
    for (const SurveyedEvent* other : counting_in_unit_.at(one.event.unit)) {
      if (other != &one && names.size() < most_alike && are_alike(one.rates, other->rates))
        names.push_back(other->event.name);
    }
    return names;
  }

  /// Those that were claimed and held, then pairs of its own family that the rates suggest.
  [[nodiscard]] std::vector<std::string> sums(const SurveyedEvent& one) const {
    std::vector<std::string> texts;
    if (!one.has_a_rate()) return texts;
    if (const auto claimed = claimed_sums_.find(one.event.name); claimed != claimed_sums_.end()) {
      for (const auto& [parts, holds] : claimed->second) {
        if (holds) texts.push_back(parts);
      }
    }
    const std::vector<const SurveyedEvent*>& family = counting_in_family_.at(family_name(one.event));
    std::vector<const Rates*> rates;
    rates.reserve(family.size());
    for (const SurveyedEvent* other : family) rates.push_back(&other->rates);
    for (const auto& [i, j] : pairs_that_add_up(one.rates, rates)) {
      const std::string &first = family[i]->event.name, &other = family[j]->event.name;
      if (std::count(texts.begin(), texts.end(), fmt::format("{} + {}", other, first)) == 0)
        add_once(texts, fmt::format("{} + {}", first, other), most_sums);
    }
    return texts;
  }

  const SurveyFindings& found_;
  Counting counting_in_unit_, counting_in_family_;
  std::map<std::string, Verdict> verdicts_;
  std::map<std::string, std::map<std::string, bool>> claimed_sums_;  ///< By the whole, then by the parts.
};

}  // namespace

void report_survey(const SurveyFindings& found, std::span<const Check> checks, Result& result) {
  constexpr Show hidden = Show::hidden;
  Table all{.key = "listed_events",
            .columns = {{"event"},
                        {"status"},
                        {"verdict", Show::sparse},
                        {"highest_rates", Show::sparse},
                        {"cannot_tell_from", hidden},
                        {"sums", hidden},
                        {"description"},
                        {"detail", hidden},
                        {"errata", hidden},
                        {"unit", hidden},
                        {"code", hidden},
                        {"rates", hidden},
                        {"errors", hidden}},
            .title = "Each event's highest counts per iteration; --html and JSON have them all"};
  const SurveyRows rows(found, checks);
  std::map<std::string_view, int> tally;
  for (const SurveyedEvent& one : found.events) {
    all.rows.push_back(rows.row_of(one));
    ++tally[status_of(one)];
  }
  for (Table& table : result.tables) table.in_csv = false;
  result.tables.insert(result.tables.begin(), std::move(all));
  std::vector<std::string> parts;
  parts.reserve(tally.size());
  for (const auto& [status, number] : tally) parts.push_back(fmt::format("{} {}", number, status));
  result.heading.push_back(
      fmt::format("{} events on {} kernels: {}", found.events.size(), found.kernels.size(), join(parts, ", ")));
  result.facts.emplace_back("survey", Value::Map{{"kernels", Value::list_of(found.kernels)},
                                                 {"shortest_run_seconds", in_seconds(found.shortest_run)}});
  result.notes.insert(result.notes.end(), found.notes.begin(), found.notes.end());
}

}  // namespace pmukit
