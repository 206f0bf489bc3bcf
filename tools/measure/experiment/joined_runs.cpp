#include "pmukit/tools/measure/experiment/joined_runs.hpp"

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"
#include "pmukit/tools/results/spread.hpp"

namespace pmukit {
namespace {

bool is_simulated_run(const std::vector<Value>& row) { return std::get<bool>(row.back().get()); }

/// Of many sweeps the terminal shows the percentiles and modes, and not every threshold.
void shorten_for_terminal(Result& result) {
  constexpr std::size_t a_few_screens = 100;
  Table shorter = result.tables.back();
  const std::size_t event = shorter.column("event");
  std::erase_if(shorter.rows, [&](const auto& row) { return row[event].text() == "load-latency"; });
  if (result.tables.back().rows.size() <= a_few_screens || shorter.rows.empty()) return;
  result.tables.back().in_terminal = false;
  shorter.key.clear();
  result.tables.push_back(std::move(shorter));
}

}  // namespace

void JoinedRuns::add(std::string_view text, const std::string& path) {
  RunReader reader(text, path);
  if (first_path_.empty()) {
    first_path_ = path;
    runs_ = reader.header();
  }
  const auto same = [](const Column& a, const Column& b) { return a.name == b.name; };
  const std::vector<Column>& columns = reader.header().columns;
  if (!std::equal(columns.begin(), columns.end(), runs_.columns.begin(), runs_.columns.end(), same))
    bad_input("{} and {} have different parameters, so they do not make one table", first_path_, path);
  for (auto rows = reader.next(); !rows.empty(); rows = reader.next()) {
    std::string identity;
    for (const char* name : {"experiment", "run", "host", "model", "started"})
      identity += rows[0][runs_.column(name)].text() + '\n';
    if (seen_.insert(identity).second) {
      runs_.rows.insert(runs_.rows.end(), std::move_iterator(rows.begin()), std::move_iterator(rows.end()));
    } else {
      ++repeated_;
    }
  }
  if (reader.torn()) notes_.push_back(fmt::format("{} ends in part of a run, which is left out", path));
}

Table JoinedRuns::summary() const {
  std::vector<std::size_t> keys{runs_.column("experiment"), runs_.column("model"), runs_.column("host"),
                                runs_.column("cell")};
  const std::size_t value = runs_.column("value");
  for (std::size_t column = runs_.column("subject"); column < value; ++column) keys.push_back(column);
  keys.push_back(runs_.column("unit"));
  const std::size_t exit_status = runs_.column("exit_status");
  const std::size_t event = runs_.column("event");

  Grouped<Spread> spreads;
  for (const auto& row : runs_.rows) {
    std::vector<Value> key;
    key.reserve(keys.size());
    for (const std::size_t column : keys) key.push_back(row[column]);
    key[1] = model_label(key[1], is_simulated_run(row));
    // The count of tagged loads depends on the length of the slices; the share does not.
    const bool is_share = row[event].text() == "load-latency";
    if (is_share) key.back() = "share";
    spreads[key].add(row[exit_status].number() == 0.0 ? row[is_share ? value + 1 : value] : Value());
  }

  Table table{.key = "summary", .in_csv = false};
  for (const std::size_t column : keys) table.columns.push_back({runs_.columns[column].name, Show::sparse});
  Spread::add_columns(table);
  for (const auto& [key, spread] : spreads) spread.add_cells(table.rows.emplace_back(key));
  std::stable_sort(table.rows.begin(), table.rows.end(),
                   [](const auto& a, const auto& b) { return a[3].number() < b[3].number(); });
  for (const char* name : {"experiment", "model", "host", "scope", "measured"}) {
    const std::size_t column = table.column(name);
    const auto as_first = [&](const auto& row) { return row[column].text() == table.rows[0][column].text(); };
    if (std::all_of(table.rows.begin(), table.rows.end(), as_first)) table.columns[column].show = Show::hidden;
  }
  return table;
}

void JoinedRuns::judge(Result& result) const {
  const std::size_t status = runs_.column("status");
  const std::size_t exit_status = runs_.column("exit_status");
  std::set<std::string> failed, invalid;
  for (const auto& row : runs_.rows) {
    if (is_failure(row[status])) invalid.insert(row[0].text());
    if (row[exit_status].number() == 0.0) continue;
    failed.insert(row[0].text());
    result.command_status = static_cast<int>(std::clamp(row[exit_status].number().value_or(1), 1.0, 255.0));
  }
  result.invalid = !invalid.empty();
  if (result.invalid)
    result.notes.push_back(fmt::format("{} runs have invalid readings; see the column 'status'", invalid.size()));
  if (!failed.empty())
    result.notes.push_back(
        fmt::format("the command failed in {} runs, which stay out of the summary; see 'exit_status'", failed.size()));
}

Result JoinedRuns::finish() && {
  std::stable_sort(runs_.rows.begin(), runs_.rows.end(),
                   [](const auto& a, const auto& b) { return a[0].number() < b[0].number(); });
  Result result{.facts = {{"runs", seen_.size()}}, .heading = {fmt::format("{} runs", seen_.size())}, .notes = notes_};
  if (repeated_ > 0)
    result.notes.push_back(fmt::format("{} runs were in more than one file, and are taken once", repeated_));
  judge(result);
  Table brief = summary();
  runs_.in_terminal = false;
  result.simulated = !runs_.rows.empty() && std::all_of(runs_.rows.begin(), runs_.rows.end(), is_simulated_run);
  if (result.simulated) {  // Every format then says so itself.
    runs_.columns.pop_back();
    for (auto& row : runs_.rows) row.pop_back();
  }
  result.tables.push_back(std::move(runs_));
  result.tables.push_back(std::move(brief));
  shorten_for_terminal(result);
  return result;
}

}  // namespace pmukit
