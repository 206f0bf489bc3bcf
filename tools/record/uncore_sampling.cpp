#include "pmukit/tools/record/uncore_sampling.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/box_tracks.hpp"
#include "pmukit/tools/measure/engine/busy_time.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"
#include "pmukit/topology/cpu_list.hpp"
#include "pmukit/uncore/finder.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds wanted_interval = millisecond;
constexpr Nanoseconds baseline_time = 100 * millisecond;
constexpr double most_loss = 0.009;  // Under 1%, with room for a slow poll.
constexpr double standard_errors_of_signal = 4;
constexpr double standard_errors_at_95_percent = 1.96;
constexpr double idle_enough = 0.05;
constexpr Nanoseconds tick_error = 20 * millisecond;

bool measures_time(std::string_view event) {
  const std::string name = lower(event.substr(0, event.find(':')));
  return name == "cpu-clock" || name == "task-clock" || name == "cycles" || name == "cpu-cycles";
}

/// An MSR is read on a CPU of its package, and so is any box through perf.
bool reads_in_package(Host& host, const Selection& selection, Route route) {
  return route == Route::perf || has_boxes_in_msrs(host, selection) || host.topology().packages().size() == 1;
}

/// What an event counts while the program is held, and how much that varies.
class Baseline {
 public:
  void add(long double count, Nanoseconds length) {
    count_ += count;
    time_ += length;
    squares_ += count * count / length;
    ++intervals_;
  }

  [[nodiscard]] long double over(Nanoseconds length) const { return count_ / time_ * length; }

  /// The standard error of a count less over(): the noise of that stretch, and that of the baseline itself.
  [[nodiscard]] long double noise(Nanoseconds length) const {
    const long double variance = std::max(squares_ - count_ * count_ / time_, 0.0L) / std::max(intervals_ - 1, 1);
    return std::sqrt(variance * length * (1 + length / time_));
  }

 private:
  long double count_ = 0, time_ = 0, squares_ = 0;
  int intervals_ = 0;
};

/// What an interval counted beyond the baseline.
struct Excess {
  long double count;
  bool stands_out;
};

/// Turns the counts of intervals into samples of new events, as soon as an interval's own samples have all come.
class Attribution {
 public:
  struct Totals {
    long double attributed = 0, unattributed = 0;
    long double owed = 0;  // Fractions are carried on, since periods are whole.
    std::uint16_t event = 0;
  };

  void add_events(PerfWriter& writer, const Selection& selection) {
    if (!totals_.empty()) return;
    const auto& events = writer.header().events;
    clock_ = std::find_if(events.begin(), events.end(), [](const auto& event) { return measures_time(event.name); }) -
             events.begin();
    // Boxes have PMU types that the kernel hands out at boot, so perf takes any.
    constexpr std::uint32_t box_type = 0x7fff;
    perf_event_attr attr{.type = box_type, .size = events[0].attr.size, .sample_period = 1};
    attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD;
    attr.sample_id_all = events[0].attr.sample_id_all;
    attr.read_format = events[0].attr.read_format;
    attr.use_clockid = events[0].attr.use_clockid;
    attr.clockid = events[0].attr.clockid;
    for (const Selected& one : selection.events) {
      if (one.shown) totals_.push_back({.event = writer.add_event(one.event.name, attr)});
    }
  }

  void add_interval(std::uint64_t from, std::uint64_t to, std::vector<Excess> counts) {
    intervals_.push_back({from, to, std::move(counts)});
  }

  void add_samples(std::span<const Sample> samples) {
    std::copy_if(samples.begin(), samples.end(), std::back_inserter(samples_),
                 [&](const Sample& sample) { return sample.event == clock_; });
  }

  void write(PerfWriter& writer, bool all_have_come) {
    while (!intervals_.empty() &&
           (all_have_come || (!samples_.empty() && samples_.back().time >= intervals_.front().to))) {
      const Interval& interval = intervals_.front();
      const auto first_at = [&](std::uint64_t time) {
        return std::find_if(samples_.begin(), samples_.end(),
                            [&](const Sample& sample) { return sample.time >= time; });
      };
      const std::vector<Sample> own(first_at(interval.from), first_at(interval.to));
      for (std::size_t row = 0; row < totals_.size(); ++row) share(writer, interval.counts[row], own, totals_[row]);
      samples_.erase(samples_.begin(), first_at(interval.to));
      intervals_.pop_front();
    }
  }

  [[nodiscard]] const std::vector<Totals>& totals() const { return totals_; }

 private:
  struct Interval {
    std::uint64_t from, to;
    std::vector<Excess> counts;
  };

  static void share(PerfWriter& writer, const Excess& excess, std::span<const Sample> samples, Totals& totals) {
    if (samples.empty() || !excess.stands_out) {
      totals.unattributed += excess.count;
      return;
    }
    for (Sample sample : samples) {
      totals.owed += excess.count / samples.size();
      if (totals.owed < 1) continue;
      sample.event = totals.event;
      sample.period = static_cast<std::uint64_t>(totals.owed);
      totals.owed -= sample.period;
      totals.attributed += sample.period;
      writer.write(sample);
    }
  }

