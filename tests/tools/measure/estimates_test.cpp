// How sure estimates are, against the counts that the simulated programs are built to have.
#include "pmukit/msr/support/random.hpp"
#include "pmukit/tests/tools/measure/rig.hpp"
#include "pmukit/tools/measure/sweep/sweep.hpp"

namespace pmukit::testing {
namespace {

/// Does the same work several times, at random moments, and is idle between.
class Bursts final : public Subject {
 public:
  Bursts(Host& host, const Workload& work, std::span<const CpuId> cpus, int bursts, Nanoseconds period)
      : machine_(host.machine()),
        work_(launch(host, work, cpus)),
        left_(bursts),
        period_(period),
        random_(host.options().seed) {}

  [[nodiscard]] PerfTarget target() const override { return work_->target(); }
  void release() override { schedule(); }
  Outcome finish() override { return work_->finish(); }

  bool wait_until(Nanoseconds deadline) override {
    while (working_ || left_ > 0) {
      if (working_ && work_->wait_until(deadline)) schedule();
      if (!working_ && left_ == 0) break;
      if (machine_.now() >= deadline) return false;
      machine_.wait(-1, std::min(deadline, next_));
      if (machine_.now() < next_) continue;
      work_->release();
      working_ = true;
      --left_;
    }
    return true;
  }

 private:
  void schedule() {
    working_ = false;
    next_ = machine_.now() + period_ / 2 + static_cast<Nanoseconds>(random_.below(period_));
  }

  Machine& machine_;
  std::unique_ptr<Subject> work_;
  int left_;
  Nanoseconds period_;
  Random random_;
  Nanoseconds next_ = 0;
  bool working_ = false;
};

struct Shape {
  const char* name;
  Nanoseconds burst;
  int bursts;
  Nanoseconds pause;
  int fewest_answers;  ///< Of 200 runs. The others may be too short.
};

constexpr Shape shapes[] = {
    {"busy for 100 ms", 100 * millisecond, 1, 2, 200},
    {"idle 98% of the time", millisecond, 30, 49 * millisecond, 100},
    {"three long bursts", 20 * millisecond, 3, 100 * millisecond, 100},
    {"three short bursts", 2 * millisecond, 3, 100 * millisecond, 0},
};
constexpr int seeds = 200;

/// Phases in L1 and in L2 of equal length, in which a load takes 4 and 12 cycles at 2.5 GHz.
Workload work_for(Nanoseconds time) {
  const Nanoseconds phase = std::min(time / 2, 2 * millisecond);
  const auto loads = [&](int cycles) { return static_cast<std::uint64_t>(phase * 5 / 2 / cycles); };
  const Kernel* chase = &kernel_named("chase");
  return {{{chase, 8 << 10, loads(4)}, {chase, 128 << 10, loads(12)}}, static_cast<std::uint64_t>(time / phase / 2)};
}

MeasureOptions running(const Shape& shape, const char* cpus, Route route) {
  MeasureOptions where{.cpus = cpus, .access = route};
  where.subject.custom = [&shape](Host& host, std::span<const CpuId> /*cpus*/, auto /*time_needed*/) {
    return std::make_unique<Bursts>(host, work_for(shape.burst), std::vector{1}, shape.bursts, shape.pause);
  };
  return where;
}

/// Counts how often a figure has an interval, and how often that misses the truth.
struct Coverage {
  int answers = 0, misses = 0;

  void add(const Figure& figure, double truth) {
    if (figure.status == "too-short") return;
    BOOST_TEST_REQUIRE((figure.low && figure.high), figure.name << " is " << figure.status);
    ++answers;
    misses += *figure.low <= truth && truth <= *figure.high ? 0 : 1;
  }

