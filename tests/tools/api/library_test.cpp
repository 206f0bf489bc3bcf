#include <sys/mman.h>
#include <sys/wait.h>

#include <thread>

#include "pmukit/pmukit.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tests/tools/api/fake_pmu.hpp"
#include "pmukit/tools/api/setup.hpp"

namespace pmukit::testing {
namespace {

/// Exactly one page fault for each page.
[[gnu::no_sanitize_address]] void fault_in_pages(std::size_t pages) {
  auto* memory =
      static_cast<volatile char*>(mmap(nullptr, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(const_cast<char*>(memory), pages * 4096, MADV_NOHUGEPAGE);
  for (std::size_t page = 0; page < pages; ++page) memory[page * 4096] = 1;
  munmap(const_cast<char*>(memory), pages * 4096);
}

boost::unit_test::decorator::precondition needs_perf_events() {
  return boost::unit_test::precondition([](boost::unit_test::test_unit_id) {
    boost::test_tools::assertion_result allowed(
        !fails(Fault::refused, {}, [] { EventCounter("page-faults").start(); }));
    allowed.message() << "the kernel allows no perf events";
    return allowed;
  });
}

double faults_counted(EventCounter& counter, const std::function<void()>& work) {
  counter.start();
  work();
  counter.stop();
  return counter["page-faults"];
}

BOOST_AUTO_TEST_SUITE(rdpmc)

BOOST_AUTO_TEST_CASE(adds_the_kernels_offset_to_the_sign_extended_counter) {
  const FakePmu pmu;
  ThreadCounters counters(pmu.events(1));
  ThreadCounts counts{};
  // The kernel starts a counter at minus the period, and makes up for that in the offset.
  pmu.page->offset = 0x7fffffffffff + 1000;
  FakePmu::on_rdpmc = [] { return 0x800000000001 + 234; };
  counters.read_before(counts);
  BOOST_TEST(counts[0] == 1234U);
  BOOST_TEST(pmu.system_calls() == 0);
}

BOOST_AUTO_TEST_CASE(reads_again_if_the_kernel_moves_the_event_meanwhile) {
  const FakePmu pmu;
  ThreadCounters counters(pmu.events(1));
  ThreadCounts counts{};
  FakePmu::on_rdpmc = [&]() -> std::uint64_t {
    if (pmu.page->lock != 0) return 5;
    pmu.page->lock = 2;
    pmu.page->offset = 700;
    return 699;
  };
  counters.read_after(counts);
  BOOST_TEST(counts[0] == 705U);
}

BOOST_AUTO_TEST_CASE(asks_the_kernel_when_it_is_forbidden_or_the_event_is_off_its_counter) {
  const FakePmu pmu;
  ThreadCounters counters(pmu.events(2));
  ThreadCounts counts{};
  pmu.page->cap_user_rdpmc = 0;
  counters.read_before(counts);
  BOOST_TEST(pmu.system_calls() == 2);
  pmu.page->cap_user_rdpmc = 1;
  pmu.page->index = 0;
  counters.read_after(counts);
  BOOST_TEST(pmu.system_calls() == 4);
  BOOST_TEST(counters.lost() == 0U);
  pmu.make_reads_fail();
  counters.read_after(counts);
  BOOST_TEST(counters.lost() == 3U);
}

BOOST_AUTO_TEST_CASE(a_leader_that_lost_its_counter_voids_its_whole_group) {
  Track track(1);
  track[0].perf = {{.events = {{0}, {1}}}, {.events = {{2}}}};
  const auto readings = ThreadPlan::of({&track, 1}).value().readings({7, 8, 9}, 1, Scope::thread(0));
  BOOST_TEST(!has_value(readings.at(1).status));
  BOOST_TEST((readings.at(2).status == Status::ok && readings.at(2).value == 9));
  track.emplace_back();
  BOOST_TEST(!ThreadPlan::of({&track, 1}).has_value());
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE(library)

BOOST_AUTO_TEST_CASE(counts_this_thread_only_and_each_time_afresh, *needs_perf_events()) {
  EventCounter counter("page-faults,task-clock");
  const double all = faults_counted(counter, [] { fault_in_pages(1000); });
  BOOST_TEST((all >= 1000 && all < 1020));
  BOOST_TEST(counter["task-clock"] > 0);
  BOOST_TEST(faults_counted(counter, [] { std::thread(fault_in_pages, 2000).join(); }) < 500);
  BOOST_TEST(
      fails(Fault::bad_input, {"'cycles' was not counted", "page-faults"}, [&] { std::ignore = counter["cycles"]; }));
}

BOOST_AUTO_TEST_CASE(follows_the_thread_or_child_that_starts_it, *needs_perf_events()) {
  EventCounter counter("page-faults");
  const auto thousand = [&] { return faults_counted(counter, [] { fault_in_pages(1000); }); };
  thousand();
  if (const pid_t child = fork(); child == 0) _exit(thousand() >= 1000 ? 0 : 1);
  int status = -1;
  wait(&status);
  BOOST_TEST(status == 0);
  double elsewhere = 0;
  std::thread([&] { elsewhere = thousand(), counter.start(); }).join();
  BOOST_TEST(elsewhere >= 1000);
  BOOST_TEST(fails(Fault::bad_input, {"thread that started it"}, [&] { counter.stop(); }));
}

BOOST_AUTO_TEST_CASE(misuse_is_an_error) {
  EventCounter counter("cycles", {.machine = "sim:haswell-ep", .workload = "chase:16K"});
  BOOST_TEST(fails(Fault::bad_input, {"not started"}, [&] { counter.stop(); }));
  BOOST_TEST(fails(Fault::bad_input, {"no result"}, [&] { std::ignore = counter.result(); }));
  counter.start();
  BOOST_TEST(fails(Fault::bad_input, {"already"}, [&] { counter.start(); }));
  BOOST_TEST(
      fails(Fault::bad_input, {"NO_SUCH"}, [] { EventCounter("NO_SUCH", {.machine = "sim:haswell-ep"}).start(); }));
  BOOST_TEST(
      fails(Fault::bad_input, {"not both"}, [] { std::ignore = stat([] {}, "task-clock", {.command = {"true"}}); }));
  BOOST_TEST(fails(Fault::bad_input, {"duration"}, [] { std::ignore = stat([] {}, "task-clock", {.duration = -1}); }));
}

BOOST_AUTO_TEST_CASE(on_named_cpus_it_counts_cores_and_boxes_through_registers) {
  const Setup setup{.machine = "sim:haswell-ep", .cpus = "13", .workload = "stream:256M"};
  const std::string events = "instructions,UNC_M_CAS_COUNT.RD";
  EventCounter counter(events, setup);
  counter.start();
  counter.stop();
  const Result& result = counter.result();
  BOOST_TEST(Value(result.facts)["machine"]["access"].text() == "msr");
  BOOST_TEST(result.table("readings").rows[0][1].text() == "cpu13");
  BOOST_TEST(result.table("sockets").rows.at(0)[1].text() == "socket1");
  BOOST_TEST(counter["UNC_M_CAS_COUNT.RD"] * 64 >= 256 << 20);
  BOOST_TEST(counter["instructions"] == stat({}, events, setup).table("totals").rows[0][2].number().value_or(0));
  BOOST_TEST((result.simulated && result.notes.at(0).find("cannot see your code") != std::string::npos));
}

BOOST_AUTO_TEST_CASE(a_value_that_was_not_measured_throws) {
  EventCounter counter("r1234", {.machine = "sim:haswell-ep", .cpus = "1", .workload = "chase:16K"});
  counter.start();
  counter.stop();
  BOOST_TEST(fails(Fault::invalid, {"unmodelled"}, [&] { std::ignore = counter["r1234"]; }));
}

BOOST_AUTO_TEST_CASE(a_sweep_calls_its_callable_on_this_thread_once_for_each_run) {
  int calls = 0;
  const auto work = [&, caller = std::this_thread::get_id()] {
    calls += std::this_thread::get_id() == caller ? 1 : 100;
  };
  const Result result = sweep(
      work, "8,64", {.machine = "sim:haswell-ep", .cpus = "2", .workload = "chase:8M", .method = "rerun", .repeat = 2});
  BOOST_TEST(calls == 2 * 3);  // With the reference threshold.
  BOOST_TEST(result.table("points").rows.size() == 2U);
  BOOST_TEST(!sweep(work, "8,64", {.machine = "sim:haswell-ep"}).invalid);
  BOOST_TEST(calls == 7);
}

BOOST_AUTO_TEST_CASE(a_callable_that_throws_ends_the_sweep_and_the_machine_is_restored) {
  std::string last_select;
  const auto trace = [&](std::string_view line) {
    if (line.starts_with("W msr 2 0x3f1 ")) last_select = line;
  };
  int calls = 0;
  const auto work = [&] { throw std::range_error(std::to_string(++calls)); };
  const Setup setup{.machine = "sim:haswell-ep", .cpus = "2", .method = "rerun", .trace = trace};
  BOOST_CHECK_THROW(std::ignore = sweep(work, "8,64", setup), std::range_error);
  BOOST_TEST(calls == 1);
  BOOST_TEST(last_select.starts_with("W msr 2 0x3f1 0x0 "));
}

BOOST_AUTO_TEST_CASE(stat_repeats_a_callable, *needs_perf_events()) {
  const Result result = stat([] { fault_in_pages(500); }, "page-faults", {.repeat = 3});
  const double mean = result.table("totals").rows[0][2].number().value_or(0);
  BOOST_TEST((mean >= 500 && mean < 550));
  int calls = 0;
  BOOST_TEST(Value(stat([&] { ++calls; }, "task-clock", {.duration = 0.02}).facts)["seconds"].number().value_or(0) >=
             0.02);
  BOOST_TEST(calls > 1);
}

BOOST_AUTO_TEST_CASE(a_signal_ends_the_program_as_it_would_have) {
  if (fork() == 0) {
    std::ignore = stat([] { kill(getpid(), SIGTERM), sleep(10), sleep(10); }, "cycles", {.machine = "sim:haswell-ep"});
    _exit(0);
  }
  int status = 0;
  wait(&status);
  BOOST_TEST((WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit::testing
