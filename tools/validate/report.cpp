#include "pmukit/tools/validate/report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {
namespace {

constexpr std::string_view questions_key = "open_questions";

bool is_question(const Check& check) { return check.claim->form == Claim::Form::question; }
bool is_alarm(const Check& check) { return check.verdict > Verdict::matches; }

Value verdict_value(std::optional<Verdict> verdict) { return verdict ? Value(to_string(*verdict)) : Value(); }

/// One text of all the check's events, such as their errata.
std::string said_of_events(const Check& check, std::string Event::*text) {
  std::vector<std::string> parts;
  for (const auto* side : {&check.events, &check.others}) {
    for (const Event& event : *side) {
      if (!(event.*text).empty() && std::count(parts.begin(), parts.end(), event.*text) == 0)
        parts.push_back(event.*text);
    }
  }
  return join(parts, "; ");
}

std::string description_of(const Check& check) {
  if (check.claim->form == Claim::Form::relation) return check.claim->name;
  const std::string meaning = check.events.size() == 1 ? event_meaning(check.events[0].known_as) : "";
  const std::string description = said_of_events(check, &Event::description);
  return description.empty() ? meaning : description;
}

/// The formula of a relation is too long for a terminal's column.
std::string short_label(const Check& check) {
  return check.claim->form == Claim::Form::relation ? check.claim->name : check.label;
}

std::string detail_of(const Check& check) {
  if (!check.measured) return check.unmet.substr(0, check.unmet.find('\n'));
  const Evidence evidence = check.evidence();
  const double excess = evidence.measured.value - evidence.expected;
  std::string text;
  if (check.verdict == Verdict::scaled)
    text = fmt::format("by a factor of {:.6g}", evidence.measured.value / evidence.expected);
  if (check.verdict == Verdict::offset) text = fmt::format("by {:+.4g} on every kernel", excess);
  if (check.verdict == Verdict::also_counts) text = fmt::format("{:.4g} more on {}", excess, check.count.kernel);
  if (check.verdict == Verdict::zero) text = fmt::format("nothing on {}", check.count.kernel);
  if (check.verdict == Verdict::noisy)
    text = fmt::format("+-{:.2g}, where {:.2g} is allowed", evidence.measured.error, evidence.allowed);
  if (is_alarm(check) && check.counter) text += fmt::format(", on counter {}", *check.counter);
  return is_alarm(check) && check.claim->indicative ? text + " (indicative only)" : text;
}

std::vector<Value> result_row(const Check& check) {
  const Evidence evidence = check.evidence();
  const Slope& slope = evidence.measured;
  const bool relative = check.claim->form != Claim::Form::count;
  const bool expects = check.count.expected && (check.measured || !relative);
  const auto when = [](bool known, double number) { return known ? Value(number) : Value(); };
  const bool measured = check.measured.has_value();
  return {
      check.label,
      check.count.kernel,
      check.counter,
      when(expects, evidence.expected),
      when(measured, slope.value),
      when(measured, slope.value - slope.error),
      when(measured, slope.value + slope.error),
      verdict_value(check.verdict),
      detail_of(check),
      when(check.verdict == Verdict::scaled, slope.value / evidence.expected),
      when(check.verdict == Verdict::offset || check.verdict == Verdict::also_counts, slope.value - evidence.expected),
      when(expects, evidence.allowed),
      when(measured, slope.overhead),
      check.claim->name,
      check.claim->indicative,
      description_of(check),
      said_of_events(check, &Event::errata)};
}

Table results_table(std::span<const Check> checks) {
  constexpr Show hidden = Show::hidden;
  Table table{"results",
              {{"event"},
               {"kernel"},
               {"counter", Show::sparse},
               {"expected"},
               {"measured"},
               {"low"},
               {"high"},
               {"verdict"},
               {"detail", Show::sparse},
               {"factor", hidden},
               {"offset", hidden},
               {"allowed", hidden},
               {"overhead", hidden},
               {"claim", hidden},
               {"indicative", hidden},
               {"description", hidden},
               {"errata", hidden}}};
  for (const Check& check : checks) {
    if (!is_question(check)) table.rows.push_back(result_row(check));
  }
  table.in_terminal = false;
  return table;
}

Table terminal_results(std::span<const Check> checks) {
  Table table{"", results_table({}).columns, {}, "Counts per iteration, with their 95% intervals"};
  for (const Check& check : checks) {
    if (!is_question(check)) table.rows.emplace_back(result_row(check))[0] = short_label(check);
  }
  table.in_csv = false;
  return table;
}

/// Each event or relation once, with its most alarming verdict: for JSON, and for the terminal.
std::pair<Table, Table> summary_tables(std::span<const Check> checks) {
  Table table{"summary", {{"event"}, {"verdict"}, {"checked"}, {"claimed"}, {"detail"}, {"description"}, {"errata"}}};
  Table shown{"", {{"event"}, {"verdict"}, {"checked"}, {"description and errata", Show::sparse}}};
  table.in_csv = table.in_terminal = shown.in_csv = false;
  std::map<std::string, std::size_t> index;
  std::vector<std::vector<const Check*>> groups;
  for (const Check& check : checks) {
    if (is_question(check)) continue;
    const auto [entry, is_new] = index.try_emplace(check.label, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(&check);
  }
  for (const auto& group : groups) {
    const Check& worst =
        **std::max_element(group.begin(), group.end(), [](auto* a, auto* b) { return a->verdict < b->verdict; });
    const std::int64_t checked =
        std::count_if(group.begin(), group.end(), [](const Check* one) { return one->measured; });
    const std::string errata = said_of_events(worst, &Event::errata);
    table.rows.push_back({worst.label, verdict_value(worst.verdict), checked, group.size(), detail_of(worst),
                          description_of(worst), errata});
    const std::string about = short_label(worst) == worst.label ? description_of(worst) : worst.label;
    shown.rows.push_back({short_label(worst), verdict_value(worst.verdict),
                          fmt::format("{} of {}", checked, group.size()),
                          errata.empty() ? about : fmt::format("{}{}[{}]", about, about.empty() ? "" : " ", errata)});
  }
  return {table, shown};
}

std::vector<Value> question_row(const Check& check) {
  std::optional<double> value, error;
  std::string answer, unanswered = detail_of(check);
  const Slope whole = check.reference.value_or(Slope{1});
  if (check.measured && whole.value > whole.error) {
    const double ratio = check.measured->value / whole.value;
    value = ratio;
    error = std::hypot(check.measured->error, ratio * whole.error) / whole.value;
    for (const Claim::Answer& known : check.claim->answers) {
      if (answer.empty() && ratio - *error >= known.from && ratio + *error <= known.to) answer = known.text;
    }
    if (answer.empty() && !check.claim->answers.empty()) answer = "unclear";
  } else if (check.measured) {
    unanswered = "what it is measured against does not count";
  }
  return {check.claim->name, Value::or_null(answer), value,       error,
          unanswered,        check.claim->question,  check.label, check.count.kernel};
}

Table questions_table(std::span<const Check> checks) {
  Table table{std::string(questions_key),
              {{"name"},
               {"answer"},
               {"value"},
               {"error"},
               {"detail", Show::sparse},
               {"question"},
               {"event", Show::hidden},
               {"kernel", Show::hidden}}};
  table.title = "What the manuals leave open";
  for (const Check& check : checks) {
    if (is_question(check)) table.rows.push_back(question_row(check));
  }
  table.in_csv = false;
  table.in_terminal = !table.rows.empty();
  return table;
}

Table encodings_of(std::span<const Check> checks) {
  Selection selection;
  std::set<std::string> seen;
  for (const Check& check : checks) {
    for (const auto* side : {&check.events, &check.others}) {
      for (const Event& event : *side) {
        if (selection.events.size() < max_events / 2 && seen.insert(event.name).second) selection.add(event, nullptr);
      }
    }
  }
  return encodings_table(selection);
}

std::string tally_of(std::span<const Check> checks) {
  std::map<Verdict, int> tally;
  for (const Check& check : checks) {
    if (check.verdict && !is_question(check)) ++tally[*check.verdict];
  }
  std::vector<std::string> parts;
  for (auto entry = tally.rbegin(); entry != tally.rend(); ++entry)
    parts.push_back(fmt::format("{} {}", entry->second, to_string(entry->first)));
  return join(parts, ", ");
}

/// The median time of a read, from the CPU that this thread is on.
std::optional<double> read_cost(Bench& bench) {
  constexpr int reads = 33;
  Machine& machine = bench.host().machine();
  std::vector<double> times;
  for (int i = 0; i < reads; ++i) {
    Access read{.reg = msr(bench.cpu(), ia32::global_ctrl), .comment = "timed"};
    const Nanoseconds start = machine.now();
    bench.host().bus().transfer({&read, 1});
    if (read.error != 0) return std::nullopt;
    times.push_back(static_cast<double>(read.time - start));
  }
  return median_of(times);
}

}  // namespace

Result report_checks(std::span<const Check> checks) {
  const auto [summary, shown_summary] = summary_tables(checks);
  Result result{.tables = {results_table(checks), terminal_results(checks), summary, shown_summary,
                           questions_table(checks), encodings_of(checks)}};
  if (const std::string tally = tally_of(checks); !tally.empty()) result.heading.push_back("Verdicts: " + tally);
  for (const Check& check : checks) {
    result.invalid = result.invalid || check.kernel_failed || (is_alarm(check) && !check.claim->indicative);
    if (check.kernel_failed) add_once(result.notes, check.unmet);
  }
  if (!result.invalid &&
      std::none_of(checks.begin(), checks.end(), [](const Check& check) { return check.measured; })) {
    result.command_status = static_cast<int>(Fault::refused);
    result.notes.push_back("nothing was validated: " + checks.front().unmet);
  }
  return result;
}

void add_access_costs(Bench& bench, Result& result) {
  if (!bench.programs_registers() || bench.host().bus().dry_run()) return;
  Table& table = *std::find_if(result.tables.begin(), result.tables.end(),
                               [](const Table& one) { return one.key == questions_key; });
  const auto add = [&](const char* name, std::string_view from, bool placed) {
    const auto cost = placed ? read_cost(bench) : std::nullopt;
    table.rows.push_back({name, Value(), cost, Value(), cost ? "" : "no such read can be made here",
                          fmt::format("How many nanoseconds does it take to read an MSR {}?", from), Value(), Value()});
  };
  const bool simulated = bench.host().machine().simulated();
  const CpuId cpu = bench.cpu();
  const AffinityGuard come_back;
  add("remote-read-cost", "of another, idle CPU",
      simulated || std::count(come_back.saved().begin(), come_back.saved().end(), cpu) == 0);
  add("local-read-cost", "of one's own CPU", simulated || set_affinity({&cpu, 1}) == 0);
}

}  // namespace pmukit
