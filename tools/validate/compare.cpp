#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/validate/likeness.hpp"
#include "pmukit/tools/validate/stored_values.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit {
namespace {

/// Where a table of a report keeps what is compared.
struct ComparedTable {
  std::string_view key, name, verdict, number, event;
};

constexpr ComparedTable compared_tables[] = {{"results", "claim", "verdict", "measured", "event"},
                                             {"open_questions", "name", "answer", "value", "event"},
                                             {"scan", "code", "status", "factor", "resembles"}};
/// For numbers that come with no tolerance of their own.
constexpr double notable_share = 0.1;

const Value::List* rows_under(const Value& report, std::string_view key) {
  return std::get_if<Value::List>(&report[key].get());
}

Value read_report(const std::string& path) {
  Value report = parse_json(read_file(path), path);
  const Value::List* results = rows_under(report, "results");
  const bool has_claims = results != nullptr && std::all_of(results->begin(), results->end(),
                                                            [](const Value& row) { return !row["claim"].is_null(); });
  if (report["machine"].is_null() || (!has_claims && rows_under(report, "scan") == nullptr))
    bad_input("{} is not a report of `pmukit validate --format json`", path);
  if (report["schema"].number() != 1.0)
    bad_input("{} has schema {}, and this pmukit reads 1", path, to_json(report["schema"]));
  return report;
}

std::string kernel_of(const Value& row) {
  return row["kernel"].text() +
         (row["counter"].is_null() || row["kernel"].is_null() ? "" : " on counter " + row["counter"].text());
}

std::string verdict_in(const ComparedTable& table, const Value& row) { return lower(trim(row[table.verdict].text())); }

bool rows_differ(const ComparedTable& table, const Value& a, const Value& b) {
  if (a.is_null() || b.is_null() || verdict_in(table, a) != verdict_in(table, b)) return true;
  if (a["resembles"].text() != b["resembles"].text()) return true;
  // Two that match differ only by what the claims expect of each, such as the cycles of a relation.
  if (verdict_in(table, a) == "matches") return false;
  const auto x = a[table.number].number(), y = b[table.number].number();
  if (!x || !y) return x.has_value() != y.has_value();
  const auto leeway = [](const Value& row, double value) {
    return row["allowed"].number().value_or(notable_share / 2 * std::abs(value)) + row["error"].number().value_or(0) +
           row["high"].number().value_or(value) - value;
  };
  return std::abs(*x - *y) > leeway(a, *x) + leeway(b, *y);
}

/// Adds the rows that differ, and returns how many do not.
std::size_t add_differences(Table& differences, const ComparedTable& table, const std::array<Value, 2>& reports) {
  std::vector<std::array<Value, 2>> pairs;
  std::map<std::tuple<std::string, std::string, int>, std::size_t> index;
  for (const int side : {0, 1}) {
    std::map<std::pair<std::string, std::string>, int> repeats;
    const Value::List* rows = rows_under(reports.at(side), table.key);
    for (std::size_t i = 0; rows != nullptr && i < rows->size(); ++i) {
      const Value& row = (*rows)[i];
      const std::string name = row[table.name].text(), kernel = kernel_of(row);
      const auto [entry, is_new] = index.try_emplace({name, kernel, repeats[{name, kernel}]++}, pairs.size());
      (is_new ? pairs.emplace_back() : pairs[entry->second]).at(side) = row;
    }
  }
  const std::size_t before = differences.rows.size();
  for (const auto& [a, b] : pairs) {
    if (!rows_differ(table, a, b)) continue;
    const Value& either = a.is_null() ? b : a;
    const auto verdict = [&](const Value& row) { return row.is_null() ? Value("absent") : row[table.verdict]; };
    differences.rows.push_back({either[table.name], kernel_of(either), verdict(a), verdict(b), a[table.number],
                                b[table.number], a[table.event], b[table.event]});
  }
  return pairs.size() - (differences.rows.size() - before);
}

/// The kernels on which both reports have a rate for the event, and the two differ; the widest gap first.
std::vector<std::string> kernels_that_differ(const Value& a, const Value& b) {
  std::multimap<double, std::string> by_ratio;
  for (const auto& [kernel, rate] : members_of(a["rates"])) {
    const auto other = b["rates"][kernel].number();
    const Slope x{rate.number().value_or(0), a["errors"][kernel].number().value_or(0)};
    const Slope y{other.value_or(0), b["errors"][kernel].number().value_or(0)};
    if (other && rates_differ(x, y, notable_share))
      by_ratio.emplace(std::min(x.value, y.value) / std::max(x.value, y.value), kernel);
  }
  std::vector<std::string> kernels;
  kernels.reserve(by_ratio.size());
  for (const auto& [ratio, kernel] : by_ratio) kernels.push_back(kernel);
  return kernels;
}

std::vector<Value> side_by_side(const std::string& event, const Value& a, const Value& b) {
  const auto status = [](const Value& row) { return row.is_null() ? Value("absent") : row["status"]; };
  const std::vector<std::string> kernels = kernels_that_differ(a, b);
  const std::string widest = kernels.empty() ? "" : kernels[0];
  const bool differs = status(a).text() != status(b).text() || !kernels.empty();
  return {event,
          differs,
          status(a),
          status(b),
          kernels.size(),
          Value::or_null(widest),
          a["rates"][widest],
          b["rates"][widest],
          a["verdict"],
          b["verdict"],
          a["rates"],
          b["rates"],
          a["description"],
          b["description"]};
}

/// Every event of two reports of all events, paired by name; and for the terminal, those that differ.
void add_listed_events(Result& result, const std::array<Value, 2>& reports) {
  constexpr Show hidden = Show::hidden;
  std::map<std::string, std::array<const Value*, 2>> pairs;
  const Value absent;
  for (const int side : {0, 1}) {
    for (const Value& row : items_of(reports.at(side)["listed_events"]))
      pairs.try_emplace(row["event"].text(), std::array{&absent, &absent}).first->second.at(side) = &row;
  }
  Table all{.key = "listed_events",
            .columns = {{"event"},
                        {"differs", hidden},
                        {"status_a"},
                        {"status_b"},
                        {"kernels_that_differ"},
                        {"most_on"},
                        {"rate_a"},
                        {"rate_b"},
                        {"verdict_a", Show::sparse},
                        {"verdict_b", Show::sparse},
                        {"rates_a", hidden},
                        {"rates_b", hidden},
                        {"description_a", hidden},
                        {"description_b", hidden}},
            .in_terminal = false,
            .in_csv = false};
  Table shown{.columns = all.columns, .title = "Listed events that differ", .in_csv = false};
  for (const auto& [event, rows] : pairs) {
    const std::vector<Value>& row = all.rows.emplace_back(side_by_side(event, *rows[0], *rows[1]));
    if (row[all.column("differs")].text() == "true") shown.rows.push_back(row);
  }
  result.heading.push_back(fmt::format("Of {} listed events, {} differ", all.rows.size(), shown.rows.size()));
  result.tables.push_back(std::move(all));
  result.tables.push_back(std::move(shown));
}

}  // namespace

