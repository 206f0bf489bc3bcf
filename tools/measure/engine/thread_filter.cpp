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

class Calibration {
 public:
  Calibration(Attempt& attempt, const ThreadFilter& filter, CpuId cpu)
      : attempt_(attempt), host_(attempt.host()), cpu_(cpu) {
    // Addresses are hashed over all slices, so one box sees every core. Each ID needs a pass of its own.
    Event probe = host_.core_of(cpu).catalogue.resolve(filter.probe).at(0);
    probe.box = 0;
    Selection selection;
    for (int id = 0; id < filter.ids; ++id) selection.add(filter.applied(probe, id), nullptr);
    tracks_ = attempt.plan(
        selection,
        {.pinned = {cpu}, .counted = {cpu}, .whole_machine = false, .isolation = attempt.placement().isolation});
    attempt.admit(tracks_);
    for (const Plan& plan : tracks_.at(0)) passes_.push_back(&plan);
  }

  /// Other cores may be busy, so what counts is the rise when our loads run; and it must come every time.
  std::size_t find() {
    if (host_.bus().dry_run()) {
      host_.bus().comment(
          fmt::format("calibration tries {} IDs like this; 0 stands for the one that it finds", passes_.size()));
      passes_.resize(1);
      std::ignore = rates(true, 0);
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
      std::vector<Rate> rises = rates(true, dwell);
      const std::vector<Rate> idle = rates(false, dwell);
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

  std::vector<Rate> rates(bool loaded, Nanoseconds dwell) {
    const std::uint64_t beyond_l2 = 4 * std::max<std::uint64_t>(host_.topology().cache_bytes(cpu_, 2), 1 << 20);
    const Workload loads = parse_workload(fmt::format("chase:{}", beyond_l2), host_.topology(), cpu_);
    constexpr Nanoseconds ample = 3600 * second;
    const auto subject =
        loaded ? launch(host_, loads, {&cpu_, 1}, ample) : launch(host_, SubjectSpec{.duration = ample}, {});
    Meter meter(attempt_, {passes_}, {});
    subject->release();
    std::ignore = subject->wait_until(host_.machine().now() + 2 * millisecond);
    meter.start();
    for (std::size_t pass = 1; !meter.wait_until(*subject, host_.machine().now() + dwell) && pass < passes_.size();
         ++pass)
      meter.turn(0, pass);
    meter.stop();
    if (interruption().signal != 0) refuse("the calibration of the thread filter was interrupted");
    std::vector<Rate> found;
    for (std::size_t pass = 0; pass < passes_.size(); ++pass) {
      const Reading reading = meter.readings(0, pass).at(0);
      if (!has_value(reading.status))
        refuse("cannot calibrate the thread filter: {} is {}", to_string(reading.scope), to_string(reading.status));
      found.push_back({passes_[pass], reading.event,
                       static_cast<double>(reading.value * second / std::max<Nanoseconds>(reading.counted, 1))});
    }
    return found;
  }

  Attempt& attempt_;
  Host& host_;
  CpuId cpu_;
  std::vector<Track> tracks_;
  std::vector<const Plan*> passes_;
};

}  // namespace

void filter_by_thread(Attempt& attempt, Selection& selection, std::optional<int>& id) {
  Host& host = attempt.host();
  const std::vector<CpuId>& cpus = attempt.placement().counted;
  if (cpus.size() != 1 || attempt.placement().whole_machine)
    bad_input("--thread-filter counts for one CPU. Name it with -C");
  const auto filter = thread_filter(host.model());
  if (!filter) refuse("the boxes of {} have no thread filter", host.title());
  if (!selection.has_box_events()) bad_input("--thread-filter needs an event of the {} boxes", filter->unit);
  for (const Selection::Counted& one : selection.counted) {
    if (is_box_event(one.event) && one.event.unit != filter->unit) {
      bad_input("only {} boxes have a thread filter, so {} would count all CPUs. Count it in another run", filter->unit,
                one.event.name);
    }
  }
  check_subject(host, {.workload = "chase"}, cpus);
  if (!id) id = static_cast<int>(Calibration(attempt, *filter, cpus[0]).find());
  attempt.note(fmt::format("the {} boxes count for CPU {} only, which is ID {} of their thread filter", filter->unit,
                           cpus[0], *id));
  const auto apply = [&](Event& event) {
    if (event.unit == filter->unit) event = filter->applied(event, *id);
  };
  for (Selection::Counted& one : selection.counted) apply(one.event);
  for (Selection::Row& row : selection.rows) apply(row.event);
}

}  // namespace pmukit
