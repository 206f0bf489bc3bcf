#include "pmukit/tests/tools/measure/rig.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(safety)

constexpr const char* latency32 = "cpu/event=0xcd,umask=1,ldlat=32/u";

/// Fails each access of a run in turn, in the given way, and checks the machine and the numbers.
void fail_each_access(const char* model, const char* events, bool writes_only, int error) {
  const auto run = [&](Rig& rig) {
    rig.poke(1, 0x3f6, 7);
    rig.poke(1, 0xc4, 99);
    const auto before = rig.state();
    std::optional<Result> result;
    try {
      result = rig.count("1,3", events);
    } catch (const Error& refusal) {
      BOOST_TEST((refusal.fault() == Fault::refused), refusal.what());
    }
    BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
    BOOST_TEST(rig.hazards().empty());
    return result;
  };
  Rig sound(model);
  const Result truth = run(sound).value();
  for (std::size_t victim = 0; victim < sound.log.size(); ++victim) {
    if (writes_only && !sound.log[victim].write) continue;
    BOOST_TEST_INFO_SCOPE("access " << victim << ": " << to_string(sound.log[victim].reg));
    Rig rig(model);
    rig.intercept = [&](Access&) { return rig.log.size() == victim ? std::optional(error) : std::nullopt; };
    const auto result = run(rig);
    for (std::size_t row = 0; result && row < truth.table("readings").rows.size(); ++row) {
      const auto value = cell(*result, "readings", row, "value").number();
      BOOST_TEST(value.has_value() == (status(*result, "readings", row) == "ok"));
      BOOST_TEST((value ? *value == cell(truth, "readings", row, "value").number() : result->invalid));
    }
  }
}

BOOST_AUTO_TEST_CASE(any_access_may_fail) {
  fail_each_access("haswell-ep,sockets=1,cores=2", "r81d0:u,r00c4:u,instructions:u", false, EIO);
  fail_each_access("nehalem-ep,sockets=1,cores=2", "r010b:u,instructions:u", false, EIO);
  fail_each_access("sapphirerapids,sockets=1,cores=2", "cpu/event=0xcd,umask=1,ldlat=3/u", false, ENXIO);
}

BOOST_AUTO_TEST_CASE(any_write_may_be_swallowed) {
  fail_each_access("haswell-ep,sockets=1,cores=2", "r81d0:u,instructions:u", true, 0);
}

BOOST_AUTO_TEST_CASE(a_starting_write_that_never_takes_gives_no_zero) {
  Rig rig("haswell-ep");
  rig.intercept = [](Access& access) {
    if (access.write && access.reg.address == 0x38f && access.value >> 32 == 1) access.value &= 0xf;
    return std::nullopt;
  };
  BOOST_TEST(status(rig.count("2", "instructions"), "totals", 0) == "write-ignored");
}

BOOST_AUTO_TEST_CASE(someone_elses_counter_is_shown_and_worked_around) {
  Rig rig("haswell-ep");
  rig.poke(2, 0x186, 0x432724);
  rig.poke(2, 0x187, 0x1300c0);  // Residue: not enabled.
  const Result result = rig.count("2", "r81d0:u,r00c4:u,r01d1:u");
  BOOST_TEST(total(result) == chase_loads);
  BOOST_TEST(has_note(result, "0x432724: event=0x24 umask=0x27"));
  for (const Access& access : rig.log)
    BOOST_TEST(!(access.write && (access.reg.address == 0x186 || access.reg.address == 0xc1)));
  BOOST_TEST(rig.peek(2, 0x187) == 0x1300c0U);
}

