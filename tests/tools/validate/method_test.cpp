#include <rapidcheck.h>
#include <unistd.h>

#include <map>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/tools/validate/scan.hpp"
#include "pmukit/tools/validate/validate.hpp"

namespace pmukit {
namespace {

sim::SimMachine& simulator_of(Host& host) { return dynamic_cast<sim::SimMachine&>(host.machine()); }

std::string verdicts_on(std::initializer_list<Evidence> kernels) {
  std::string text;
  for (const Verdict verdict : judge(kernels)) text += fmt::format("{} ", to_string(verdict));
  return text;
}

Evidence exactly(double measured, double expected) { return {{measured}, expected, 0.001 * std::max(expected, 1.0)}; }

/// The registers that validation may touch on CPU 1, and the kernel's settings.
std::pair<std::vector<std::uint64_t>, sim::Files> state_of(sim::SimMachine& machine) {
  std::vector<std::uint64_t> values;
  for (const std::uint32_t address :
       {0x186, 0x187, 0x188, 0x189, 0xc1, 0xc2, 0xc3, 0xc4, 0x1a4, 0x38d, 0x38f, 0x3f1, 0x3f6}) {
    Access read{msr(1, address)};
    BOOST_TEST_REQUIRE(machine.access_directly(read) == 0);
    values.push_back(read.value);
  }
  return {values, machine.files()};
}

BOOST_AUTO_TEST_SUITE(method)

// The line through 2, 4, 5, 4, 5 is 2.2 + 0.6 x. Its squared residuals sum to 2.4, and t is 3.1824 for 3 degrees of
// freedom, so the interval is 3.1824 * sqrt(2.4 / 3 / 10).
BOOST_AUTO_TEST_CASE(the_fit_is_least_squares_through_the_medians) {
  const std::vector<std::vector<double>> runs{{2, 900, 1}, {4}, {6, 4}, {4, 4, 0}, {5}};
  const Slope slope = fit_slope(runs, 10);
  BOOST_TEST(slope.value == 0.06, boost::test_tools::tolerance(1e-9));
  BOOST_TEST(slope.error == 0.09001, boost::test_tools::tolerance(1e-3));
  BOOST_TEST(slope.overhead == 2.2, boost::test_tools::tolerance(1e-9));
}

BOOST_AUTO_TEST_CASE(any_fixed_overhead_cancels) {
  BOOST_TEST(rc::check([](std::uint16_t rate, std::uint32_t overhead) {
    std::vector<std::vector<double>> runs;
    for (int length = 1; length <= 5; ++length) runs.push_back({overhead + 1000.0 * length * rate});
    const Slope slope = fit_slope(runs, 1000);
    RC_ASSERT(std::abs(slope.value - rate) + slope.error < 1e-6);
  }));
}

BOOST_AUTO_TEST_CASE(a_difference_is_named_from_all_kernels) {
  BOOST_TEST(verdicts_on({exactly(2, 2), exactly(0, 0)}) == "matches matches ");
  BOOST_TEST(verdicts_on({exactly(4, 2), exactly(16, 8), exactly(0, 0)}) == "scaled scaled matches ");
  BOOST_TEST(verdicts_on({exactly(3, 2), exactly(9, 8), exactly(1, 0)}) == "offset offset offset ");
  BOOST_TEST(verdicts_on({exactly(2, 2), exactly(9, 8), exactly(1, 0)}) == "matches also-counts also-counts ");
  BOOST_TEST(verdicts_on({exactly(2, 2), exactly(4, 8)}) == "matches scaled ");
  BOOST_TEST(verdicts_on({exactly(0, 2), exactly(0, 0)}) == "zero matches ");
  BOOST_TEST(verdicts_on({exactly(2, 1), exactly(2, 1)}) == "scaled scaled ");
  BOOST_TEST(verdicts_on({{{2, 0.5}, 2, 0.01}, {{2.6, 0.5}, 2, 0.01}}) == "noisy noisy ");
  BOOST_TEST(verdicts_on({{{20, 0.5}, 2, 0.01}}) == "scaled ");
}

BOOST_AUTO_TEST_CASE(a_sound_machine_raises_no_false_alarm_over_100_seeds) {
  const std::vector<std::string> models{"haswell-ep", "skylake-sp", "sapphirerapids", "nehalem-ep", "broadwell-ep"};
  std::set<double> anchors;
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    // With interrupts, other programs and SMIs, which no real machine is without.
    const std::string machine =
        fmt::format("sim:{},sockets=1,cores=2,smt=off,disturb={},smi=500", models[seed % models.size()], seed);
    Host host({.machine = machine, .seed = seed});
    const Result result = validate(host, {});
    const Table& table = result.table("results");
    int matches = 0;
    for (const auto& row : table.rows) {
      const std::string verdict = row[table.column("verdict")].text();
      matches += verdict == "matches";
      if (verdict != "matches" && verdict != "conditions-not-met")
        BOOST_ERROR(machine << ": " << row[0].text() << " on " << row[1].text() << " is " << verdict << " "
                            << row[table.column("detail")].text());
    }
    BOOST_TEST(matches >= 60);
    BOOST_TEST(!result.invalid);
    BOOST_TEST(simulator_of(host).hazards().empty());
    anchors.insert(table.rows[0][table.column("measured")].number().value_or(0));
  }
  BOOST_TEST(anchors.size() > 10U);  // The seeds did differ.
}

/// Keeps the simulator's registers, and hides that they are simulated, so that its answers are given.
struct PassingForReal : sim::SimMachine {
  using SimMachine::SimMachine;
  [[nodiscard]] bool simulated() const override { return false; }
};

BOOST_AUTO_TEST_CASE(open_questions_get_the_answers_of_the_machine) {
  const auto answers_of = [](std::string_view model) {
    PassingForReal machine(model);
    Host host(machine, &machine, {});
    const Table table = validate(host, {}).table("open_questions");
    std::map<std::string, std::pair<std::string, double>> answers;
    for (const auto& row : table.rows) answers[row[0].text()] = {row[1].text(), row[2].number().value_or(-1)};
    return answers;
  };
  auto answers = answers_of("haswell-ep,sockets=1,cores=2");
  BOOST_TEST(answers["latency-through-msrs"].first == "yes");
  for (const char* name : {"latency-without-pebs-enable", "latency-with-low-bit-alone", "latency-with-high-bit-alone"})
    BOOST_TEST(answers[name].first == "no");
  // The simulator tags a load every 10,000 cycles, and takes 4 for each of these and 2 microseconds for an MSR.
  BOOST_TEST(answers["tagging-ratio-l1"].second == 4.0 / 10'000, boost::test_tools::tolerance(0.1));
  BOOST_TEST(answers["local-read-cost"].second == 2000);
  BOOST_TEST(answers_of("sapphirerapids,sockets=1,cores=2")["latency-without-aux-event"].first == "no");
}

BOOST_AUTO_TEST_CASE(a_bound_is_judged_on_one_side) {
  const auto bounded = [](double measured, double error, Bound bound) {
    return verdicts_on({{{measured, error}, 10, 0.1, bound}});
  };
  BOOST_TEST(bounded(5, 2, Bound::at_most) == "matches ");
  BOOST_TEST(bounded(10, 2, Bound::at_most) == "noisy ");
  BOOST_TEST(bounded(11, 0, Bound::at_most) == "also-counts ");
  BOOST_TEST(bounded(500, 100, Bound::at_least) == "matches ");
  BOOST_TEST(bounded(5, 0, Bound::at_least) == "scaled ");
  BOOST_TEST(bounded(0, 0, Bound::at_least) == "zero ");
}

BOOST_AUTO_TEST_CASE(the_machine_is_left_as_found) {
  Host host({.machine = "sim:haswell-ep"});
  Access prefetchers{msr(1, 0x1a4), true, 0x2};
  BOOST_TEST_REQUIRE(simulator_of(host).access_directly(prefetchers) == 0);
  const auto before = state_of(simulator_of(host));
  BOOST_TEST(!validate(host, {.where = {.cpus = "1", .isolate = "single-thread"}}).invalid);
  BOOST_TEST((state_of(simulator_of(host)) == before));
}

// The simulator lends its registers, and the kernel runs natively on the CPU of that number.
BOOST_AUTO_TEST_CASE(a_kernel_that_fails_while_counters_run_leaves_the_machine_as_found,
                     *boost::unit_test::precondition([](auto) {
                       const std::vector<CpuId> cpus = affinity();
                       return std::count(cpus.begin(), cpus.end(), 1) > 0;
                     })) {
  for (const auto& [fault, reported] : {std::pair("ud2", "crashed: Illegal instruction"), {"3: jmp 3b", "hung"}}) {
    sim::SimMachine machine("haswell-ep,sockets=1,cores=2");
    const auto before = state_of(machine);
    // The kernel fails once it can no longer find this file, which goes when the counters first start.
    const testing::TemporaryFolder folder;
    const std::string path = folder.write("present", "");
    bool counted = false;
    const auto trace = [&](std::string_view line) {
      counted = counted || (line == "# start" && unlink(path.c_str()) == 0);
    };
    Host host(machine, nullptr, {.trace = trace});
    const std::string init = fmt::format(
        "jmp 1f; 0: .asciz \"{}\"; 1: lea rdi, [rip + 0b]; xor esi, esi; mov eax, 21; syscall; test eax, eax; jz 2f; "
        "{}; 2:",
        path, fault);
    const Result result = validate(host, {.where = {.cpus = "1"},
                                          .events = {"r81d0"},
                                          .assembly = AssemblyText{"nop", init},
                                          .expect = 1,
                                          .timeout = second});
    BOOST_TEST(counted);
    BOOST_TEST(result.invalid);
    BOOST_TEST(join(result.notes, "\n").find(reported) != std::string::npos, join(result.notes, "\n"));
    BOOST_TEST((state_of(machine) == before));
  }
}

BOOST_AUTO_TEST_CASE(likeness_finds_the_factor) {
  const Likeness same = likeness({2, 0, 16, 4}, {1, 0, 8, 2});
  BOOST_TEST(same.similarity == 1);
  BOOST_TEST(same.factor == 2);
  BOOST_TEST(likeness({1, 0}, {0, 1}).similarity == 0);
  BOOST_TEST(likeness({1, 1, 0}, {1, 0, 0}).similarity == 0.5);
}

BOOST_AUTO_TEST_CASE(a_scan_is_the_product_of_its_lists) {
  BOOST_TEST(parse_scan("event=0xd0..0xd1, umask=1,0x80") ==
             (std::vector<std::uint64_t>{0x01d0, 0x80d0, 0x01d1, 0x80d1}));
  BOOST_TEST(parse_scan("inv=1,Event=0x0e,cmask=2,edge=1") == std::vector<std::uint64_t>{0x0284000e});
  BOOST_TEST(testing::fails(Fault::bad_input, {"65536"},
                            [] { std::ignore = parse_scan("event=0..255,umask=0..255,cmask=0,1"); }));
  BOOST_TEST(rc::check([] {
    const auto pieces = *rc::gen::container<std::vector<std::string>>(
        rc::gen::element<std::string>("event", "umask", "=", ",", "..", "1", "0xff", "256", ":", "x2", " "));
    try {
      for (const std::uint64_t code : parse_scan("event=" + join(pieces, ""))) RC_ASSERT(code <= 0xffffU);
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
    }
  }));
}

BOOST_AUTO_TEST_CASE(a_damaged_file_of_claims_is_read_or_refused) {
  const testing::TemporaryFolder folder;
  const DataFolder built_in(validate_data(), "claims");
  const std::string whole = built_in.text("memory") + built_in.text("questions");
  BOOST_TEST(rc::check([&] {
    std::string text = whole;
    text.erase(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size())), *rc::gen::inRange(1, 30));
    try {
      for (const Claim& claim : load_claims({}, std::vector{folder.write("claims.toml", text)}).claims)
        RC_ASSERT(!claim.counts.empty());
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
      RC_ASSERT(std::string(error.what()).find("claims.toml:") != std::string::npos);
    }
  }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit
