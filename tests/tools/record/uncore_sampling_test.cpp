#include "pmukit/tools/record/uncore_sampling.hpp"

#include "pmukit/tests/tools/measure/rig.hpp"
#include "pmukit/tools/profile/report.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(uncore_sampling)

constexpr std::uint64_t lines_of_a_lap = 2'000'000;
constexpr std::uint64_t laps = 8;

/// Two functions that miss every cache: the first reads 90% of the lines, in about half the time.
Result record_two_functions(Rig& rig, const std::string& path, const std::string& event, const std::string& isolate) {
  Host host(rig, &rig, {});
  RecordRequest request{.where = {.cpus = "13", .isolate = isolate}, .output = path};
  const Workload workload{{{&kernel_named("stream"), 1 << 28, lines_of_a_lap * 9 / 10},
                           {&kernel_named("chase"), 1 << 28, lines_of_a_lap / 10}},
                          laps};
  request.where.subject.custom = [&](Host&, std::span<const CpuId> cpus, auto) { return launch(host, workload, cpus); };
  return record_with_uncore(host, request, {&event, 1});
}

BOOST_AUTO_TEST_CASE(traffic_goes_to_the_function_that_caused_it) {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/app.data";
  for (const std::string event : {"UNC_M_CAS_COUNT.RD", "uncore_cbox/event=0x35,umask=0xa/"}) {
    Rig rig("haswell-ep");
    const auto before = rig.state();
    std::string online;
    rig.mid_run = [&] { online = rig.files()["/sys/devices/system/cpu/online"]; };
    const Result recorded = record_two_functions(rig, path, event, "one-core");
    // Only a box in MSRs needs a housekeeping CPU.
    BOOST_TEST(online == (event.starts_with("UNC_M") ? "0-11,13,24-35" : "0-13,24-35"));
    BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
    BOOST_TEST(!recorded.invalid);
    BOOST_TEST(Value(recorded.facts)["uncore_hz"].number().value_or(0) > 900);

    const Result reduced = report({path}, {});
    std::map<std::string, double> shares;
    for (std::size_t row = 0; row < reduced.table("rows").rows.size(); ++row) {
      if (cell(reduced, "rows", row, "event").text() != event) continue;
      shares[cell(reduced, "rows", row, "key").text()] =
          cell(reduced, "rows", row, "period").number().value_or(0) / (laps * lines_of_a_lap);
    }
    BOOST_TEST_MESSAGE(event << ": " << shares["pmukit_stream"] << " and " << shares["pmukit_chase"]);
    BOOST_TEST(std::abs(shares["pmukit_stream"] - 0.9) < 0.03);
    BOOST_TEST(std::abs(shares["pmukit_chase"] - 0.1) < 0.03);
  }
}

void start_neighbour(Rig& rig, CpuId cpu) {
  rig.run_in_background(to_program({{{&kernel_named("stream"), 1 << 28, 1 << 20}}, Workload::endless}), {&cpu, 1});
}

BOOST_AUTO_TEST_CASE(a_noisy_neighbour_makes_it_invalid_but_only_in_the_same_package) {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/app.data";
  for (const CpuId neighbour : {2, 15}) {
    Rig rig("haswell-ep");
    start_neighbour(rig, neighbour);
    const Result recorded = record_two_functions(rig, path, "UNC_M_CAS_COUNT.RD", "");
    BOOST_TEST(recorded.invalid == (neighbour == 15));
    BOOST_TEST(has_note(recorded, "--isolate one-core") == recorded.invalid);
    BOOST_TEST(cell(recorded, "uncore", 0, "attributed").is_null() == recorded.invalid);
    BOOST_TEST(report({path}, {}).invalid == recorded.invalid);
  }
}

BOOST_AUTO_TEST_CASE(with_no_other_core_the_rate_falls_to_keep_the_loss_under_one_percent) {
  const TemporaryFolder folder;
  Rig rig("haswell-ep,sockets=1,cores=1,smt=off");
  Host host(rig, &rig, {});
  const RecordRequest request{.where = {.cpus = "0", .subject = {.workload = "chase:64M"}},
                              .output = folder.path() + "/app.data"};
  const Value facts = record_with_uncore(host, request, std::vector<std::string>{"UNC_C_LLC_VICTIMS.M_STATE"}).facts;
  BOOST_TEST(facts["uncore_hz"].number().value_or(0) < 500);
  BOOST_TEST((facts["measured_core_loss"].number() > 0.005 && facts["measured_core_loss"].number() < 0.01));
}

BOOST_AUTO_TEST_CASE(the_thread_filter_finds_its_scrambled_id_beside_a_noisy_neighbour) {
  const std::pair<const char*, const char*> machines[] = {
      {"sandybridge-ep", "uncore_cbox/event=0x35,umask=0xa/"},
      {"haswell-ep", "uncore_cbox/event=0x35,umask=0xa/"},
      {"skylake-sp,cores=4", "uncore_cha/event=0x35,umask=0x21/"},
      {"sapphirerapids,cores=4", "UNC_CHA_TOR_INSERTS.IA_MISS_DRD"}};
  for (const auto& machine : machines) {
    for (const Route access : {Route::msr, Route::perf}) {
      Rig rig(machine.first, 7);
      start_neighbour(rig, 1);
      const Result result = rig.count("3", machine.second, [&](StatRequest& request) {
        request.where.subject.workload = "stream:256M";
        request.where.thread_filter = true;
        request.where.access = access;
      });
      BOOST_TEST(total(result) == (256 << 20) / 64.0, boost::test_tools::tolerance(1e-4));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_filter_that_does_not_tell_threads_apart_is_refused) {
  Rig rig("haswell-ep");
  rig.intercept = [&](Access& access) {
    if (access.write || access.reg.address < 0xe08 || access.reg.address > 0xe0b) return std::optional<int>();
    access.value = bit(46) + rig.now();
    return std::optional(0);
  };
  BOOST_TEST(fails(Fault::refused, {"cannot tell which ID"}, [&] {
    rig.count("3", "uncore_cbox/event=0x35,umask=0xa/",
              [](StatRequest& request) { request.where.thread_filter = true; });
  }));
}

BOOST_AUTO_TEST_CASE(boxes_are_reached_through_a_cpu_that_stays_online) {
  Rig rig("haswell-ep");
  const Result result =
      rig.count("15", "uncore_cbox/event=0x35,umask=0xa/,power/energy-pkg/", [](StatRequest& request) {
        request.where.subject.workload = "stream:256M";
        request.where.isolate = "one-core";
      });
  BOOST_TEST(total(result) == (256 << 20) / 64.0, boost::test_tools::tolerance(1e-4));
  BOOST_TEST(status(result, "totals", 1) == "ok");
}

BOOST_AUTO_TEST_SUITE_END()
