#include <rapidcheck/boost_test.h>

#include <set>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/chart/timeline.hpp"
#include "pmukit/tools/profile/report.hpp"
#include "pmukit/tools/profile/sample_columns.hpp"
#include "pmukit/tools/record/record.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t page = 4096;

TaskChange any_change(std::uint64_t moment) {
  const auto below = [](std::uint32_t bound) {
    return *rc::gen::resize(100, rc::gen::inRange<std::uint32_t>(0, bound));
  };
  const std::uint32_t dice = below(10);
  TaskChange change{dice == 0  ? TaskChange::Kind::exec
                    : dice < 3 ? TaskChange::Kind::fork
                               : TaskChange::Kind::map,
                    moment, below(3)};
  change.parent_pid = below(3);
  change.start = below(16) * page;
  change.length = (1 + below(8)) * page;
  return change;
}

// The model replays the changes into page tables, as a kernel does.
RC_BOOST_PROP(address_spaces_agree_with_a_replay, ()) {
  constexpr std::uint64_t pages = 24;
  std::vector<TaskChange> changes(*rc::gen::inRange(0, 24));
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i] = any_change(i + 1);
  std::vector<std::array<std::array<const TaskChange*, pages>, 3>> tables(1);
  for (const TaskChange& change : changes) {
    auto now = tables.back();
    if (change.kind == TaskChange::Kind::exec) now[change.pid] = {};
    if (change.kind == TaskChange::Kind::fork) now[change.pid] = now[change.parent_pid];
    if (change.kind == TaskChange::Kind::map)
      std::fill_n(&now[change.pid][change.start / page], change.length / page, &change);
    tables.push_back(now);
  }
  const AddressSpaces spaces(changes);
  bool agrees = true;
  for (std::uint64_t probe = 0; probe < tables.size() * 3 * pages; ++probe) {
    const std::uint64_t moment = probe / (3 * pages), address = probe % pages * page + 8;
    const std::uint32_t pid = probe / pages % 3;
    const AddressSpaces::Extent found = spaces.find(pid, address, moment);
    agrees = agrees && found.holds(address, moment) && found.mapping == tables[moment][pid][address / page];
    // Readers cache the answer for all its extent.
    for (const std::uint64_t then : {found.from, std::min(found.until, changes.size())}) {
      for (const std::uint64_t there : {found.first, found.last})
        agrees = agrees && tables[then][pid][there / page] == found.mapping;
    }
  }
  RC_ASSERT(agrees);
}

RC_BOOST_PROP(merged_tallies_keep_every_latency_and_thread, (const std::vector<std::array<std::uint16_t, 3>>& runs)) {
  std::array<std::unique_ptr<Tally>, 3> tallies;
  for (auto& tally : tallies) tally = std::make_unique<Tally>(Tally::Settings{true});
  std::map<std::uint64_t, std::map<std::uint64_t, std::uint64_t>> latencies;
  std::map<std::uint64_t, std::set<std::uint32_t>> threads;
  for (const auto& [choice, latency, length] : runs) {
    const std::size_t count = 1 + length % 150;
    const std::uint64_t key = choice % 5, weight = latency % 1500;
    Tally& tally = *tallies[choice / 5 % tallies.size()];
    tally.add(tally.rows_for(std::vector(count, RowKey{key})), std::vector(count, Sample{.weight = weight}),
              std::vector<std::uint32_t>(count, length % 99));
    latencies[key][weight] += count;
    threads[key].insert(length % 99);
  }
  for (const std::size_t other : {1, 2}) tallies[0]->absorb(std::move(tallies[other]));
  RC_ASSERT(tallies[0]->size() == latencies.size());
  for (const auto& entry : latencies) {
    const std::uint32_t row = tallies[0]->find({entry.first}).value();
    std::map<std::uint64_t, std::uint64_t> kept;
    for (const auto& [latency, count] : tallies[0]->latencies(row).counts) kept[latency] += count;
    RC_ASSERT(kept == entry.second);
    RC_ASSERT(tallies[0]->threads({&row, 1}) == threads[entry.first].size());
  }
}

