#include "pmukit/msr/counters.hpp"
#include "pmukit/tests/tools/measure/rig.hpp"
#include "pmukit/tools/inspect/doctor.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(counting)

/// What a counter of this width sums to, if its reads give these values.
long double sum_of_reads(int width, const std::vector<std::uint64_t>& values) {
  Rig rig("haswell-ep");
  std::size_t next = 0;
  rig.intercept = [&](Access& access) {
    BOOST_TEST(!access.write);
    access.value = values.at(next++);
    return 0;
  };
  Bus bus(rig);
  Session session(bus);
  const Plan plan{.counters = {{0, Scope::socket(0), "counter", msr(0, 0x611), width, 1e6}}};
  const auto counters = register_counters(session, plan);
  counters->prime();
  while (next < values.size()) counters->poll();
  BOOST_TEST(has_value(counters->readings()[0].status));
  return counters->readings()[0].value;
}

BOOST_AUTO_TEST_CASE(differences_are_taken_at_the_counters_width) {
  BOOST_TEST(sum_of_reads(32, {0xffffff00, 0x100}) == 512);
  BOOST_TEST(sum_of_reads(48, {0xfffffffffff0, 0x10}) == 32);
  BOOST_TEST(sum_of_reads(48, {0, 100, 250, 300}) == 300);
}

BOOST_AUTO_TEST_CASE(no_wrap_is_missed_in_a_run_of_two_days) {
  Rig rig("haswell-ep,sockets=1,cores=1");
  Program spin{.loops = {{.iterations = UINT64_MAX}}};
  rig.run_in_background(spin, std::vector{1});
  const Result result =
      rig.count("1", "cycles", [](auto& request) { request.where.subject = {.duration = 2 * 86400 * second}; });
  BOOST_TEST(total(result) == 2 * 86400 * 2.5e9, boost::test_tools::tolerance(1e-6));
  BOOST_TEST(total(result) > 0x1p48);
}

BOOST_AUTO_TEST_CASE(a_second_on_twelve_cpus_takes_at_most_36_accesses_between_the_first_start_and_the_last_stop) {
  Rig rig("haswell-ep");
  rig.count("0-11", "r81d0,r82d0,r0151,r00c4,cycles,instructions,ref-cycles",
            [](auto& request) { request.where.subject = {.duration = second}; });
  const auto first = std::find_if(rig.log.begin(), rig.log.end(), [](const Access& access) {
    return access.write && access.reg.address == 0x38f && access.value != 0;
  });
  const auto last = std::find_if(first, rig.log.end(), [](const Access& access) {
    return access.write && access.reg == msr(11, 0x38f) && access.value == 0;
  });
  BOOST_TEST(std::distance(first, last) - 1 <= 36);
  for (CpuId cpu = 0; cpu < 12; ++cpu) {
    const Access &start = first[cpu], &look = last[2 * cpu - 23], &stop = last[2 * cpu - 22];
    for (const Access& access : {start, look, stop}) BOOST_TEST((access.reg == msr(cpu, 0x38f)));
    BOOST_TEST((start.write && start.value == 0x70000000f && !look.write && stop.write && stop.value == 0));
  }
}

BOOST_AUTO_TEST_CASE(an_interval_reads_seven_counters_and_their_controls_in_two_batches) {
  for (const Route access : {Route::msr, Route::msr_safe}) {
    Rig rig("haswell-ep");
    std::vector<std::pair<std::size_t, int>> costs;
    rig.count("0-11", "r81d0,r82d0,r0151,r00c4,cycles,instructions,ref-cycles", [&](StatRequest& request) {
      request.where.access = access;
      request.interval = millisecond;
      request.on_interval = [&](const Result&) { costs.emplace_back(rig.log.size(), rig.batches); };
    });
    BOOST_TEST(costs.at(2).first - costs.at(1).first == (access == Route::msr ? 13 * 12U : 0));
    BOOST_TEST(costs.at(2).second - costs.at(1).second == (access == Route::msr ? 0 : 2));
  }
}

BOOST_AUTO_TEST_CASE(siblings_do_not_corrupt_each_other) {
  Rig rig("haswell-ep");
  const Result result = rig.count("1,25", "r81d0:u,r00c4:u,r00c5:u");
  BOOST_TEST(total(result, 0) == 2 * chase_loads);
  BOOST_TEST(total(result, 1) == 2 * chase_loads);
  BOOST_TEST(total(result, 2) == 0);
}