BOOST_AUTO_TEST_CASE(what_cannot_be_worked_around_is_refused_with_nothing_written) {
  const auto expect_refusal = [](const char* model, std::uint32_t address, std::uint64_t value, const char* events,
                                 const char* why) {
    Rig rig(model);
    rig.poke(2, address, value);
    BOOST_TEST(fails(Fault::refused, {why},
                     [&] { rig.count("2", events, [](auto& r) { r.where.access = Route::automatic; }); }));
    BOOST_TEST(rig.writes() == 0U);
    BOOST_TEST(rig.files()["/proc/sys/kernel/nmi_watchdog"] == "1");
  };
  expect_refusal("haswell-ep", 0x188, 0x432724, "r0148", "IA32_PERFEVTSEL2");
  expect_refusal("haswell-ep", 0x186, 0x432724, latency32, "0x432724");
  expect_refusal("haswell-ep", 0x3f1, 1, latency32, "IA32_PEBS_ENABLE");
  expect_refusal("westmere-ep", 0x186, 0x432724, "r010b", "reset sequence");
}

BOOST_AUTO_TEST_CASE(a_kept_watchdog_is_worked_around) {
  Rig rig("haswell-ep");
  const auto keep = [](StatRequest& request) {
    request.where.keep_watchdog = true;
    request.where.subject.duration = 2500 * millisecond;
    request.where.access = Route::automatic;
  };
  rig.mid_run = [&] { BOOST_TEST((rig.peek(2, 0x38d) & 0xf0) == 0xb0U); };
  const Result result = rig.count("2", "cycles,instructions", keep);
  BOOST_TEST(total(result) == 2.5 * 2.5e9, boost::test_tools::tolerance(1e-4));
  BOOST_TEST(route(result) == "msr");
  BOOST_TEST(route(rig.count("2", "cpu/event=0xcd,umask=1,ldlat=3/", keep)) == "perf");
  BOOST_TEST(rig.peek(2, 0x38d) == 0xb0U);
}

void take_a_counter_in_mid_run(bool keep_watchdog) {
  Rig rig("skylake-sp");
  std::uint32_t taken = 0x186;
  rig.mid_run = [&] {
    while (rig.peek(2, taken) != 0x4181d0) ++taken;
    rig.poke(2, taken, 0x4300c5);
  };
  const Result result =
      rig.count("2-3", "r81d0:u,instructions:u", [&](auto& request) { request.where.keep_watchdog = keep_watchdog; });
  BOOST_TEST(status(result, "readings", 0) == "disturbed");
  BOOST_TEST(cell(result, "readings", 1, "value").number().value_or(0) == chase_loads);
  BOOST_TEST(cell(result, "totals", 0, "value").is_null());
  BOOST_TEST(total(result, 1) == 6 * chase_loads);
  BOOST_TEST(result.invalid);
  BOOST_TEST(rig.peek(2, taken) == 0x4300c5U);
}

BOOST_AUTO_TEST_CASE(a_changed_control_nulls_its_own_readings_and_is_left) {
  take_a_counter_in_mid_run(false);
  take_a_counter_in_mid_run(true);
}

BOOST_AUTO_TEST_CASE(a_cpu_that_goes_offline_is_null_on_every_route) {
  for (const Route access : {Route::msr, Route::msr_safe, Route::perf}) {
    Rig rig("haswell-ep");
    rig.mid_run = [&] { BOOST_REQUIRE(rig.write_file("/sys/devices/system/cpu/cpu3/online", "0") == 0); };
    const Result result = rig.count("2-3", "r81d0:u", [&](auto& request) { request.where.access = access; });
    BOOST_TEST(status(result, "readings", 0) == "ok");
    BOOST_TEST(status(result, "readings", 1) == "cpu-offline");
    BOOST_TEST(result.invalid);
  }
}

BOOST_AUTO_TEST_CASE(after_a_long_suspend_the_reading_is_null) {
  Rig rig("haswell-ep");
  rig.mid_run = [&] { rig.sleep_until(3600 * second); };
  BOOST_TEST(status(rig.count("2", "cycles"), "totals", 0) == "wrap-possible");
}