BOOST_AUTO_TEST_CASE(a_histogram_counts_past_sixteen_bits) {
  Tally tally({true});
  for (const std::uint64_t weight : {9, 5})
    tally.add(tally.rows_for(std::vector<RowKey>(70'000)), std::vector(70'000, Sample{.weight = weight}), {});
  BOOST_TEST(tally.latencies(0).above(5) == 70'000);
  BOOST_TEST((tally.latencies(0).percentile(50) == 5 && tally.latencies(0).percentile(51) == 9));
}

BOOST_AUTO_TEST_CASE(a_jump_back_from_a_rare_path_closes_no_loop) {
  using namespace std::string_view_literals;
  // 0: jz 7;  2: dec ecx;  4: jnz 2;  6: ret;  7: nop;  8: jmp 6
  BOOST_TEST((find_loops("\x74\x05\xff\xc9\x75\xfc\xc3\x90\xeb\xfc"sv, 64) == std::vector<CodeLoop>{{2, 6}}));
}

BOOST_AUTO_TEST_CASE(long_names_lose_their_least_telling_parts_first) {
  const std::string name = "std::vector<int, std::allocator<int> >::operator()(unsigned long) const";
  BOOST_TEST(short_name(name, 99) == name);
  BOOST_TEST(short_name(name, 60) == "std::vector<int, std::allocator<int> >::operator()() const");
  BOOST_TEST(short_name(name, 40) == "std::vector<>::operator()() const");
  BOOST_TEST(short_name("a_very_long_function_name", 12) == "a_ver.._name");
}

/// Stands for a measurement beside the samples: it gives each of them a weight of its own, in a further event.
struct Doubler : RecordObserver {
  Machine* machine = nullptr;
  int polls = 0;
  std::vector<Sample> seen;

  void start(Engine& engine, Nanoseconds /*clock_offset*/) override { machine = &engine.host().machine(); }
  Nanoseconds poll() override { return ++polls, machine->now() + millisecond; }
  void take(std::span<const Sample> samples, PerfWriter& /*writer*/) override {
    seen.insert(seen.end(), samples.begin(), samples.end());
  }
  void finish(PerfWriter& writer, Result& /*result*/) override {
    const std::uint16_t event = writer.add_event("double", perf_event_attr(writer.header().events[0].attr));
    for (Sample sample : seen) {
      sample.event = event;
      sample.period *= 2;
      writer.write(sample);
    }
  }
};

BOOST_AUTO_TEST_CASE(a_recording_reaches_an_observer_and_typed_columns) {
  const testing::TemporaryFolder folder;
  Host host({.machine = "sim:haswell-ep"});
  Doubler doubler;
  RecordRequest request{.output = folder.path() + "/perf.data", .load_latency = 100, .observer = &doubler};
  request.where.subject = {.workload = "mixed", .duration = 50 * millisecond};
  BOOST_TEST(record(host, request).simulated);
  BOOST_TEST(doubler.polls == 50);

  const Table events = report({request.output}, {}).table("events");
  BOOST_TEST(events.rows.at(1)[2].number().value() == 2 * events.rows[0][2].number().value());
  const SampleColumns columns = read_sample_columns(request.output, {"function"});
  BOOST_TEST_REQUIRE((columns.size == 2 * doubler.seen.size() && columns.size > 100 && columns.simulated));
  for (std::size_t i = 0; i < doubler.seen.size(); ++i) {
    BOOST_TEST(columns["address"].values<std::uint64_t>()[i] == doubler.seen[i].address);
    BOOST_TEST(columns["weight"].values<std::uint64_t>()[i] > 100);
    BOOST_TEST(columns["source"].labels.at(columns["source"].values<std::uint8_t>()[i]) == "local DRAM");
    BOOST_TEST(columns["function"].labels.at(columns["function"].values<std::uint32_t>()[i]) == "pmukit_chase");
  }
  BOOST_TEST(columns["event"].labels.at(columns["event"].values<std::uint16_t>().back()) == "double");
  BOOST_TEST(
      testing::fails(Fault::bad_input, {"4 bytes"}, [&] { std::ignore = columns["tid"].values<std::uint64_t>(); }));
}

BOOST_AUTO_TEST_CASE(a_long_timeline_stays_small_and_keeps_its_peak) {
  Timeline timeline;
  Result part{.tables = {{"intervals", {{"time"}, {"event"}, {"scope"}, {"value"}, {"unit"}}}}};
  for (int time = 1; time <= 10'000; ++time) {
    part.tables[0].rows = {{time, "cycles", "cpu0", time == 4321 ? 777'777 : 1, ""}};
    timeline.add(part);
  }
  const std::string commands = timeline.chart().commands;
  BOOST_TEST((commands.size() < 20'000 && commands.find(" 777777\n") != std::string::npos));
}

}  // namespace
}  // namespace pmukit
