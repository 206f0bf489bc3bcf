// What others do to the core's registers during a run, and what msr-safe lets us do to them.
#include "pmukit/tests/tools/measure/rig.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"
#include "pmukit/tools/sim/site_allowlist.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(core_registers)

constexpr const char* small_haswell = "haswell-ep,sockets=1,cores=2";
constexpr const char* tagged_loads = "cpu/event=0xcd,umask=1,ldlat=3/u";
constexpr const char* eight_events = "r81d0:u,r01d1:u,r00c4:u,r01c4:u,r20c4:u,r04c4:u,r010e:u,r01c2:u";
constexpr std::uint64_t every_counter = 0x70000000f;
constexpr std::uint64_t near_overflow = 0xfffffffffff0;

void keep_busy(Rig& rig, const std::vector<CpuId>& cpus) {
  rig.run_in_background({.loops = {{.code = {{Signal::loads, 1}}, .iterations = UINT64_MAX}}}, cpus);
}

auto lasting(Nanoseconds duration, Route access = Route::msr) {
  return [=](StatRequest& request) {
    request.where.subject = {.duration = duration};
    request.where.access = access;
  };
}

/// Lets `action` happen once, at `time`.
void at(Rig& rig, Nanoseconds time, const std::function<void()>& action) {
  rig.alarm = time;
  rig.on_alarm = action;
}

Result sweep_on(Rig& rig, const std::string& cpus, const SubjectSpec& subject, Route access = Route::msr) {
  Host host(rig, &rig, {});
  return sweep(host, {.where = {.cpus = cpus, .subject = subject, .access = access}, .thresholds = "7,15"});
}

/// What Linux does when it schedules a sampling event on a general counter.
void perf_takes(Rig& rig, CpuId cpu, std::uint32_t counter) {
  rig.poke(cpu, 0x186 + counter, 0x5300c5);
  rig.poke(cpu, 0x4c1 + counter, near_overflow);
  rig.poke(cpu, 0x38f, every_counter);
}

// Proof that the counters ran.

BOOST_AUTO_TEST_CASE(a_global_control_that_someone_clears_voids_the_count) {
  for (const char* events : {"r81d0:u,cycles", eight_events}) {
    Rig rig(small_haswell);
    keep_busy(rig, {0, 1});
    at(rig, 20 * millisecond, [&] { rig.poke(1, 0x38f, 0); });
    const Result result = rig.count("0-1", events, lasting(200 * millisecond));
    BOOST_TEST(!cell(result, "readings", 0, "value").is_null());
    BOOST_TEST(status(result, "readings", 1) == "disturbed");
    for (std::size_t row = 0; row < result.table("totals").rows.size(); ++row)
      BOOST_TEST(status(result, "totals", row) == "disturbed");
  }
}

BOOST_AUTO_TEST_CASE(a_counter_that_someone_zeroes_is_noticed_whenever_it_happens) {
  // Westmere cannot start from a high count, and load latency must not.
  for (const auto& [model, event, address] : {std::tuple{small_haswell, "r81d0:u", 0xc1U},
                                              {small_haswell, "cycles", 0x30aU},
                                              {"westmere-ep,sockets=1,cores=2", "r010b:u", 0xc1U}}) {
    for (const Nanoseconds time : {20 * millisecond, 100 * millisecond, 490 * millisecond, 990 * millisecond}) {
      Rig rig(model);
      keep_busy(rig, {1});
      at(rig, time, [&, counter = address] { rig.poke(1, counter, 0); });
      BOOST_TEST(status(rig.count("1", event, lasting(second)), "totals", 0) == "disturbed", event << " at " << time);
    }
  }
}

BOOST_AUTO_TEST_CASE(no_start_value_goes_through_an_address_that_sign_extends) {
  for (const auto& [model, events] : {std::pair{small_haswell, "r81d0,cycles"},
                                      {"westmere-ep,sockets=1,cores=2", "r010b"},
                                      {small_haswell, tagged_loads}}) {
    Rig rig(model);
    rig.count("1", events);
    for (const Access& access : rig.log) {
      const bool narrow = access.reg.address >= 0xc1 && access.reg.address <= 0xc4;
      if (access.write && (narrow || access.reg.address == 0x4c4)) BOOST_TEST(access.value == 0U);
    }
  }
}

