#include "pmukit/tools/measure/engine/count.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/tools/measure/engine/meter.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds usual_turn = 10 * millisecond;

/// The readings of each pass of each track.
using Snapshot = std::vector<std::vector<std::vector<Reading>>>;

Snapshot snapshot_of(const Meter& meter) {
  Snapshot snapshot(meter.tracks());
  for (std::size_t track = 0; track < meter.tracks(); ++track) {
    for (std::size_t pass = 0; pass < meter.passes(track); ++pass)
      snapshot[track].push_back(meter.readings(track, pass));
  }
  return snapshot;
}

/// A process's clock runs only while it does, and only in the pass that is loaded.
Nanoseconds process_time(const std::vector<std::vector<Reading>>& passes) {
  Nanoseconds time = 0;
  for (const auto& pass : passes) time += pass.empty() ? 0 : pass[0].counted;
  return time;
}

void scale_to(Reading& reading, Nanoseconds whole) {
  if (!has_value(reading.status) || whole == 0) return;
  reading.status = reading.counted > 0 ? Status::estimated : Status::not_counted;
  if (reading.counted <= 0) return;
  const double share = static_cast<double>(reading.counted) / static_cast<double>(whole);
  reading.time_share *= share;
  reading.value /= share;
}

std::vector<Reading> readings_between(const Snapshot& before, Snapshot after, Nanoseconds elapsed) {
  std::vector<Reading> all;
  for (std::size_t track = 0; track < after.size(); ++track) {
    auto& passes = after[track];
    for (std::size_t pass = 0; pass < passes.size() && !before.empty(); ++pass) {
      for (std::size_t i = 0; i < passes[pass].size(); ++i) {
        passes[pass][i].value -= before[track][pass][i].value;
        passes[pass][i].counted -= before[track][pass][i].counted;
      }
    }
    const Nanoseconds own_time = process_time(passes);
    for (auto& pass : passes) {
      for (Reading& reading : pass) {
        if (passes.size() > 1) scale_to(reading, reading.scope == Scope::process() ? own_time : elapsed);

        if (reading.status == Status::estimated) reading.value = std::round(reading.value);
        all.push_back(std::move(reading));
      }
    }
  }
  return all;
}

std::vector<std::vector<const Plan*>> passes_of_run(std::span<const Track> tracks, std::optional<std::size_t> only) {
  std::vector<std::vector<const Plan*>> chosen;
  for (const Track& track : tracks) {
    std::vector<const Plan*> plans;
    for (std::size_t pass = 0; pass < track.size(); ++pass) {
      if (only.value_or(pass) == pass) plans.push_back(&track[pass]);
    }
    if (!plans.empty()) chosen.push_back(std::move(plans));
  }
  return chosen;
}

class Counting final : public Instrument {
 public:
  Counting(Engine& engine, const Selection& selection, std::span<const Track> tracks, const PerfTarget& target,
           const CountOptions& options)
      : engine_(engine),
        machine_(engine.host().machine()),
        selection_(selection),
        options_(options),
        meter_(engine, passes_of_run(tracks, options.only_pass), target) {
    for (std::size_t track = 0; track < meter_.tracks(); ++track)
      most_passes_ = std::max(most_passes_, meter_.passes(track));
  }

  void start() override {
    meter_.start();
    started_ = interval_start_ = machine_.now();
  }

  std::vector<Reading> stop() override {
    const Nanoseconds ended = machine_.now();
    meter_.stop();
    // A sliver after the last whole interval would have rates that mean nothing; the totals still hold it.
    if (options_.interval && (previous_.empty() || ended - interval_start_ > *options_.interval / 20))
      report_interval(ended);
    return readings_between({}, snapshot_of(meter_), ended - started_);
  }

  void follow(Subject& subject) override {
    for (std::size_t pass = 1; engine_.host().bus().dry_run() && pass < most_passes_; ++pass) rotate();
    const Nanoseconds interval = options_.interval.value_or(0);
    const Nanoseconds turn =
        interval > 0 ? std::min<Nanoseconds>(usual_turn, interval / (2 * most_passes_)) : usual_turn;
    Nanoseconds next_interval = interval > 0 ? started_ + interval : never;
    // The first turns are short, so that a brief run still sees every pass.
    Nanoseconds next_turn = most_passes_ > 1 ? started_ + turn / 10 : never;
    for (std::size_t turns = 1; !meter_.wait_until(subject, std::min(next_interval, next_turn));) {
      const Nanoseconds now = machine_.now();
      if (now >= next_interval) {
        meter_.poll();
        report_interval(now);
        next_interval += ((machine_.now() - next_interval) / interval + 1) * interval;
      } else {
        rotate();
        // Switching takes at most a tenth of the time, however many CPUs there are.
        const Nanoseconds cost = machine_.now() - now;
        next_turn = machine_.now() + std::max(turns++ < most_passes_ ? turn / 10 : turn, interval > 0 ? 0 : 9 * cost);
      }
    }
  }

 private:
  void rotate() {
    for (std::size_t track = 0; track < meter_.tracks(); ++track) {
      if (meter_.passes(track) > 1) meter_.turn(track, (meter_.loaded(track) + 1) % meter_.passes(track));
    }
  }

  void report_interval(Nanoseconds now) {
    if (engine_.host().bus().dry_run()) return;
    Snapshot current = snapshot_of(meter_);
    const Nanoseconds length = now - std::exchange(interval_start_, now);
    Measurement interval{readings_between(previous_, current, length), length};
    engine_.judge(selection_, interval.readings);
    options_.on_interval(interval, now - started_);
    previous_ = std::move(current);
  }

  Engine& engine_;
  Machine& machine_;
  const Selection& selection_;
  const CountOptions& options_;
  Meter meter_;
  std::size_t most_passes_ = 1;
  Nanoseconds started_ = 0;
  Nanoseconds interval_start_ = 0;
  Snapshot previous_;
};

}  // namespace

Measurement count_run(Engine& engine, const Selection& selection, std::span<const Track> tracks, Subject& subject,
                      const CountOptions& options) {
  Counting counting(engine, selection, tracks, subject.target(), options);
  return engine.run(selection, subject, counting, options.purpose);
}

}  // namespace pmukit
