#include "pmukit/tools/measure/engine/conditions/circumstances.hpp"

#include <algorithm>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/conditions/clock_watch.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// The kernel applies a new limit a little later, and the threads of a load must start.
constexpr Nanoseconds settling_time = 20 * millisecond;
constexpr double load_shortfall = 0.9;

void add_figure(Result& result, const char* name, std::optional<double> value, const char* unit) {
  if (value) result.figures.push_back({.name = name, .value = *value, .unit = unit, .status = "ok", .is_metric = true});
}

std::string gigabytes_per_second(double rate) { return fmt::format("{:.3g} GB/s", rate / 1e9); }

std::string place_text(const MemoryPlace& place) {
  const std::uint64_t page = place.page_bytes.value_or(0);
  return fmt::format("{}, {} pages", place.node ? fmt::format("node {}", *place.node) : "several nodes",
                     page == 0                  ? "mixed"
                     : page == small_page_bytes ? "4K"
                     : page == giant_page_bytes ? "1G"
                                                : "2M");
}

}  // namespace

/// Takes the clocks' samples while someone waits for the subject.
class Circumstances::Watched final : public Subject {
 public:
  Watched(Subject& subject, ClockWatch& clocks, ClockWatch::Pace pace, Machine& machine)
      : subject_(subject), clocks_(clocks), pace_(pace), machine_(machine) {}

  [[nodiscard]] PerfTarget target() const override { return subject_.target(); }
  Outcome finish() override { return subject_.finish(); }

  void release() override {
    subject_.release();
    clocks_.start_sampling(pace_);
  }

  bool wait_until(Nanoseconds deadline) override {
    while (!subject_.wait_until(std::min(deadline, clocks_.next_sample()))) {
      if (machine_.now() >= clocks_.next_sample()) clocks_.sample();
      if (machine_.now() >= deadline) return false;
    }
    return true;
  }

 private:
  Subject& subject_;
  ClockWatch& clocks_;
  ClockWatch::Pace pace_;
  Machine& machine_;
};

Circumstances::Circumstances(Host& host, const MeasureOptions& options, const Placement& placement, Route route)
    : host_(host),
      options_(options),
      placement_(placement),
      route_(route),
      shows_clocks_(placement.conditions.hold.any()),
      shows_timing_(options.conditions.any()) {}

Circumstances::~Circumstances() = default;

void Circumstances::prepare() {
  const Conditions& conditions = placement_.conditions;
  // Whoever may hold conditions is root, and wants them checked whatever the route to the counters.
  clocks_ = std::make_unique<ClockWatch>(host_, placement_, route_ != Route::perf || conditions.hold.any());
  if (!conditions.load.empty()) {
    load_ = launch(host_, streaming_load(host_.topology(), conditions.load, conditions.load_rate), conditions.load);
    load_->release();
  }
  if (load_ || conditions.hold.any()) std::ignore = host_.machine().wait(-1, host_.machine().now() + settling_time);
}

Subject& Circumstances::begin_run(Subject& subject) {
  if (host_.bus().dry_run()) {
    if (!placement_.conditions.load.empty())
      host_.bus().comment(fmt::format("CPU {} would stream memory", format_list(placement_.conditions.load)));
    return subject;
  }
  if (!clocks_) prepare();
  clocks_->begin(subject.target());
  const auto pace = shows_clocks_ ? ClockWatch::Pace::close : ClockWatch::Pace::sparing;
  watched_ = std::make_unique<Watched>(subject, *clocks_, pace, host_.machine());
  return *watched_;
}

void Circumstances::end_run() {
  if (std::exchange(watched_, nullptr)) clocks_->end();
}

void Circumstances::take_timing(const Outcome& outcome) {
  // Not of a workload that stands in for the caller's code, nor of the many that a validation runs.
  if (!outcome.workload || !options_.subject.is_process() || options_.subject.custom) return;
  if (timing_) return timing_->add(*outcome.workload);
  timing_ = outcome.workload;
}

std::optional<double> Circumstances::core_hz() const {
  const auto watched = clocks_ ? clocks_->core_hz() : std::nullopt;
  return watched ? watched : offered_core_hz_;
}

void Circumstances::describe(Value::Map& machine, Result& result) {
  describe_clocks(machine, result);
  machine.emplace_back("hold", options_.conditions.hold);
  machine.emplace_back("msr", Value::list_of(options_.conditions.msr));
  describe_load(result);
  describe_workload(result);
}