  std::size_t clock_ = 0;
  std::vector<Totals> totals_;
  std::deque<Interval> intervals_;
  std::deque<Sample> samples_;
};

class UncoreObserver final : public RecordObserver {
 public:
  UncoreObserver(Host& host, Selection selection)
      : host_(host), machine_(host.machine()), selection_(std::move(selection)) {}

  [[nodiscard]] Selection counted() const override { return selection_; }

  void start(Engine& engine, Nanoseconds clock_offset) override {
    clock_offset_ = clock_offset;
    meter_.reset();  // It may be left from a route that failed.
    others_.clear();
    choose_cpus(engine.placement(), engine.route());
    start_boxes(engine);
    if (host_.bus().dry_run()) return meter_->stop();
    // The subject is held, so this is what the package does with nothing but our polling.
    const Nanoseconds began = read_boxes();
    baselines_.assign(counts_.size(), {});
    excess_so_far_.assign(counts_.size(), 0);
    while (last_read_ - began < baseline_time) {
      const Nanoseconds from = last_read_;
      const std::vector<long double> before = counts_;
      machine_.wait(-1, next_poll());
      const Nanoseconds length = read_boxes() - from;
      for (std::size_t row = 0; row < counts_.size(); ++row) baselines_[row].add(counts_[row] - before[row], length);
    }
  }

  Nanoseconds poll() override {
    const Nanoseconds from = last_read_;
    const std::vector<long double> before = counts_;
    const Nanoseconds to = read_boxes();
    if (!started_) {
      started_ = to;
      polls_ = poll_time_ = 0;
      others_busy_ = -others_busy();
      return next_poll();
    }
    std::vector<Excess> counts;
    for (std::size_t row = 0; row < before.size(); ++row) {
      const long double excess = counts_[row] - before[row] - baselines_[row].over(to - from);
      const auto stands_out = [&](long double count, Nanoseconds length) {
        return count > standard_errors_of_signal * baselines_[row].noise(length);
      };
      // Noise comes in bursts, so the run as a whole must stand out too.
      excess_so_far_[row] += excess;
      counts.push_back({excess, stands_out(excess, to - from) && stands_out(excess_so_far_[row], to - *started_)});
    }
    attribution_.add_interval(from + clock_offset_, to + clock_offset_, std::move(counts));
    return next_poll();
  }

  void take(std::span<const Sample> samples, PerfWriter& writer) override {
    attribution_.add_events(writer, selection_);
    attribution_.add_samples(samples);
    attribution_.write(writer, false);
  }

  void finish(PerfWriter& writer, Result& result) override {
    std::ignore = poll();
    others_busy_ += others_busy();
    meter_->stop();
    attribution_.add_events(writer, selection_);
    attribution_.write(writer, true);
    conclude(writer, result);
    meter_.reset();
  }

 private:
  void choose_cpus(const Placement& placement, Route route) {
    const Topology& topology = host_.topology();
    const CpuId measured = placement.counted.at(0);
    const std::vector<CpuId> package = topology.cpus_of_package(topology.cpu(measured).package);
    const std::vector<CpuId>& offline = placement.isolation.offline;
    std::set_difference(package.begin(), package.end(), offline.begin(), offline.end(), std::back_inserter(others_));
    std::erase(others_, measured);
    // From a CPU of the box's own package, nobody else is interrupted.
    reader_ = others_.empty() ? measured : quiet_cpu(topology, others_, {measured});
    shares_core_ =
        topology.cpu(reader_).core == topology.cpu(measured).core && reads_in_package(host_, selection_, route);
    // The engine gives this thread its CPUs back.
    polls_in_package_ = !others_.empty() && machine_.bind_to({&reader_, 1}) == 0;
  }

  void start_boxes(Engine& engine) {
    tracks_ = engine.plan(selection_);
    const auto passes = single_passes(tracks_);
    if (!passes)
      bad_input("the events of --uncore must all fit their boxes at once; 'pmukit events explain' shows what fits");
    engine.admit(tracks_);
    meter_.emplace(engine, *passes, PerfTarget{}).start();
  }

  [[nodiscard]] std::vector<Reading> totals() const {
    return totals_of(shown_readings(selection_, meter_->readings()));
  }

  /// Returns the middle of the time that it took.
  Nanoseconds read_boxes() {
    const Nanoseconds before = machine_.now();
    meter_->poll();
    const Nanoseconds after = machine_.now();
    poll_time_ += after - before;
    ++polls_;
    counts_.clear();
    for (const Reading& total : totals()) counts_.push_back(has_value(total.status) ? total.value : 0);
    return last_read_ = before + (after - before) / 2;
  }

  [[nodiscard]] Nanoseconds next_poll() const {
    const double cost = static_cast<double>(poll_time_) / static_cast<double>(std::max<Nanoseconds>(polls_, 1));
    return last_read_ + std::max(wanted_interval, static_cast<Nanoseconds>(cost / (shares_core_ ? most_loss : 0.5)));
  }

  [[nodiscard]] Nanoseconds others_busy() const {
    return busy_time(machine_, others_).value_or(0) -
           (polls_in_package_ ? machine_.time_of(CLOCK_THREAD_CPUTIME_ID) : 0);
  }