  void check(const Shape& shape) const {
    BOOST_TEST_MESSAGE(shape.name << ": " << answers << " answers, " << misses << " misses");
    BOOST_TEST(answers >= shape.fewest_answers, shape.name << ": " << answers << " answers");
    BOOST_TEST(misses <= std::max(answers * 7 / 100, 1), shape.name << ": " << misses << " of " << answers << " miss");
  }
};

const Figure& total_named(const Result& result, std::string_view name) {
  return *std::find_if(result.figures.begin(), result.figures.end(),
                       [&](const Figure& figure) { return figure.name == name && figure.scope.is_total(); });
}

BOOST_AUTO_TEST_SUITE(estimates)

// These take only the first four counters.
constexpr const char* three_passes = "r81d0:u,r82d0:u,r01d1:u,r02d1:u,r04d1:u,r08d1:u,r10d1:u,r20d1:u,r21d0:u";

void check_turns(const char* cpus, Route route) {
  for (const Shape& shape : shapes) {
    const Workload work = work_for(shape.burst);
    const auto loads = static_cast<double>((work.parts[0].iterations + work.parts[1].iterations) * work.repeats);
    Coverage coverage;
    for (int seed = 0; seed < seeds; ++seed) {
      sim::SimMachine machine("skylake-sp,sockets=1,cores=1", seed);
      Host host(machine, &machine, {.seed = static_cast<std::uint64_t>(seed)});
      const Result result = stat(host, {.where = running(shape, cpus, route), .events = {three_passes}});
      coverage.add(total_named(result, "r81d0:u"), loads * shape.bursts);
    }
    coverage.check(shape);
  }
}

BOOST_AUTO_TEST_CASE(turns_on_a_cpu_cover_the_truth) { check_turns("1", Route::msr); }
BOOST_AUTO_TEST_CASE(turns_of_a_process_cover_the_truth) { check_turns("", Route::perf); }

BOOST_AUTO_TEST_CASE(sweeps_cover_the_truth) {
  for (const Shape& shape : shapes) {
    Coverage coverage;
    for (int seed = 0; seed < seeds; ++seed) {
      sim::SimMachine machine("haswell-ep,sockets=1,cores=1", seed);
      Host host(machine, &machine, {.seed = static_cast<std::uint64_t>(seed)});
      const Result result = sweep(host, {.where = running(shape, "1", Route::msr), .thresholds = "8,20"});
      coverage.add(result.figures.at(0), 0.5);
    }
    coverage.check({shape.name, 0, 0, 0, shape.fewest_answers / 2});
  }
}

BOOST_AUTO_TEST_CASE(a_short_workload_is_repeated_and_counted_once) {
  Rig rig("skylake-sp");
  const Result result = rig.count("1", three_passes);
  const Figure& loads = total_named(result, "r81d0:u");
  BOOST_TEST((loads.low <= chase_loads && chase_loads <= loads.high && loads.high < 1.1 * chase_loads));
  BOOST_TEST(has_note(result, "counts are for one"));
}

BOOST_AUTO_TEST_CASE(a_run_of_one_turn_gives_no_estimate) {
  Rig rig("skylake-sp");
  const Result result =
      rig.count("1", three_passes, [](auto& request) { request.where.subject.duration = 3 * millisecond; });
  BOOST_TEST((result.invalid && !total_named(result, "r81d0:u").value));
}

BOOST_AUTO_TEST_CASE(a_pause_of_ours_among_turns_gives_no_estimate) {
  Rig rig("skylake-sp");
  rig.mid_run = [&] { rig.sleep_until(rig.now() + 3 * second); };
  const Result result =
      rig.count("1", three_passes, [](auto& request) { request.where.subject.duration = 4 * second; });
  BOOST_TEST(total_named(result, "r81d0:u").status == "too-short");
}

BOOST_AUTO_TEST_CASE(intervals_are_void_from_the_moment_that_someone_reprograms_a_counter) {
  Rig rig("haswell-ep");
  std::vector<std::string> statuses;
  std::ignore = rig.count("1", "r81d0", [&](StatRequest& request) {
    request.where.subject.duration = 40 * millisecond;
    request.interval = 10 * millisecond;
    request.on_interval = [&](const Result& part) {
      statuses.push_back(status(part, "intervals", 0));
      for (std::uint32_t select = 0x186; select < 0x18a && statuses.size() == 2; ++select)
        rig.poke(1, select, 0x4300c4);
    };
  });
  BOOST_TEST(statuses == (std::vector<std::string>{"ok", "ok", "disturbed", "disturbed"}),
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(counters_that_never_advance_give_no_zero) {
  Rig rig("haswell-ep");
  rig.intercept = [](Access& access) {
    const bool is_count = (access.reg.address >= 0xc1 && access.reg.address <= 0xc8) ||
                          (access.reg.address >= 0x309 && access.reg.address <= 0x30b);
    if (access.write || !is_count) return std::optional<int>();
    access.value = 0;
    return std::optional(0);
  };
  const Result result = rig.count("1", "cycles,r81d0");
  BOOST_TEST((result.invalid && !total_named(result, "cycles").value && !total_named(result, "r81d0").value));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pmukit::testing