BOOST_AUTO_TEST_CASE(a_siblings_corrupting_counter_is_avoided) {
  Rig rig("haswell-ep");
  rig.poke(25, 0x186, 0x4381d0);
  rig.run_in_background({.loops = {{.code = {{Signal::loads, 1}}, .iterations = UINT64_MAX}}}, std::vector{25});
  const Result result = rig.count("1", "r00c5:u,r02c4:u,r08c4:u");
  for (const std::size_t row : {0, 1, 2}) BOOST_TEST(total(result, row) == 0);
}

BOOST_AUTO_TEST_CASE(events_that_do_not_fit_are_estimated_or_rerun_on_every_route) {
  const char* events = "r81d0:u,r01d1:u,r00c4:u,r01c4:u,r20c4:u,r04c4:u,instructions:u";
  for (const Route access : {Route::msr, Route::msr_safe, Route::perf}) {
    for (const Method method : {Method::slice, Method::rerun}) {
      Rig rig("skylake-sp");
      const Result result = rig.count("", events, [&](StatRequest& request) {
        request.where.access = access;
        request.method = method;
      });
      BOOST_TEST(total(result, 6) == 3 * chase_loads);  // A fixed counter takes no turns.
      for (std::size_t row = 0; row < 6; ++row) {
        BOOST_TEST(status(result, "totals", row) == (method == Method::slice ? "estimated" : "ok"));
        BOOST_TEST(total(result, row) == chase_loads,
                   boost::test_tools::tolerance(method == Method::slice ? 0.01 : 0.0));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(user_only_events_stay_off_broadwells_upper_counters) {
  Rig rig("broadwell-ep,smt=off");
  const Result result = rig.count("1", "r00c4:u,r01c4:u,r20c4:u,r04c4:u,r010e:u,r01c2:u,r02c2:u,r81d0:u",
                                  [](auto& request) { request.method = Method::rerun; });
  for (std::size_t row = 0; row < 8; ++row) BOOST_TEST(total(result, row) >= chase_loads);
}

BOOST_AUTO_TEST_CASE(msr_safe_that_drops_bits_or_lacks_a_register_gives_no_number) {
  const auto through = [](const char* from, const char* to) {
    Rig rig("haswell-ep");
    Host host(rig, &rig, {});
    std::string list = msr_safe_allowlist(host);
    rig.files()["/dev/cpu/msr_allowlist"] = list.replace(list.find(from), std::string_view(from).size(), to);
    const auto before = rig.state();
    Result result = rig.count("1", "cpu/event=0xcd,umask=1,ldlat=3/",
                              [](auto& request) { request.where.access = Route::msr_safe; });
    BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
    return result;
  };
  BOOST_TEST(total(through("#", "#")) > 0);
  BOOST_TEST(status(through("0x000003f1 0x00000008", "0x000003f1 0x00000000"), "totals", 0) == "write-ignored");
  BOOST_TEST(fails(Fault::refused, {"0x3f6", "allowlist"}, [&] { through("0x000003f6", "0x000003f5"); }));
  BOOST_TEST(fails(Fault::refused, {"0x3f6", "allowlist"},
                   [&] { through("0x000003f6 0x000000000000ffff", "0x000003f6 0x0"); }));
}

BOOST_AUTO_TEST_CASE(an_unknown_major_version_of_msr_safe_gets_no_batch) {
  Rig rig("haswell-ep");
  rig.files()["/dev/cpu/msr_safe_version"] = "2.0.0";
  BOOST_TEST(total(rig.count("1", "r81d0:u", [](auto& request) { request.where.access = Route::msr_safe; })) ==
             chase_loads);
  BOOST_TEST(rig.batches == 0);
}

BOOST_AUTO_TEST_CASE(a_load_latency_event_that_is_dead_is_never_zero) {
  Rig rig("haswell-ep");
  BOOST_TEST(total(rig.count("1", "cpu/event=0xcd,umask=1,ldlat=500/")) == 0);
  rig.intercept = [](Access& access) {
    return !access.write && access.reg.address == 0xc4 ? std::optional(access.value = 0) : std::nullopt;
  };
  BOOST_TEST(status(rig.count("1", "cpu/event=0xcd,umask=1,ldlat=500/"), "totals", 0) == "does-not-count");
}

BOOST_AUTO_TEST_SUITE_END()
