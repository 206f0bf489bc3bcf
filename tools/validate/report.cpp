#include "pmukit/tools/validate/report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

constexpr std::string_view questions_key = "open_questions";

bool is_question(const Check& check) { return check.claim->form == Claim::Form::question; }
bool is_alarm(const Check& check) { return check.verdict > Verdict::matches; }

Value verdict_value(std::optional<Verdict> verdict) { return verdict ? Value(to_string(*verdict)) : Value(); }

/// One text of all the check's events, such as their errata.
std::string said_of_events(const Check& check, std::string Event::*text) {
  std::vector<std::string> parts;
  for (const Event* event : check.events_judged()) {
    if (!(event->*text).empty()) add_once(parts, event->*text);
  }
  return join(parts, "; ");
}

/// Whether its author gave a relation a name, which says in words what it claims.
bool is_named_relation(const Check& check) {
  return check.claim->form == Claim::Form::relation && !check.claim->derived;
}

std::string description_of(const Check& check, const Lineage& core) {
  if (is_named_relation(check)) return check.claim->name;
  const std::string description = said_of_events(check, &Event::description);
  return description.empty() && check.events.size() == 1 ? event_meaning(check.events[0].event.known_as, core)
                                                         : description;
}

/// A formula is too long for a terminal's column.
std::string short_label(const Check& check) { return is_named_relation(check) ? check.claim->name : check.label(); }

std::string detail_of(const Check& check) {
  if (!check.measured) return check.unmet.substr(0, check.unmet.find('\n'));
  const Evidence evidence = check.evidence();
  const double excess = evidence.measured.value - evidence.expected;
  if (check.verdict == Verdict::conditions_not_met) return "it does not count on this kernel, so this shows nothing";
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

std::vector<Value> result_row(const Check& check, const Lineage& core) {
  const Evidence evidence = check.evidence();
  const Slope& slope = evidence.measured;
  const bool relative = check.claim->form != Claim::Form::count;
  const bool expects = check.count.expected && (check.measured || !relative);
  const auto when = [](bool known, double number) { return known ? Value(number) : Value(); };
  const bool measured = check.measured.has_value();
  return {
      check.label(),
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
      description_of(check, core),
      said_of_events(check, &Event::errata),
      check.count.expected ? Value(check.claim->basis) : Value(),
      to_string(check.count.bound)};
}

Table results_table(std::span<const Check> checks, const Lineage& core) {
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
               {"errata", hidden},
               {"basis", hidden},
               {"bound", hidden}}};
  for (const Check& check : checks) {
    if (!is_question(check)) table.rows.push_back(result_row(check, core));
  }
  table.in_terminal = false;
  return table;
}

/// Of many checks, a terminal shows only those that need a look.
bool is_shown(const Check& check, std::span<const Check> all) {
  constexpr std::size_t most_shown = 100;
  return !is_question(check) && (all.size() <= most_shown || is_alarm(check) || !check.verdict);
}

Table terminal_results(std::span<const Check> checks, const Lineage& core) {
  Table table{"", results_table({}, core).columns, {}, "Counts per iteration, with their 95% intervals"};
  const std::size_t expected = table.column("expected");
  for (const Check& check : checks) {
    if (!is_shown(check, checks)) continue;
    std::vector<Value>& row = table.rows.emplace_back(result_row(check, core));
    row[0] = short_label(check);
    if (check.count.bound != Bound::exactly && !row[expected].is_null())
      row[expected] = fmt::format("{} {}", to_string(check.count.bound), show_value(row[expected], Show::plain));
  }
  table.in_terminal = !table.rows.empty();
  table.in_csv = false;
  return table;
}