BOOST_AUTO_TEST_CASE(counters_that_never_advance_give_no_zero) {
  for (const char* event : {"cycles", "r81d0:u", "instructions:u"}) {
    Rig idle(small_haswell), stuck(small_haswell);
    BOOST_TEST(status(idle.count("1", event, lasting(millisecond)), "totals", 0) == "ok");
    stuck.intercept = [](Access& access) {
      const bool counter = access.reg.address == 0xc1 || access.reg.address == 0x309 || access.reg.address == 0x30a;
      return counter && !access.write ? std::optional(access.value = 0) : std::nullopt;
    };
    BOOST_TEST(status(stuck.count("1", event, lasting(millisecond)), "totals", 0) == "not-running");
  }
}

// Neighbours.

BOOST_AUTO_TEST_CASE(turns_never_write_what_a_newcomer_has_taken) {
  Rig rig("skylake-sp,sockets=1,cores=2");
  keep_busy(rig, {1});
  std::size_t arrival = 0;
  at(rig, 35 * millisecond, [&] {
    rig.poke(1, 0x38d, 0xb0);
    perf_takes(rig, 1, 0);
    arrival = rig.log.size();
  });
  const Result result = rig.count("1", std::string(eight_events) + ",instructions", lasting(200 * millisecond));
  for (const Access& access : std::span(rig.log).subspan(arrival)) {
    for (const std::uint32_t theirs : {0x38f, 0x38d, 0x186, 0xc1, 0x4c1})
      BOOST_TEST(!(access.write && access.reg.address == theirs), std::hex << theirs);
  }
  for (std::size_t row = 0; row < 9; ++row) BOOST_TEST(status(result, "totals", row) == "disturbed");
}

BOOST_AUTO_TEST_CASE(a_fixed_control_that_linux_puts_back_is_no_hypervisor) {
  Rig rig(small_haswell);
  keep_busy(rig, {1});
  at(rig, 5 * millisecond, [&] { rig.poke(1, 0x38d, 0xb0); });
  const Result result = rig.count("1", "instructions", [](StatRequest& request) {
    lasting(20 * millisecond)(request);
    request.where.keep_watchdog = true;
  });
  BOOST_TEST(status(result, "totals", 0) == "disturbed");
  BOOST_TEST(!has_note(result, "hypervisor"));
}

BOOST_AUTO_TEST_CASE(westmere_counts_beside_a_watchdog_that_fires) {
  Rig rig("westmere-ep,sockets=1,cores=2");
  keep_busy(rig, {1});
  const Result result = rig.count("1", "cycles,r010b", [](StatRequest& request) {
    lasting(2 * second)(request);
    request.where.keep_watchdog = true;
  });
  BOOST_TEST(total(result) == 2e9 * rig.spec().ghz, boost::test_tools::tolerance(1e-3));
  BOOST_TEST(status(result, "totals", 1) == "ok");
}

BOOST_AUTO_TEST_CASE(a_sweep_works_around_the_fixed_counters_that_firmware_keeps) {
  Rig rig("haswell-ep,sockets=1,cores=2,watchdog=off");
  rig.poke(1, 0x38d, 0x330);
  const Result result = sweep_on(rig, "1", {.workload = "chase:128K"});
  BOOST_TEST(status(result, "points", 0) == "ok");
  for (const Access& access : rig.log) BOOST_TEST(!(access.write && access.reg.address == 0x38d));
}

// A load-latency counter never overflows.

