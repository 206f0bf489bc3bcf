#include "pmukit/tools/measure/experiment/experiment.hpp"

#include <rapidcheck/boost_test.h>

#include <set>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/measure/command_text.hpp"
#include "pmukit/tools/measure/experiment/run_table.hpp"
#include "pmukit/tools/measure/ranks/rank.hpp"

namespace pmukit::testing {
namespace {

rc::Gen<std::string> awkward_text() {
  return rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab ,\"'\\\n\r=-{}$|")));
}

std::string results_text(const std::vector<std::string>& subjects) {
  Table table = empty_run_table({});
  for (std::size_t i = 0; i < 2 * subjects.size(); ++i) {
    std::vector<Value>& row = table.rows.emplace_back(table.columns.size());
    row[0] = i / 2 + 1;
    row[table.column("subject")] = subjects[i / 2];
    row[table.column("rows")] = 2;
    row.back() = false;
  }
  return render({.tables = {table}}, Format::csv);
}

BOOST_AUTO_TEST_SUITE(experiments)

RC_BOOST_PROP(quoted_words_split_into_the_same_words, ()) {
  const auto words = *rc::gen::container<std::vector<std::string>>(awkward_text());
  RC_ASSERT(split_command(quote_command(words)) == words);
}

BOOST_AUTO_TEST_CASE(commands_split_as_in_a_shell) {
  const std::vector<std::string> expected{"a b", "c\"d", "e\\f", "g h", "", "ij"};
  BOOST_TEST(split_command(R"( 'a b' "c\"d" "e\f" g\ h '' i"j")") == expected);
  BOOST_TEST(fails(Fault::bad_input, {"without a shell", "'>'"}, [] { std::ignore = split_command("a > b"); }));
  const auto seven = [](std::string_view) { return "7"; };
  BOOST_TEST(fill_in("{n} {{n}} ${n} {a,b} {} {n", seven) == "7 {n} ${n} {a,b} {} {n");
}

RC_BOOST_PROP(a_file_cut_anywhere_gives_exactly_its_whole_runs, ()) {
  const auto subjects = *rc::gen::resize(8, rc::gen::container<std::vector<std::string>>(awkward_text()));
  const std::string text = results_text(subjects);
  const std::size_t cut = *rc::gen::resize(100, rc::gen::inRange(results_text({}).size(), text.size() + 1));
  RunReader reader(std::string_view(text).substr(0, cut), "cut.csv");
  std::vector<std::string> read;
  for (auto rows = reader.next(); !rows.empty(); rows = reader.next()) {
    RC_ASSERT(rows.size() == 2U);
    read.push_back(subjects.at(read.size()));
    if (!read.back().starts_with('\'')) RC_ASSERT(rows[1][3].text() == read.back());
  }
  RC_ASSERT(reader.whole_bytes() == std::min(cut, results_text(read).size()));
  if (read.size() == subjects.size()) return;
  read.push_back(subjects[read.size()]);
  RC_ASSERT(results_text(read).size() - 1 > cut);
}

RC_BOOST_PROP(ranks_share_whole_cells_and_leave_none_out, ()) {
  const Experiment experiment{.seed = *rc::gen::arbitrary<std::uint64_t>(),
                              .repeats = *rc::gen::inRange(1U, 4U),
                              .cells = std::vector<Cell>(*rc::gen::inRange(1, 30))};
  const int ranks = *rc::gen::inRange(1, 8);
  const std::vector<PlannedRun> alone = plan_runs(experiment);
  std::set<std::pair<std::size_t, std::size_t>> seen;
  for (int rank = 0; rank < ranks; ++rank) {
    std::set<std::size_t> cells;
    const std::vector<PlannedRun> share = plan_runs(experiment, rank, ranks);
    for (const PlannedRun& run : share) {
      RC_ASSERT(seen.insert({run.cell, run.repeat}).second);
      RC_ASSERT(alone.at(run.number - 1).cell == run.cell);
      cells.insert(run.cell);
    }
    RC_ASSERT(share.size() == cells.size() * experiment.repeats);
    RC_ASSERT(cells.size() <= experiment.cells.size() / ranks + 1);
  }
  RC_ASSERT(seen.size() == experiment.cells.size() * experiment.repeats);
}

BOOST_AUTO_TEST_CASE(slurms_task_counts) {
  BOOST_TEST(slurm_tasks_on("2(x3),1", 2) == 2);
  BOOST_TEST(slurm_tasks_on("2(x3),1", 3) == 1);
  BOOST_TEST(slurm_tasks_on("48", 0) == 48);
  BOOST_TEST(fails(Fault::bad_input, {"no node 4"}, [] { std::ignore = slurm_tasks_on("2(x3),1", 4); }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit::testing
