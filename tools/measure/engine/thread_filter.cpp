#include "pmukit/tools/measure/engine/thread_filter.hpp"

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"
#include "pmukit/uncore/thread_filter.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds scan_dwell = 300'000;
constexpr Nanoseconds confirm_dwell = 3 * millisecond;
constexpr std::size_t candidates = 4;
constexpr int confirmations = 3;
constexpr double clear_lead = 4;

/// Gives each pass of one track a short turn, once the subject is under way.
class PassScan final : public Instrument {
 public:
  PassScan(Engine& engine, const std::vector<const Plan*>& passes, Nanoseconds dwell)
      : machine_(engine.host().machine()), meter_(engine, {passes}, {}), dwell_(dwell) {}

  void follow(Subject& subject) override {
    constexpr Nanoseconds warm_up = 2 * millisecond;
    std::ignore = subject.wait_until(machine_.now() + warm_up);
    meter_.start();
    for (std::size_t pass = 1; !meter_.wait_until(subject, machine_.now() + dwell_) && pass < meter_.passes(0); ++pass)
      meter_.turn(0, pass);
  }

  std::vector<Reading> stop() override {
    meter_.stop();
    std::vector<Reading> readings;
    for (std::size_t pass = 0; pass < meter_.passes(0); ++pass) readings.push_back(meter_.readings(0, pass).at(0));
    return readings;
  }

 private:
  Machine& machine_;
  Meter meter_;
  Nanoseconds dwell_;
};

enum class Cpus { idle, loaded };

class Calibration {
 public:
  Calibration(Engine& engine, const ThreadFilter& filter, CpuId cpu)
      : engine_(engine), host_(engine.host()), cpu_(cpu) {
    // Addresses are hashed over all slices, so one box sees every core. Each ID needs a pass of its own.
    Event probe = host_.core_of(cpu).catalogue.resolve(filter.probe).at(0);
    probe.box = 0;
    for (int id = 0; id < filter.ids; ++id) selection_.add(filter.applied(probe, id), nullptr);
    tracks_ = engine.plan(
        selection_,
        {.pinned = {cpu}, .counted = {cpu}, .whole_machine = false, .isolation = engine.placement().isolation});
    engine.admit(tracks_);
    for (const Plan& plan : tracks_.at(0)) passes_.push_back(&plan);
  }

  /// Other cores may be busy, so what counts is the rise when our loads run; and it must come every time.
  std::size_t find() {
    if (host_.bus().dry_run()) {
      host_.bus().comment(
          fmt::format("calibration tries {} IDs like this; 0 stands for the one that it finds", passes_.size()));
      passes_.resize(1);
      std::ignore = rates(Cpus::loaded, 0);
      return 0;
    }
    std::vector<Rate> rises = least_rises(1, scan_dwell);
    rises.resize(candidates);
    passes_.clear();
    for (const Rate& rise : rises) passes_.push_back(rise.pass);
    rises = least_rises(confirmations, confirm_dwell);
    if (rises[0].per_second <= 0 || rises[0].per_second < clear_lead * rises[1].per_second) {
      refuse(
          "cannot tell which ID of the thread filter is CPU {}: its loads raised ID {} by {:.0f} a second, and ID {} "
          "by {:.0f}.\n"
          "Try when the machine is quieter, or give the ID yourself as the term tid=N.",
          cpu_, rises[0].id, rises[0].per_second, rises[1].id, rises[1].per_second);
    }
    return rises[0].id;
  }

 private:
  struct Rate {
    const Plan* pass;
    std::size_t id;
    double per_second;
  };

  /// The highest first.
  std::vector<Rate> least_rises(int trials, Nanoseconds dwell) {
    std::vector<Rate> least;
    for (int trial = 0; trial < trials; ++trial) {
      std::vector<Rate> rises = rates(Cpus::loaded, dwell);
      const std::vector<Rate> idle = rates(Cpus::idle, dwell);
      for (std::size_t i = 0; i < rises.size(); ++i) {
        rises[i].per_second -= idle[i].per_second;
        if (trial > 0) rises[i].per_second = std::min(rises[i].per_second, least[i].per_second);
      }
      least = std::move(rises);
    }
    std::stable_sort(least.begin(), least.end(),
                     [](const Rate& a, const Rate& b) { return a.per_second > b.per_second; });
    return least;
  }

  std::vector<Rate> rates(Cpus cpus, Nanoseconds dwell) {
    const std::uint64_t beyond_l2 = 4 * std::max<std::uint64_t>(host_.topology().cache_bytes(cpu_, 2), 1 << 20);
    const Workload loads = parse_workload(fmt::format("chase:{}", beyond_l2), host_.topology(), cpu_);
    constexpr Nanoseconds ample = 3600 * second;
    const auto subject = cpus == Cpus::loaded ? launch(host_, loads, {&cpu_, 1}, ample)
                                              : launch(host_, SubjectSpec{.duration = ample}, {});
    PassScan scan(engine_, passes_, dwell);
    const std::vector<Reading> readings = engine_.run(selection_, *subject, scan, Purpose::trial).readings;
    if (interruption().signal != 0) refuse("the calibration of the thread filter was interrupted");
    std::vector<Rate> found;
    for (std::size_t pass = 0; pass < passes_.size(); ++pass) {
      const Reading& reading = readings[pass];
      if (!has_value(reading.status))
        refuse("cannot calibrate the thread filter: {} is {}", to_string(reading.scope), to_string(reading.status));
      found.push_back({passes_[pass], reading.event,
                       static_cast<double>(reading.value * second / std::max<Nanoseconds>(reading.counted, 1))});
    }
    return found;
  }

  Engine& engine_;
  Host& host_;
  CpuId cpu_;
  Selection selection_;
  std::vector<Track> tracks_;
  std::vector<const Plan*> passes_;
};

}  // namespace

void filter_by_thread(Engine& engine, Selection& selection, std::optional<int>& id) {
  Host& host = engine.host();
  const std::vector<CpuId>& cpus = engine.placement().counted;
  if (cpus.size() != 1 || engine.placement().whole_machine)
    bad_input("--thread-filter counts for one CPU. Name it with -C");
  const auto filter = thread_filter(host.model());
  if (!filter) refuse("the boxes of {} have no thread filter", host.title());
  if (!selection.has_box_events()) bad_input("--thread-filter needs an event of the {} boxes", filter->unit);
  for (const Selected& one : selection.events) {
    if (is_box_event(one.event) && one.event.unit != filter->unit) {
      bad_input("only {} boxes have a thread filter, so {} would count all CPUs. Count it in another run", filter->unit,
                one.event.name);
    }
  }
  check_subject(host, {.workload = "chase"}, cpus);
  if (!id) id = static_cast<int>(Calibration(engine, *filter, cpus[0]).find());
  engine.note(fmt::format("the {} boxes count for CPU {} only, which is ID {} of their thread filter", filter->unit,
                          cpus[0], *id));
  for (Selected& one : selection.events) {
    if (one.event.unit == filter->unit) one.event = filter->applied(one.event, *id);
  }
}

}  // namespace pmukit