/// We are stopped after each write in turn. Meanwhile perf samples on our counter, and leaves it near overflow.
BOOST_AUTO_TEST_CASE(no_pause_and_no_visitor_makes_load_latency_overflow) {
  const auto run = [](Rig& rig) {
    try {
      std::ignore = sweep_on(rig, "1", {.duration = 5 * millisecond});
    } catch (const Error& error) {
      BOOST_TEST((error.fault() == Fault::refused), error.what());
    }
  };
  Rig sound("haswell-ep,sockets=1,cores=2,smt=off");
  run(sound);
  for (std::size_t victim = 0; victim < sound.log.size(); ++victim) {
    if (!sound.log[victim].write) continue;
    Rig rig("haswell-ep,sockets=1,cores=2,smt=off");
    rig.after_access = [&] {
      if (rig.log.size() != victim + 1) return;
      rig.poke(1, 0x189, 0x1300c5);
      rig.poke(1, 0x4c4, bit(48) - 1);
      rig.poke(1, 0x38f, 0x7000000ff);
      rig.SimMachine::sleep_until(rig.now() + 2 * millisecond);
    };
    rig.intercept = [&](Access& access) {
      const bool arms = access.write && access.reg.address == 0x189 && (access.value & bit(22)) != 0;
      BOOST_TEST(!(arms && rig.peek(1, 0xc4) >= bit(47)), "after access " << victim);
      return std::nullopt;
    };
    run(rig);
    BOOST_TEST(rig.hazards().empty(), "after access " << victim);
    BOOST_TEST(rig.peek(1, 0x3f1) == 0U);
  }
}

BOOST_AUTO_TEST_CASE(a_perf_user_who_takes_the_counter_soon_finds_pebs_off) {
  Rig rig(small_haswell);
  at(rig, 3 * second, [&] {
    perf_takes(rig, 1, 3);
    at(rig, 4100 * millisecond, [&] { BOOST_TEST(rig.peek(1, 0x3f1) == 0U); });
  });
  BOOST_TEST(status(rig.count("1", tagged_loads, lasting(10 * second)), "totals", 0) == "disturbed");
  BOOST_TEST(rig.peek(1, 0x189) == 0x5300c5U);
  BOOST_TEST(!rig.on_alarm);
}

BOOST_AUTO_TEST_CASE(a_sweep_gives_way_to_an_event_that_starts_in_the_middle_of_a_turn) {
  Rig rig(small_haswell);
  keep_busy(rig, {1});
  bool has_come = false;
  rig.after_access = [&] {
    if (has_come || rig.now() < 100 * millisecond || !rig.log.back().write || rig.log.back().reg.address != 0x3f6)
      return;
    has_come = true;
    perf_takes(rig, 1, 0);
    at(rig, rig.now() + 50 * millisecond,
       [&] { BOOST_TEST((rig.peek(1, 0x38f) == every_counter && rig.peek(1, 0x3f1) == 0)); });
  };
  BOOST_TEST(status(sweep_on(rig, "1", {.duration = 200 * millisecond}), "points", 0) == "disturbed");
  BOOST_TEST((has_come && !rig.on_alarm));
}

