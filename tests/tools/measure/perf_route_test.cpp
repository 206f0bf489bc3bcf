#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/tests/tools/measure/rig.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(perf_route)

const std::string pmus = std::string(perf_pmu_folder) + "/";

void through_perf(StatRequest& request) { request.where.access = Route::perf; }

void for_a_second(StatRequest& request) {
  through_perf(request);
  request.where.subject.duration = second;
}

void remove_pmu(Rig& rig, const std::string& name) {
  std::erase_if(rig.files(), [&](const auto& file) { return file.first.starts_with(pmus + name + "/"); });
}

BOOST_AUTO_TEST_CASE(a_cpu_that_goes_offline_and_comes_back_has_no_count) {
  for (const char* events : {"cpu-clock", "cycles,r81d0"}) {
    Rig rig("skylake-sp");
    rig.mid_run = [&] {
      for (const char* online : {"0", "1"}) {
        BOOST_TEST(rig.write_file("/sys/devices/system/cpu/cpu2/online", online) == 0);
        rig.sleep_until(rig.now() + millisecond);
      }
    };
    const Result result = rig.count("1,2", events, for_a_second);
    BOOST_TEST(status(result, "totals", 0) == "cpu-offline");
    BOOST_TEST(status(result, "readings", 0) == "ok");
    BOOST_TEST(has_note(result, "CPU 2 went offline"));
  }
}

BOOST_AUTO_TEST_CASE(a_process_that_loses_its_counters_for_a_while_is_not_counted) {
  Rig rig("alderlake");
  rig.mid_run = [&] {
    rig.sleep_until(rig.now() + 10 * millisecond);
    perf_event_attr attr = attr_of({.type = rig.spec().core_types[0].perf_type, .config = 0x81d0});
    attr.pinned = 1;
    std::vector<int> theirs;
    for (const sim::SimCpu& cpu : rig.spec().cpus) {
      for (int n = 0; n < cpu.spec->general; ++n) theirs.push_back(rig.perf_open(attr, -1, cpu.id, -1));
    }
    rig.sleep_until(rig.now() + 10 * millisecond);
    for (const int descriptor : theirs) rig.perf_close(descriptor);
  };
  const Result result = rig.count("", "cpu_core/event=0xd0,umask=0x81/", for_a_second);
  BOOST_TEST(status(result, "totals", 0) == "not-counted");
  BOOST_TEST(status(rig.count("", "cpu_core/event=0xd0,umask=0x81/", for_a_second), "totals", 0) == "ok");
}

BOOST_AUTO_TEST_CASE(events_that_leak_into_the_sibling_get_half_the_counters) {
  Rig rig("haswell-ep");
  BOOST_TEST(fails(Fault::refused, {"only 2 general counters"},
                   [&] { std::ignore = rig.count("1", "{r81d0,r82d0,r01d1}", through_perf); }));
  BOOST_TEST(total(rig.count("1", "{r81d0:u,r82d0,instructions}", through_perf)) == chase_loads);
  const Result in_turns = rig.count("1", "r81d0,r82d0,r01d1", for_a_second);
  for (const std::size_t row : {0, 1, 2}) BOOST_TEST(status(in_turns, "totals", row) == "estimated");
  BOOST_TEST(total(Rig("haswell-ep,smt=off").count("1", "{r81d0:u,r82d0,r01d1}", through_perf)) == chase_loads);
}

BOOST_AUTO_TEST_CASE(slices_that_linux_omits_leave_the_sum_incomplete) {
  Rig fewer_cores("haswell-ep,cores=8");
  const Result result = fewer_cores.count("1", "UNC_C_CLOCKTICKS", through_perf);
  BOOST_TEST(status(result, "totals", 0) == "incomplete");
  BOOST_TEST(has_note(result, "--access msr"));
  BOOST_TEST(status(Rig("haswell-ep").count("1", "UNC_C_CLOCKTICKS", through_perf), "totals", 0) == "ok");
}

BOOST_AUTO_TEST_CASE(the_pmu_has_the_name_that_sysfs_gives_it) {
  Rig no_e_cores("sapphirerapids");
  no_e_cores.files()[pmus + "cpu_core/type"] = no_e_cores.files().at(pmus + "cpu/type");
  no_e_cores.files()[pmus + "cpu_core/cpus"] = no_e_cores.files().at("/sys/devices/system/cpu/online");
  remove_pmu(no_e_cores, "cpu");
  BOOST_TEST(total(no_e_cores.count("1", "r81d0:u", through_perf)) == chase_loads);
}

/// One PMU then counts on both types of core, so the events of each type must stay on its own CPUs.
BOOST_AUTO_TEST_CASE(a_hybrid_part_that_is_newer_than_its_kernel_is_counted_once) {
  Rig rig("alderlake");
  rig.files()[pmus + "cpu/type"] = rig.files().at(pmus + "cpu_core/type");
  remove_pmu(rig, "cpu_core");
  remove_pmu(rig, "cpu_atom");
  BOOST_TEST(total(rig.count("", "cpu_core/event=0xd0,umask=0x81/u", through_perf)) == chase_loads);
}

BOOST_AUTO_TEST_CASE(an_extra_register_that_the_kernel_does_not_know_is_refused) {
  Rig rig("skylake-sp");
  rig.files()[pmus + "cpu/format/event"] = "config:0-7";
  const auto count = [&] { std::ignore = rig.count("1", "LLC-loads", through_perf); };
  BOOST_TEST(fails(Fault::refused, {"offcore_rsp", "--access msr"}, count));
  rig.files()[pmus + "cpu/format/offcore_rsp"] = "config1:0-63";
  BOOST_CHECK_NO_THROW(count());
}

BOOST_AUTO_TEST_SUITE_END()