BOOST_AUTO_TEST_CASE(swallowed_writes_send_auto_to_perf_and_null_the_msr_route) {
  Rig rig("haswell-ep,watchdog=off");
  rig.files().erase("/dev/cpu/0/msr_safe");
  rig.intercept = [](Access& access) { return access.write ? std::optional(0) : std::nullopt; };
  const Result direct = rig.count("2", "r81d0:u");
  BOOST_TEST(status(direct, "totals", 0) == "write-ignored");
  BOOST_TEST(has_note(direct, "hypervisor"));
  const Result chosen = rig.count("2", "r81d0:u", [](auto& request) { request.where.access = Route::automatic; });
  BOOST_TEST(route(chosen) == "perf");
  BOOST_TEST(total(chosen) == chase_loads);
}

BOOST_AUTO_TEST_CASE(a_counter_that_cannot_be_zeroed_never_arms_pebs) {
  Rig rig("haswell-ep");
  rig.poke(2, 0x4c4, 0xfffffffffff0);
  rig.intercept = [](Access& access) {
    return access.write && access.reg.address == 0xc4 ? std::optional(0) : std::nullopt;
  };
  BOOST_TEST(status(rig.count("2", "cpu/event=0xcd,umask=1,ldlat=3/"), "totals", 0) == "write-ignored");
  BOOST_TEST(rig.hazards().empty());
}

BOOST_AUTO_TEST_CASE(large_old_counts_come_back_whole_or_as_zero) {
  Rig wide("haswell-ep");
  wide.poke(2, 0x4c4, 0x800000000001);
  wide.count("2", "cpu/event=0xcd,umask=1,ldlat=3/");
  BOOST_TEST(wide.peek(2, 0xc4) == 0x800000000001U);
  Rig narrow("nehalem-ep");
  narrow.poke(2, 0xc1, 0x80000001);
  narrow.count("2", "r010b");
  BOOST_TEST(narrow.peek(2, 0xc1) == 0xffff80000001U);
}

BOOST_AUTO_TEST_CASE(the_ds_area_that_linux_leaves_behind_is_no_obstacle) {
  Rig rig("haswell-ep");
  rig.mid_run = [&] { BOOST_TEST(rig.peek(2, 0x600) != 0U); };
  BOOST_TEST(total(rig.count("2", "cpu/event=0xcd,umask=1,ldlat=3/u")) > 0);
  BOOST_TEST(rig.hazards().empty());
}

BOOST_AUTO_TEST_CASE(load_latency_stays_off_the_msrs_beside_guests) {
  Rig hosting("haswell-ep");
  hosting.files()["/sys/module/kvm_intel/refcnt"] = "4";
  BOOST_TEST(fails(Fault::refused, {"KVM"}, [&] { hosting.count("2", latency32); }));
  BOOST_TEST(hosting.writes() == 0U);
}

BOOST_AUTO_TEST_CASE(frozen_counters_are_refused) {
  Rig rig("skylake-sp");
  rig.intercept = [](Access& access) {
    access.value |= access.reg.address == 0x38e ? bit(59) : 0;
    return access.reg.address == 0x38e ? std::optional(0) : std::nullopt;
  };
  BOOST_TEST(fails(Fault::refused, {"frozen"}, [&] { rig.count("2", "cycles"); }));
}

BOOST_AUTO_TEST_CASE(isolation_brings_back_exactly_what_was_online) {
  Rig rig("haswell-ep,cores=2");
  BOOST_REQUIRE(rig.write_file("/sys/devices/system/cpu/cpu3/online", "0") == 0);
  const auto before = rig.state();
  rig.mid_run = [&] {
    BOOST_TEST(rig.files()["/sys/devices/system/cpu/online"] == "0-2,4-5");
    BOOST_TEST(rig.peek(2, 0x1a4) == 0xfU);
  };
  BOOST_TEST(total(rig.count("2", "r81d0:u", [](auto& request) { request.where.isolate = "one-core,no-prefetch"; })) ==
             chase_loads);
  BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_SUITE_END()