void Circumstances::describe_clocks(Value::Map& machine, Result& result) const {
  const auto core = core_hz();
  const auto uncore = clocks_ ? clocks_->uncore_hz() : std::nullopt;
  const std::vector<std::string> throttling = clocks_ ? clocks_->throttling() : std::vector<std::string>();
  const auto whole = [](std::optional<double> hz) { return hz ? Value(static_cast<std::uint64_t>(*hz)) : Value(); };
  machine.insert(machine.end(),
                 {{"core_hz", whole(core)}, {"uncore_hz", whole(uncore)}, {"throttling", Value::list_of(throttling)}});
  result.notes.insert(result.notes.end(), throttling.begin(), throttling.end());
  if (!clocks_ || !shows_clocks_) return;
  std::vector<std::string> clocks;
  if (core) clocks.push_back("core " + gigahertz(*core));
  if (uncore) clocks.push_back("uncore " + gigahertz(*uncore));
  if (!clocks.empty()) result.heading.push_back("clocks during the run: " + join(clocks, ", "));
  add_figure(result, "core_hz", core, "Hz");
  add_figure(result, "uncore_hz", uncore, "Hz");
  const ClockWatch::Verdict verdict = clocks_->judge_hold();
  result.notes.insert(result.notes.end(), verdict.broken.begin(), verdict.broken.end());
  result.invalid = result.invalid || !verdict.broken.empty();
  if (!verdict.unchecked.empty()) {
    result.notes.push_back(
        fmt::format("--hold {} was set, but not confirmed: the registers that would tell could not "
                    "be read, or the run was too short",
                    join(verdict.unchecked, ",")));
  }
}

void Circumstances::describe_load(Result& result) {
  const Conditions& conditions = placement_.conditions;
  if (!load_) {
    if (!options_.conditions.load.empty()) add_figure(result, "load_bytes_per_second", 0, "B/s");
    return;
  }
  const bool ended_early = load_->wait_until(host_.machine().now()) && interrupted_status() == 0;
  const Outcome outcome = std::exchange(load_, nullptr)->finish();
  std::optional<double> rate;
  if (outcome.workload && !ended_early) rate = outcome.workload->delivered_per_second();
  result.facts.emplace_back("load", Value::Map{{"cpus", Value::list_of(conditions.load)},
                                               {"limit", conditions.load_rate},
                                               {"bytes_per_second", rate}});
  add_figure(result, "load_bytes_per_second", rate, "B/s");
  if (!rate) {
    result.invalid = true;
    result.notes.emplace_back("the load did not run for as long as the measurement");
    return;
  }
  result.heading.push_back(
      fmt::format("load: CPU {} read {}", format_list(conditions.load), gigabytes_per_second(*rate)));
  const auto limit = static_cast<double>(conditions.load_rate.value_or(0));
  if (*rate < load_shortfall * limit)
    result.notes.push_back(fmt::format("the load could not reach its limit of {}", gigabytes_per_second(limit)));
}

void Circumstances::describe_workload(Result& result) const {
  if (!timing_) return;
  const auto time = timing_->ns_per_iteration();
  const auto rate = timing_->bytes_per_second();
  result.facts.emplace_back("workload", Value::Map{{"name", timing_->name},
                                                   {"bytes", timing_->bytes},
                                                   {"node", timing_->place.node},
                                                   {"page_bytes", timing_->place.page_bytes},
                                                   {"ns_per_access", timing_->ns_per_access()},
                                                   {"bytes_per_second", rate},
                                                   {"ns_per_iteration", time}});
  if (shows_timing_) {
    add_figure(result, timing_->walks_memory ? "ns_per_access" : "ns_per_iteration", time, "ns");
    add_figure(result, "bytes_per_second", rate, "B/s");
  }
  const std::string name = printable(timing_->name);
  if (time && rate) {
    result.heading.push_back(fmt::format("{} ({}) by its own clock: {:.4g} ns per access, {}", name,
                                         place_text(timing_->place), *time, gigabytes_per_second(*rate)));
  } else if (time) {
    result.heading.push_back(fmt::format("{} by its own clock: {:.4g} ns per {}", name, *time,
                                         options_.subject.assembly ? "copy" : "iteration"));
  } else {
    result.heading.push_back(name + " ran too briefly to time itself; --duration repeats it");
  }
}

}  // namespace pmukit