/// Each event or relation once, with its most alarming verdict: for JSON, and for the terminal.
std::pair<Table, Table> summary_tables(std::span<const Check> checks, const Lineage& core) {
  Table table{"summary", {{"event"}, {"verdict"}, {"checked"}, {"claimed"}, {"detail"}, {"description"}, {"errata"}}};
  Table shown{"", {{"event"}, {"verdict"}, {"checked"}, {"description and errata", Show::sparse}}};
  table.in_csv = table.in_terminal = shown.in_csv = false;
  std::map<std::string, std::size_t> index;
  std::vector<std::vector<const Check*>> groups;
  for (const Check& check : checks) {
    if (is_question(check)) continue;
    const auto [entry, is_new] = index.try_emplace(check.label(), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(&check);
  }
  for (const auto& group : groups) {
    const Check& worst =
        **std::max_element(group.begin(), group.end(), [](auto* a, auto* b) { return a->verdict < b->verdict; });
    const std::int64_t checked =
        std::count_if(group.begin(), group.end(), [](const Check* one) { return one->measured; });
    const std::string errata = said_of_events(worst, &Event::errata);
    table.rows.push_back({worst.label(), verdict_value(worst.verdict), checked, group.size(), detail_of(worst),
                          description_of(worst, core), errata});
    if (!is_shown(worst, checks)) continue;
    const std::string about = short_label(worst) == worst.label() ? description_of(worst, core) : worst.label();
    shown.rows.push_back({short_label(worst), verdict_value(worst.verdict),
                          fmt::format("{} of {}", checked, group.size()),
                          errata.empty() ? about : fmt::format("{}{}[{}]", about, about.empty() ? "" : " ", errata)});
  }
  shown.in_terminal = !shown.rows.empty();
  return {table, shown};
}

constexpr std::string_view no_answer_from_a_simulator = "a simulator knows only what it was told";

std::vector<Value> question_row(const Check& check, const Machine& machine) {
  std::optional<double> value, error;
  std::string answer, unanswered = detail_of(check);
  const Slope whole = check.reference.value_or(Slope{1});
  if (machine.simulated()) {
    unanswered = no_answer_from_a_simulator;
  } else if (check.measured && whole.value > whole.error) {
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
  return {check.claim->name, Value::or_null(answer), value,         error,
          unanswered,        check.claim->question,  check.label(), check.count.kernel};
}

Table questions_table(std::span<const Check> checks, const Machine& machine) {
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
    if (is_question(check)) table.rows.push_back(question_row(check, machine));
  }
  table.in_csv = false;
  table.in_terminal = !table.rows.empty();
  return table;
}

Table encodings_of(std::span<const Check> checks) {
  Selection selection;
  std::set<std::string> seen;
  for (const Check& check : checks) {
    for (const Event* event : check.all_events()) {
      if (selection.events.size() < max_events / 2 && seen.insert(event->name).second) selection.add(*event, nullptr);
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

/// The reasons for which checks were not made, since a terminal does not show each of many.
Table reasons_table(std::span<const Check> checks) {
  std::map<std::string, int> tally;
  for (const Check& check : checks) {
    if (check.verdict == Verdict::conditions_not_met && !is_question(check) && !is_shown(check, checks))
      ++tally[detail_of(check)];
  }
  Table table{.columns = {{"checks"}, {"were not made, because"}}, .in_terminal = !tally.empty(), .in_csv = false};
  for (const auto& [reason, number] : tally) table.rows.push_back({number, reason});
  return table;
}

/// The median time of a read, from the CPU that this thread is on.
std::optional<double> read_cost(KernelCpu& cpu) {
  constexpr int reads = 33;
  Machine& machine = cpu.host().machine();
  std::vector<double> times;
  for (int i = 0; i < reads; ++i) {
    Access read{.reg = msr(cpu.id(), ia32::global_ctrl), .comment = "timed"};
    const Nanoseconds start = machine.now();
    cpu.host().bus().transfer({&read, 1});
    if (read.error != 0) return std::nullopt;
    times.push_back(static_cast<double>(read.time - start));
  }
  return median_of(times);
}

}  // namespace

Result report_checks(const KernelCpu& cpu, std::span<const Check> checks) {
  const Lineage core(cpu.host().model(), cpu.core().type);
  const auto [summary, shown_summary] = summary_tables(checks, core);
  Result result{.tables = {results_table(checks, core), terminal_results(checks, core), summary, shown_summary,
                           reasons_table(checks), questions_table(checks, cpu.host().machine()), encodings_of(checks)}};
  if (const std::string tally = tally_of(checks); !tally.empty()) result.heading.push_back("Verdicts: " + tally);
  for (const Check& check : checks) {
    result.invalid = result.invalid || check.kernel_failed || (is_alarm(check) && !check.claim->indicative);
    if (check.kernel_failed) add_once(result.notes, check.unmet);
  }
  return result;
}

void add_access_costs(KernelCpu& cpu, Result& result) {
  if (!cpu.programs_registers() || cpu.host().bus().dry_run() || interruption().signal != 0) return;
  Table& table = *std::find_if(result.tables.begin(), result.tables.end(),
                               [](const Table& one) { return one.key == questions_key; });
  Machine& machine = cpu.host().machine();
  const auto add = [&](const char* name, std::string_view from, bool placed) {
    const auto cost = placed ? read_cost(cpu) : std::nullopt;
    const std::string_view why_none = machine.simulated() ? no_answer_from_a_simulator
                                      : cost              ? ""
                                                          : "no such read can be made here";
    table.rows.push_back({name, Value(), why_none.empty() ? Value(cost) : Value(), Value(), why_none,
                          fmt::format("How many nanoseconds does it take to read an MSR {}?", from), Value(), Value()});
  };
  const CpuId id = cpu.id();
  const std::vector<CpuId> bound = machine.bound_cpus();
  add("remote-read-cost", "of another, idle CPU", std::count(bound.begin(), bound.end(), id) == 0);
  add("local-read-cost", "of one's own CPU", machine.bind_to({&id, 1}) == 0);
  machine.bind_to(bound);
}

void label_as_simulated(Result& result) {
  result.notes.emplace_back(
      "this run is simulated: its matches were put there by those who wrote the claims, and say nothing of any "
      "silicon");
}

}  // namespace pmukit