Result compare_validations(const std::string& path_a, const std::string& path_b) {
  const std::array reports{read_report(path_a), read_report(path_b)};
  Table machines{"machines", {{"property"}, {"a"}, {"b"}}, {{"file", path_a, path_b}}};
  machines.in_csv = false;
  for (const char* key :
       {"model", "name", "stepping", "microcode", "smt", "prefetchers", "isolate", "access", "simulated"})
    machines.rows.push_back({key, reports[0]["machine"][key].text(), reports[1]["machine"][key].text()});
  Table differences{"differences",
                    {{"claim"},
                     {"kernel", Show::sparse},
                     {"verdict_a"},
                     {"verdict_b"},
                     {"measured_a"},
                     {"measured_b"},
                     {"event_a", Show::sparse},
                     {"event_b", Show::sparse}}};
  std::size_t same = 0;
  for (const ComparedTable& table : compared_tables) same += add_differences(differences, table, reports);
  Result result{.facts = {{"same", same}},
                .heading = {fmt::format("{} differ, {} agree", differences.rows.size(), same)},
                .tables = {machines, differences}};
  const auto of_all = [](const Value& report) { return rows_under(report, "listed_events") != nullptr; };
  if (of_all(reports[0]) && of_all(reports[1])) add_listed_events(result, reports);
  if (of_all(reports[0]) != of_all(reports[1]))
    result.notes.emplace_back("only one report is of --all, so no rates are compared");
  for (const Value& report : reports)
    result.simulated = result.simulated || report["machine"]["simulated"].text() == "true";
  return result;
}

}  // namespace pmukit