BOOST_AUTO_TEST_CASE(a_high_load_latency_count_starts_again_from_zero) {
  Rig rig(small_haswell);
  std::uint64_t highest = 0;
  rig.intercept = [&](Access& access) {  // As fast as any core could.
    if (access.reg.address == 0xc4 && !access.write && rig.now() > second && (rig.peek(1, 0x38f) & 8) != 0 &&
        rig.peek(1, 0x3f1) != 0)
      rig.poke(1, 0x4c4, rig.peek(1, 0xc4) + 300'000'000'000);
    highest = std::max(highest, rig.peek(1, 0xc4));
    return std::nullopt;
  };
  const Result result = rig.count("1", tagged_loads, lasting(1000 * second));
  BOOST_TEST(total(result) > 0x1p48);
  BOOST_TEST(highest < bit(47));
}

BOOST_AUTO_TEST_CASE(a_count_near_overflow_is_not_put_back_into_a_counter_that_will_not_stop) {
  Rig rig(small_haswell);
  rig.poke(1, 0x4c4, near_overflow);
  bool stuck = false;
  at(rig, 500 * millisecond, [&] { stuck = true; });
  rig.intercept = [&](Access& access) {
    const bool swallowed = stuck && access.write && (access.reg.address == 0x189 || access.reg.address == 0x3f1);
    return swallowed ? std::optional(0) : std::nullopt;
  };
  BOOST_TEST(rig.count("1", tagged_loads, lasting(second)).invalid);
  BOOST_TEST(rig.peek(1, 0xc4) < bit(47));
}

// msr-safe.

/// The state without the counts, which a site's list lets nobody put back.
std::vector<std::string> controls_of(Rig& rig) {
  std::vector<std::string> all = rig.state();
  std::erase_if(all, [](const std::string& line) { return line.find(" 0xc") == 1 || line.find(" 0x309") == 1; });
  return all;
}

BOOST_AUTO_TEST_CASE(a_sites_allowlist_is_enough_to_count_and_to_sweep) {
  for (const char* version : {"1.8.0", "2.0.0"}) {
    Rig rig("haswell-ep,sockets=1,cores=2,watchdog=off");
    rig.files()["/dev/cpu/msr_allowlist"] = sim::site_allowlist();
    rig.files()["/dev/cpu/msr_safe_version"] = version;
    const auto before = controls_of(rig);
    const Result result = rig.count("1", "r81d0:u,r00c4:u,r01d1:u,r01c4:u,instructions:u",
                                    [](auto& request) { request.where.access = Route::msr_safe; });
    for (std::size_t row = 0; row < 5; ++row) BOOST_TEST(total(result, row) == (row < 4 ? 1 : 3) * chase_loads);
    for (const std::string& note : result.notes) BOOST_TEST(note.starts_with("Intel lists errata"), note);
    BOOST_TEST(status(sweep_on(rig, "1", {.workload = "chase:128K"}, Route::msr_safe), "points", 0) == "ok");
    BOOST_TEST(controls_of(rig) == before, boost::test_tools::per_element());
    BOOST_TEST(rig.hazards().empty());
  }
}

BOOST_AUTO_TEST_CASE(a_counter_whose_global_bit_cannot_be_set_is_not_used) {
  Rig rig("haswell-ep,sockets=1,cores=2,watchdog=off");
  rig.files()["/dev/cpu/msr_allowlist"] = sim::site_allowlist();
  rig.poke(1, 0x38f, 0);
  const auto safely = [](auto& request) { request.where.access = Route::msr_safe; };
  BOOST_TEST(total(rig.count("1", "r81d0:u,r00c4:u", safely)) == chase_loads);
  BOOST_TEST(fails(Fault::refused, {"allowlist"}, [&] { rig.count("1", "r0148", safely); }));
  BOOST_TEST(rig.peek(1, 0x38f) == 0U);
}

BOOST_AUTO_TEST_CASE(a_count_that_the_list_cannot_put_back_is_left_alone) {
  Rig rig("haswell-ep,sockets=1,cores=2,watchdog=off");
  std::string& list = rig.files()["/dev/cpu/msr_allowlist"];
  list = "0xc1 0xffffffffffff\n0xc2 0xffffffffffff\n" + sim::site_allowlist();
  rig.poke(1, 0x4c1, 0x80002c62a79c);  // As Linux leaves a counter.
  const auto before = rig.state();
  const Result result = rig.count("1", "r81d0:u", [](auto& request) { request.where.access = Route::msr_safe; });
  BOOST_TEST(total(result) == chase_loads);
  BOOST_TEST(!result.invalid);
  BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(the_batch_device_alone_is_enough_to_count_and_to_restore) {
  Rig rig(small_haswell);
  rig.intercept = [](Access&) { return EACCES; };
  const auto before = rig.state();
  const Result result = rig.count("1", "r81d0:u", [](auto& request) { request.where.access = Route::msr_safe; });
  BOOST_TEST(total(result) == chase_loads);
  BOOST_TEST(rig.state() == before, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(bits_that_an_unknown_mask_kept_are_not_taken_for_a_neighbours) {
  Rig rig("haswell-ep,sockets=1,cores=2,watchdog=off");
  rig.files()["/dev/cpu/msr_safe_version"] = "2.0.0";
  rig.intercept = [](Access& access) {
    if (access.write && access.reg.address == 0x38f) access.value |= 0xc;
    return std::nullopt;
  };
  Bus bus(rig);
  bus.use(MsrDriver::msr_safe);
  Session session(bus);
  const Plan plan{.set_up = {{{.reg = msr(1, 0x38f)}, 0}}};
  session.admit(plan);
  session.write_or_refuse(plan.set_up);
  BOOST_TEST((session.finish() && session.left_as_found()));
  BOOST_TEST(rig.peek(1, 0x38f) == every_counter);

  session.admit(plan);
  session.write_or_refuse(plan.set_up);
  rig.poke(1, 0x38f, 0);
  rig.intercept = [](Access& access) { return access.write ? std::nullopt : std::optional(EIO); };
  session.finish();
  BOOST_TEST(!session.left_as_found());
}

// Scale.

/// From the first to the last write that only a turn makes, all accesses for each one of those.
double accesses_per_turn(const Rig& rig, const std::function<bool(const Access&)>& marks_a_turn) {
  constexpr std::size_t warming_up = 8;
  std::vector<std::size_t> turns;
  for (std::size_t i = 0; i < rig.log.size(); ++i) {
    if (rig.log[i].write && marks_a_turn(rig.log[i])) turns.push_back(i);
  }
  BOOST_REQUIRE(turns.size() > 2 * warming_up);
  return static_cast<double>(turns.back() - turns[warming_up]) / static_cast<double>(turns.size() - 1 - warming_up);
}

BOOST_AUTO_TEST_CASE(a_slice_costs_a_cpu_at_most_8_accesses_and_a_switch_of_four_events_18) {
  for (const char* model : {small_haswell, "westmere-ep,sockets=1,cores=2", "sapphirerapids,sockets=1,cores=2"}) {
    Rig rig(model);
    const Result result = sweep_on(rig, "1", {.duration = 300 * millisecond});
    // An access takes 2 us here, and a slice 2 ms.
    BOOST_TEST(Value(result.facts)["interrupted_share"].number().value_or(0) == 0.007,
               boost::test_tools::tolerance(0.1));
    const auto stops = [](const Access& write) { return write.reg.address == 0x38f && write.value == 0; };
    BOOST_TEST(accesses_per_turn(rig, stops) <= 8, model);
  }
  Rig rig("skylake-sp,sockets=1,cores=2");
  rig.count("1", eight_events, lasting(second));
  const auto starts = [](const Access& write) { return write.reg.address == 0x186 && (write.value & bit(22)) != 0; };
  BOOST_TEST(accesses_per_turn(rig, starts) <= 18);
}

BOOST_AUTO_TEST_CASE(turns_on_224_cpus_leave_the_counters_running_95_percent_of_the_time) {
  // The simulated perf takes time for each pair of events, so it gets a smaller machine.
  for (const auto& [access, cores] : {std::pair{Route::msr, 28}, {Route::perf, 2}}) {
    Rig rig(fmt::format("skylake-sp,sockets=4,cores={},watchdog=off", cores));
    Program spin{.loops = {{.iterations = UINT64_MAX}}};
    rig.run_in_background(spin, std::vector{0});
    const Result result = rig.count("all", eight_events, lasting(cores * 50 * millisecond, access));
    double share = 0;
    for (const std::size_t row : {0, 7})
      share += cell(result, "readings", row * 8 * cores, "time_share").number().value_or(0);
    BOOST_TEST(share >= 0.95);
    const double lost = Value(result.facts)["interrupted_share"].number().value_or(0);
    BOOST_TEST((lost > 0 && lost < 0.01), lost);
  }
}

BOOST_AUTO_TEST_SUITE_END()
