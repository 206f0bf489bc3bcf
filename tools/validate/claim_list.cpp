// What would be checked, with nothing measured.
#include <algorithm>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/validate/report.hpp"

namespace pmukit {
namespace {

std::string needs_of(const Claim& claim) {
  std::vector<std::string> names;
  for (const Condition condition : claim.conditions) names.push_back(condition_names()[static_cast<int>(condition)]);
  return join(names, " ");
}

/// What bounds the event: a number, or so many times other events.
std::string limit_of(const Check& check) {
  const std::string label = check.label();
  const std::string_view sign = to_string(check.count.bound);
  return check.right.empty() ? fmt::format("{:g}", check.count.expected.value_or(0))
                             : label.substr(label.find(sign) + sign.size() + 1);
}

/// `equals` and `expected` are for what is equal, so that a reader who knows only those takes no bound for an equation.
std::vector<Value> claim_row(const Check& check) {
  const bool on_each_counter = check.claim->form == Claim::Form::every_counter;
  const bool exact = check.count.bound == Bound::exactly;
  const auto limit = [&](Bound bound) { return check.count.bound == bound ? Value(limit_of(check)) : Value(); };
  return {check.left,
          check.count.kernel,
          exact ? Value(check.count.expected) : Value(),
          on_each_counter ? check.left
          : exact         ? Value::or_null(check.right)
                          : Value(),
          limit(Bound::at_most),
          limit(Bound::at_least),
          check.claim->basis,
          check.claim->indicative,
          check.claim->tolerance,
          on_each_counter,
          needs_of(*check.claim),
          check.claim->name};
}

}  // namespace

void report_claims(const EventNames& names, std::span<const Check> checks, Result& result) {
  constexpr Show hidden = Show::hidden;
  Table table{"claims",
              {{"event"},
               {"kernel"},
               {"expected"},
               {"equals", Show::sparse},
               {"at_most", Show::sparse},
               {"at_least", Show::sparse},
               {"basis"},
               {"indicative", hidden},
               {"tolerance", hidden},
               {"every_counter", hidden},
               {"needs", hidden},
               {"name", hidden}}};
  table.in_terminal = false;
  Table shown{.columns = {{"kernel"}, {"basis"}, {"claim"}}, .in_csv = false};
  std::set<std::string> claimed;
  for (const Check& check : checks) {
    if (check.claim->form == Claim::Form::question || !check.count.expected || !check.unmet.empty()) continue;
    table.rows.push_back(claim_row(check));
    const std::string said =
        check.claim->form == Claim::Form::every_counter ? check.left + " is the same on every counter"
        : check.right.empty() ? fmt::format("{} {} {}", check.left, to_string(check.count.bound), limit_of(check))
                              : check.label();
    shown.rows.push_back(
        {check.count.kernel, check.claim->basis, said + (check.claim->indicative ? " (indicative)" : "")});
    for (const Event* event : check.all_events()) claimed.insert(upper(event->known_as));
  }
  result.heading.push_back(fmt::format("{} counts are claimed", table.rows.size()));
  result.tables = {std::move(table), std::move(shown)};
  if (!names.core().catalogue.has_intel_list()) return;
  const std::vector<Event> listed =
      names.listed([](const std::string& name) { return !name.starts_with("UNC_") && !is_offcore_mask(name); });
  const std::int64_t covered = std::count_if(listed.begin(), listed.end(),
                                             [&](const Event& event) { return claimed.contains(upper(event.name)); });
  result.heading.back() +=
      fmt::format(", of {} of the {} core events that Intel lists beside offcore masks", covered, listed.size());
  result.facts.emplace_back("core_events", Value::Map{{"listed", listed.size()}, {"claimed", covered}});
}

}  // namespace pmukit
