#include "pmukit/tools/measure/engine/count.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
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

class Run {
 public:
  Run(Attempt& attempt, std::span<const Track> tracks, Subject& subject, const CountOptions& options)
      : attempt_(attempt),
        machine_(attempt.host().machine()),
        subject_(subject),
        options_(options),
        meter_(attempt, passes_of_run(tracks, options.only_pass), subject.target()) {
    for (std::size_t track = 0; track < meter_.tracks(); ++track)
      most_passes_ = std::max(most_passes_, meter_.passes(track));
  }

  Counts count() && {
    const Placement& placement = attempt_.placement();
    const std::span<const CpuId> watched = placement.pinned.empty() ? placement.pinned : placement.counted;
    const auto busy_before = busy_time(machine_, watched);
    meter_.start();
    if (options_.commits) attempt_.commit();
    started_ = interval_start_ = machine_.now();
    subject_.release();
    for (std::size_t pass = 1; attempt_.host().bus().dry_run() && pass < most_passes_; ++pass) rotate();
    follow();
    const Nanoseconds ended = machine_.now();
    meter_.stop();
    const auto busy_after = busy_time(machine_, watched);
    const Outcome outcome = end_run(attempt_, subject_);
    // A sliver after the last whole interval would have rates that mean nothing; the totals still hold it.
    if (options_.interval && (previous_.empty() || ended - interval_start_ > *options_.interval / 20))
      report_interval(ended);
    return {readings_between({}, snapshot_of(meter_), ended - started_), ended - started_, outcome,
            busy_before && busy_after ? std::optional(*busy_after - *busy_before) : std::nullopt};
  }

 private:
  void follow() {
    const Nanoseconds interval = options_.interval.value_or(0);
    const Nanoseconds turn =
        interval > 0 ? std::min<Nanoseconds>(usual_turn, interval / (2 * most_passes_)) : usual_turn;
    Nanoseconds next_interval = interval > 0 ? started_ + interval : never;
    // The first turns are short, so that a brief run still sees every pass.
    Nanoseconds next_turn = most_passes_ > 1 ? started_ + turn / 10 : never;
    for (std::size_t turns = 1; !meter_.wait_until(subject_, std::min(next_interval, next_turn));) {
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

  void rotate() {
    for (std::size_t track = 0; track < meter_.tracks(); ++track) {
      if (meter_.passes(track) > 1) meter_.turn(track, (meter_.loaded(track) + 1) % meter_.passes(track));
    }
  }

  void report_interval(Nanoseconds now) {
    if (attempt_.host().bus().dry_run()) return;
    Snapshot current = snapshot_of(meter_);
    const Nanoseconds length = now - std::exchange(interval_start_, now);
    options_.on_interval({readings_between(previous_, current, length), length}, now - started_);
    previous_ = std::move(current);
  }

  Attempt& attempt_;
  Machine& machine_;
  Subject& subject_;
  const CountOptions& options_;
  Meter meter_;
  std::size_t most_passes_ = 1;
  Nanoseconds started_ = 0;
  Nanoseconds interval_start_ = 0;
  Snapshot previous_;
};

}  // namespace

Counts count_run(Attempt& attempt, std::span<const Track> tracks, Subject& subject, const CountOptions& options) {
  return Run(attempt, tracks, subject, options).count();
}

std::optional<Nanoseconds> busy_time(Machine& machine, std::span<const CpuId> cpus) {
  const auto text = cpus.empty() ? std::nullopt : machine.read_file("/proc/stat");
  if (!text) return std::nullopt;
  std::uint64_t ticks = 0;
  for (const std::string_view line : lines(*text)) {
    if (!line.starts_with("cpu")) break;
    const auto fields = words(line);
    const auto cpu = to_number(fields[0].substr(3));
    if (!cpu || fields.size() < 8 || !std::binary_search(cpus.begin(), cpus.end(), *cpu)) continue;
    for (const int user_nice_system_irq_softirq : {1, 2, 3, 6, 7}) {
      ticks += to_number(fields[user_nice_system_irq_softirq]).value_or(0);
    }
  }
  return static_cast<Nanoseconds>(ticks) * (second / sysconf(_SC_CLK_TCK));
}

Outcome end_run(Attempt& attempt, Subject& subject) {
  if (interruption().signal != 0) attempt.session().finish();
  return subject.finish();
}

std::vector<Reading> row_readings(const Selection& selection, std::span<const Reading> counted) {
  std::vector<std::size_t> row_of(selection.counted.size());
  std::vector<std::size_t> terms_seen(selection.counted.size());
  for (std::size_t row = 0; row < selection.rows.size(); ++row) {
    for (const std::size_t term : selection.rows[row].counted) row_of[term] = row;
  }
  std::vector<Reading> terms(counted.begin(), counted.end());
  for (Reading& term : terms) {
    ++terms_seen[term.event];
    term.value *= selection.counted[term.event].event.sign;
    term.event = row_of[term.event];
  }
  // A rerun that was interrupted leaves events that no pass has counted.
  for (std::size_t term = 0; term < terms_seen.size(); ++term) {
    if (terms_seen[term] == 0) terms.push_back({row_of[term], Scope(), 0, Status::not_counted});
  }
  return sum_readings(terms, [](const Scope& scope) { return scope; });
}

}  // namespace pmukit