  void conclude(PerfWriter& writer, Result& result) {
    const auto elapsed = static_cast<double>(last_read_ - started_.value_or(0));
    const double interval = elapsed / static_cast<double>(polls_);
    const double loss = shares_core_ ? static_cast<double>(poll_time_) / elapsed : 0;
    const bool crowded = static_cast<double>(others_busy_ - tick_error) > idle_enough * elapsed;
    std::vector<std::string> remarks{
        fmt::format("uncore counts were read at {:.0f} Hz, which cost the measured core {:.2f}%; nothing shorter than "
                    "{:.2f} ms is resolved",
                    second / interval, 100 * loss, interval / millisecond)};
    Table table{"uncore",
                {{"event"},
                 {"attributed", Show::count},
                 {"unattributed", Show::count},
                 {"baseline", Show::count},
                 {"uncertainty", Show::count},
                 {"status", Show::sparse}}};
    const std::vector<Reading> sums = totals();
    for (std::size_t row = 0; row < sums.size(); ++row) {
      const Reading& total = sums[row];
      const Attribution::Totals& found = attribution_.totals()[row];
      const std::string& name = selection_.events[total.event].event.name;
      const long double unattributed = found.unattributed + found.owed;
      const long double baseline = baselines_[row].over(last_read_ - started_.value_or(0));
      const long double uncertainty =
          standard_errors_at_95_percent * baselines_[row].noise(last_read_ - started_.value_or(0));
      const bool sound = has_value(total.status) && !crowded;
      const bool noise = sound && uncertainty > 0 && found.attributed + unattributed <= uncertainty;
      const std::string_view status = noise                                ? "noise"
                                      : has_value(total.status) && crowded ? "invalid"
                                                                           : to_string(total.status);
      const auto shown = [&](long double count) { return sound ? Value(std::round(count)) : Value(); };
      table.rows.push_back({name, noise ? Value() : shown(found.attributed), shown(unattributed), shown(baseline),
                            shown(uncertainty), status});
      remarks.push_back(
          sound && !noise
              ? fmt::format("{} has {:.0f} more that fell to no sample, and an idle baseline of {:.0f} +- {:.0f} was "
                            "taken off",
                            name, unattributed, baseline, uncertainty)
              : fmt::format("{} is {}", name, status));
      if (noise) result.notes.push_back(name + " did not stand out from what the package counts when it is idle");
      if (!sound || noise) writer.header().events[found.event].name = fmt::format("{} ({})", name, upper(status));
      result.invalid = result.invalid || is_invalid(total.status) || crowded;
    }
    if (crowded) {
      remarks.push_back(
          fmt::format("other CPUs of the package were busy for {:.0f}% of the run, and a box cannot tell their events "
                      "from the program's. Record with --isolate one-core",
                      100 * static_cast<double>(others_busy_) / elapsed));
    }
    auto& annotations = writer.header().annotations;
    annotations["warning"] += (annotations["warning"].empty() ? "" : "; ") + join(remarks, "; ");
    if (result.invalid) annotations["invalid"] = "uncore";
    result.notes.push_back(remarks.front());
    if (crowded) result.notes.push_back(remarks.back());
    result.facts.insert(result.facts.end(), {{"uncore_hz", second / interval}, {"measured_core_loss", loss}});
    result.tables.push_back(std::move(table));
  }

  Host& host_;
  Machine& machine_;
  Selection selection_;
  std::vector<CpuId> others_;  // Online in the package, beside the measured one.
  CpuId reader_ = 0;
  bool shares_core_ = false;
  bool polls_in_package_ = false;
  std::vector<Track> tracks_;
  std::optional<Meter> meter_;
  Attribution attribution_;
  std::vector<long double> counts_, excess_so_far_;
  std::vector<Baseline> baselines_;
  Nanoseconds clock_offset_ = 0, last_read_ = 0, poll_time_ = 0, polls_ = 0, others_busy_ = 0;
  std::optional<Nanoseconds> started_;
};

}  // namespace

Result record_with_uncore(Host& host, RecordRequest request, std::span<const std::string> uncore_events) {
  MeasureOptions& where = request.where;
  const Placement placement = place(host, where);
  if (placement.counted.size() != 1) {
    bad_input("--uncore ties a package's counts to the code on one CPU. Name it with -C, or use --isolate one-core");
  }
  const Selection selection = select_events(host, split_all_events(uncore_events), placement);
  for (const Selected& one : selection.events) {
    if (!is_box_event(one.event) || one.event.unit == energy_unit)
      bad_input("--uncore takes events of boxes, and {} is none", one.event.name);
  }
  where.housekeeping = reads_in_package(host, selection, lockdown_mode(host.machine()) ? Route::perf : where.access);
  const std::vector<std::string> sampled = split_all_events(request.events);
  if (std::none_of(sampled.begin(), sampled.end(), measures_time)) request.events.emplace_back("cpu-clock");
  UncoreObserver observer(host, selection);
  request.observer = &observer;
  return record(host, request);
}

}  // namespace pmukit
