#include "pmukit/tools/measure/sweep/sweep.hpp"

#include <fmt/format.h>
#include <rapidcheck.h>

#include "pmukit/msr/support/value_list.hpp"
#include "pmukit/tests/tools/measure/rig.hpp"

using namespace pmukit;
using namespace pmukit::testing;

BOOST_AUTO_TEST_SUITE(sweeps)

using Values = std::vector<std::uint64_t>;
Values thresholds_of(std::string_view text) { return parse_value_list(text, "threshold", 3, 65535); }

BOOST_AUTO_TEST_CASE(lists_and_ranges) {
  BOOST_TEST(thresholds_of("30, 4,8,4") == (Values{4, 8, 30}));
  BOOST_TEST(thresholds_of("4..17:4") == (Values{4, 8, 12, 16}));
  BOOST_TEST(thresholds_of("4..1024:X4,0x20..33") == (Values{4, 16, 32, 33, 64, 256, 1024}));
  for (const char* bad : {"", "2", "65536", "4,", "8..4", "4..8:0", "4..8:x1", "4..", "4-8", "4..8:2:2", "3..65535"}) {
    BOOST_TEST(fails(Fault::bad_input, {}, [&] { thresholds_of(bad); }), bad);
  }
}

BOOST_AUTO_TEST_CASE(any_text_is_refused_or_gives_ascending_values_in_range) {
  BOOST_TEST(rc::check([] {
    const auto pieces =
        rc::gen::element<std::string>("3", "4", "64", "65535", "0x", "..", "..", ":", ":x", ",", "1.5", " ", "-");
    const std::string text =
        fmt::format("{}", fmt::join(*rc::gen::resize(7, rc::gen::container<std::vector<std::string>>(pieces)), ""));
    try {
      const Values values = thresholds_of(text);
      RC_ASSERT(std::is_sorted(values.begin(), values.end()) && values.front() >= 3U && values.back() <= 65535U);
      RC_ASSERT(thresholds_of(fmt::format("{}", fmt::join(values, ","))) == values);
    } catch (const Error& error) {
      RC_ASSERT(error.fault() == Fault::bad_input);
    }
  }));
}

constexpr Nanoseconds slice_length = 200'000;
constexpr int swept_points = 4;

/// Half its time in L1, a quarter in L2 and a quarter in L3, which are 4, 12 and about 45 cycles away. The fast and
/// the slow phase each last `phase`. Loads are tagged evenly in time, so the true shares are 50%, 25% and 0.
Workload phased_workload(Nanoseconds phase) {
  const auto loads = [&](double share, double cycles) {
    return static_cast<std::uint64_t>(static_cast<double>(phase) * 2.5 * share / cycles);
  };
  const Kernel* chase = &kernel_named("chase");
  return {{{chase, 8 << 10, loads(1, 4)}, {chase, 128 << 10, loads(0.5, 12)}, {chase, 1 << 20, loads(0.5, 45)}}};
}
constexpr double true_shares[] = {0.5, 0.25};

Result sliced_sweep(std::uint64_t seed, Nanoseconds phase, Nanoseconds duration) {
  sim::SimMachine machine("haswell-ep,sockets=1,cores=1", seed);
  Host host(machine, &machine, {.seed = seed});
  SweepRequest request{.where = {.cpus = "1"}, .thresholds = "8,20,100", .slice = slice_length};
  request.where.subject.custom = [&](Host&, std::span<const CpuId> cpus, auto) {
    return launch(host, phased_workload(phase), cpus, duration);
  };
  Result result = sweep(host, request);
  BOOST_TEST(machine.hazards().empty());
  return result;
}

double figure(const Result& result, std::size_t row, const char* column) {
  return cell(result, "points", row, column).number().value_or(-1);
}

// Phases much shorter than a slice, as long as a round, and as long as half the run.
constexpr Nanoseconds round_length = swept_points * (slice_length + 30'000);
constexpr Nanoseconds phase_lengths[] = {5'000, swept_points* slice_length, round_length, 50 * round_length};

BOOST_AUTO_TEST_CASE(one_sliced_run_is_within_two_points_whatever_the_phases) {
  for (const Nanoseconds phase : phase_lengths) {
    const Result result = sliced_sweep(1, phase, 5000 * round_length);
    for (const std::size_t row : {0, 1}) BOOST_TEST(std::abs(figure(result, row, "share") - true_shares[row]) < 0.02);
  }
}

BOOST_AUTO_TEST_CASE(intervals_cover_the_truth_at_about_95_percent) {
  constexpr int seeds = 200;
  for (const Nanoseconds phase : phase_lengths) {
    int covered = 0;
    for (int seed = 0; seed < seeds; ++seed) {
      const Result result = sliced_sweep(seed, phase, 100 * round_length);
      for (const std::size_t row : {0, 1}) {
        covered +=
            figure(result, row, "low") <= true_shares[row] && true_shares[row] <= figure(result, row, "high") ? 1 : 0;
      }
    }
    const double rate = covered / (2.0 * seeds);
    BOOST_TEST_MESSAGE("phase " << phase << " ns: coverage " << rate);
    BOOST_TEST((rate >= 0.93 && rate <= 0.99), "phase " << phase << " ns: coverage " << rate);
  }
}

BOOST_AUTO_TEST_CASE(an_event_that_fails_the_self_check_gives_no_numbers_or_goes_to_perf) {
  for (const bool ignores_threshold : {false, true}) {
    Rig rig("haswell-ep");
    rig.files().erase("/dev/cpu/0/msr_safe");
    std::uint64_t rising = 0;
    rig.intercept = [&](Access& access) {
      if (access.write || access.reg.address != 0xc4) return std::optional<int>();
      access.value = ignores_threshold ? rising += 1000 : 0;
      return std::optional(0);
    };
    Host host(rig, &rig, {});
    SweepRequest request{.where = {.cpus = "1", .subject = {.workload = "mixed"}, .access = Route::msr},
                         .thresholds = "32"};
    const Result result = sweep(host, request);
    BOOST_TEST(status(result, "points", 0) == "does-not-count");
    BOOST_TEST(has_note(
        result, ignores_threshold ? "counted 1000 at threshold 3 and 1000" : "counted 0 at threshold 3 and 0 at"));
    BOOST_TEST(
        (result.invalid && cell(result, "points", 0, "count").is_null() && cell(result, "bins", 0, "share").is_null()));
    request.where.access = Route::automatic;
    BOOST_TEST(route(sweep(host, request)) == "perf");
  }
}

BOOST_AUTO_TEST_CASE(a_threshold_changed_by_someone_else_spoils_the_sweep) {
  Rig rig("haswell-ep");
  rig.intercept = [&](Access& access) {
    if (rig.log.size() > 600 && !access.write && access.reg.address == 0x3f6) rig.poke(1, 0x3f6, 77);
    return std::nullopt;
  };
  Host host(rig, &rig, {});
  const Result result = sweep(host, {.where = {.cpus = "1", .subject = {.workload = "mixed"}}, .thresholds = "32"});
  BOOST_TEST(status(result, "points", 0) == "disturbed");
  BOOST_TEST(cell(result, "points", 0, "share").is_null());
}

BOOST_AUTO_TEST_SUITE_END()
