#include "pmukit/tools/measure/engine/count.hpp"

#include <linux/perf_event.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "pmukit/tools/measure/engine/estimate.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"
#include "pmukit/tools/measure/engine/work_clock.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds longest_turn = 10 * millisecond;

/// One track's part in a run.
struct Turns {
  std::vector<const Plan*> passes;
  std::optional<WorkClock> clock;
  bool shared_by_kernel = false;    ///< It has one pass, to which the kernel may give turns.
  std::vector<std::size_t> active;  ///< The passes that take turns, in the order of this round.
  std::size_t position = 0;
  Nanoseconds slice_start = 0;
  std::optional<TrackEstimate> whole, part;  ///< Of the run, and of its present interval or stage.

  [[nodiscard]] bool rotates() const { return passes.size() > 1; }
};

bool uses_kernels_counters(const Plan& plan) {
  return std::any_of(plan.perf.begin(), plan.perf.end(),
                     [](const PerfGroup& group) { return group.events[0].type != PERF_TYPE_SOFTWARE; });
}

class Counting final : public Instrument {
 public:
  Counting(Engine& engine, const Selection& selection, std::span<const Track> tracks, const PerfTarget& target,
           const CountOptions& options)
      : engine_(engine),
        machine_(engine.host().machine()),
        dry_run_(engine.host().bus().dry_run()),
        selection_(selection),
        options_(options),
        random_(options.seed),
        turns_(turns_of(tracks)),
        meter_(engine, passes(), target) {
    for (const Turns& turns : turns_) most_passes_ = std::max(most_passes_, std::ssize(turns.passes));
    for (std::size_t track = 0; track < turns_.size(); ++track) {
      turns_[track].whole.emplace(readings_of(track), clock_of(track));
      if (options.interval || options.on_round) turns_[track].part = turns_[track].whole;
    }
  }

  void start() override {
    meter_.start();
    started_ = part_start_ = machine_.now();
    for (Turns& turns : turns_) turns.slice_start = started_;
    if (options_.on_counting) options_.on_counting([this] { return so_far(); });
  }

  void follow(Subject& subject) override {
    for (std::ptrdiff_t pass = 1; dry_run_ && pass < most_passes_; ++pass) turn();
    const Nanoseconds interval = options_.interval.value_or(0);
    Nanoseconds next_interval = interval > 0 ? started_ + interval : never;
    Nanoseconds next_turn = time_of_next_turn(0);
    while (!meter_.wait_until(subject, std::min(next_interval, next_turn))) {
      const Nanoseconds now = machine_.now();
      if (now >= next_interval) {
        const Nanoseconds read_at = read_promptly();
        meter_.verify();
        report_interval(read_at);
        next_interval += ((machine_.now() - next_interval) / interval + 1) * interval;
      } else {
        turn();
        next_turn = time_of_next_turn(machine_.now() - now);
      }
    }
  }

  std::vector<Reading> stop() override {
    const Nanoseconds ended = machine_.now();
    meter_.stop();
    // A sliver after the last whole interval would have rates that mean nothing; the totals still hold it.
    if (options_.interval && (reported_ == 0 || ended - part_start_ > *options_.interval / 20)) report_interval(ended);
    for (std::size_t track = 0; track < turns_.size(); ++track) end_slice(track, meter_.loaded(track), ended);
    return readings_over(&Turns::whole, ended - started_);
  }

 private:
  std::vector<Turns> turns_of(std::span<const Track> tracks) {
    std::vector<Turns> all;
    for (std::size_t track = 0; track < tracks.size(); ++track) {
      Turns turns;
      for (std::size_t pass = 0; pass < tracks[track].size(); ++pass) {
        if (options_.only_pass.value_or(pass) == pass) turns.passes.push_back(&tracks[track][pass]);
      }
      if (turns.passes.empty()) continue;
      // A program's start is unlike the rest, and must not always fall to the same pass.
      if (!dry_run_) std::shuffle(turns.passes.begin(), turns.passes.end(), random_);
      turns.active.resize(turns.passes.size());
      std::iota(turns.active.begin(), turns.active.end(), 0);
      if (turns.rotates()) turns.clock = find_work_clock(selection_, tracks, track);
      turns.shared_by_kernel = !turns.rotates() && uses_kernels_counters(*turns.passes[0]);
      all.push_back(std::move(turns));
    }
    return all;
  }

  [[nodiscard]] std::vector<std::vector<const Plan*>> passes() const {
    std::vector<std::vector<const Plan*>> all;
    all.reserve(turns_.size());
    for (const Turns& turns : turns_) all.push_back(turns.passes);
    return all;
  }

  [[nodiscard]] PassReadings readings_of(std::size_t track) const {
    PassReadings all;
    for (std::size_t pass = 0; pass < meter_.passes(track); ++pass) all.push_back(meter_.readings(track, pass));
    return all;
  }

  [[nodiscard]] std::vector<Reading> clock_of(std::size_t track) const {
    const std::optional<WorkClock>& clock = turns_[track].clock;
    if (!clock) return {};
    std::vector<Reading> readings = meter_.readings(clock->track, 0);
    std::erase_if(readings, [&](const Reading& reading) { return reading.event != clock->event; });
    return readings;
  }

  /// Turns begin short, so that a run of 100 ms has several rounds, and grow with the run.
  [[nodiscard]] Nanoseconds time_of_next_turn(Nanoseconds cost_of_last) const {
    constexpr Nanoseconds rounds_to_double = 16;
    constexpr Nanoseconds rounds_per_interval = 8;
    const Nanoseconds now = machine_.now();
    if (most_passes_ == 1) {
      // Only what the kernel has shared out needs rounds, so a few looks will do.
      const bool looks =
          std::any_of(turns_.begin(), turns_.end(), [](const Turns& one) { return one.shared_by_kernel; });
      return looks && options_.purpose == Purpose::measurement ? now + longest_turn + (now - started_) / 4 : never;
    }
    std::ptrdiff_t passes = 1;
    for (const Turns& turns : turns_) passes = std::max(passes, std::ssize(turns.active));
    const Nanoseconds shortest = std::clamp(longest_turn / passes, millisecond / 4, millisecond);
    const Nanoseconds since = options_.on_round ? part_start_ : started_;
    const Nanoseconds turn = std::clamp((now - since) / (rounds_to_double * passes), shortest, longest_turn);
    // Switching takes at most a tenth of the time, or a third where every interval needs its rounds.
    if (!options_.interval) return now + std::max(turn, 9 * cost_of_last);
    return now + std::max(std::min(turn, *options_.interval / (rounds_per_interval * passes)), 2 * cost_of_last);
  }

  void end_slice(std::size_t track, std::size_t pass, Nanoseconds now) {
    Turns& turns = turns_[track];
    if (!turns.rotates() && !turns.shared_by_kernel) return;
    const std::vector<Reading> readings = meter_.readings(track, pass);
    const std::vector<Reading> clock = clock_of(track);
    const Nanoseconds length = now - std::exchange(turns.slice_start, now);
    for (auto* estimate : {&turns.whole, &turns.part}) {
      if (*estimate) (*estimate)->end_slice(pass, readings, clock, length);
    }
  }

  static void end_round(Turns& turns) {
    for (auto* estimate : {&turns.whole, &turns.part}) {
      if (*estimate) (*estimate)->end_round();
    }
  }

  void turn() {
    const Nanoseconds now = machine_.now();
    bool longest_round_ended = false;
    const auto by_length = [](const Turns& a, const Turns& b) { return a.active.size() < b.active.size(); };
    const Turns* longest = &*std::max_element(turns_.begin(), turns_.end(), by_length);
    for (std::size_t track = 0; track < turns_.size(); ++track) {
      Turns& turns = turns_[track];
      const std::size_t ending = meter_.loaded(track);
      const bool round_ends = ++turns.position >= turns.active.size();
      if (round_ends) {
        if (!dry_run_) std::shuffle(turns.active.begin(), turns.active.end(), random_);
        turns.position = 0;
      }
      longest_round_ended = longest_round_ended || (round_ends && &turns == longest);
      if (turns.rotates()) {
        meter_.turn(track, turns.active[turns.position], turns.clock);
      } else if (turns.shared_by_kernel && now >= next_look_) {
        meter_.poll(track);
      } else {
        continue;
      }
      end_slice(track, ending, now);
      if (round_ends) end_round(turns);
    }
    if (now >= next_look_) next_look_ = now + (now - started_) / 4;
    if (longest_round_ended && options_.on_round && !dry_run_) offer_stage();
  }

  /// The time of a count is that of its read. If we were kept waiting among the reads, they are made again.
  Nanoseconds read_promptly() {
    constexpr int most_tries = 3;
    for (int tries = 1;; ++tries) {
      const Nanoseconds before = machine_.now();
      meter_.poll();
      const Nanoseconds took = machine_.now() - before;
      const bool prompt = took <= std::max(*options_.interval / 50, 4 * quickest_read_.value_or(0));
      quickest_read_ = std::min(took, quickest_read_.value_or(took));
      if (prompt || tries == most_tries) return before + took / 2;
    }
  }

  [[nodiscard]] std::vector<Reading> readings_over(std::optional<TrackEstimate> Turns::*stretch, Nanoseconds length) {
    std::vector<Reading> all;
    for (std::size_t track = 0; track < turns_.size(); ++track) {
      TrackEstimate& estimate = *(turns_[track].*stretch);
      estimate.end_round();
      for (Reading& reading : estimate.finish(readings_of(track), length)) all.push_back(std::move(reading));
    }
    return all;
  }

  /// All counters have just been read.
  [[nodiscard]] Measurement part_until(Nanoseconds now) {
    for (std::size_t track = 0; track < turns_.size(); ++track) end_slice(track, meter_.loaded(track), now);
    Measurement part{readings_over(&Turns::part, now - part_start_)};
    part.elapsed = time_counted(part.readings, now - part_start_);
    engine_.judge(selection_, part.readings);
    return part;
  }

  /// It works on copies, so that the rounds go on as if nobody had looked.
  [[nodiscard]] Measurement so_far() {
    meter_.poll();
    const Nanoseconds now = machine_.now();
    meter_.verify();
    const std::vector<Turns> untouched = turns_;
    for (std::size_t track = 0; track < turns_.size(); ++track) end_slice(track, meter_.loaded(track), now);
    Measurement whole{readings_over(&Turns::whole, now - started_), now - started_};
    turns_ = untouched;
    engine_.judge(selection_, whole.readings);
    return whole;
  }

  void begin_part(Nanoseconds now) {
    part_start_ = now;
    for (std::size_t track = 0; track < turns_.size(); ++track)
      turns_[track].part.emplace(readings_of(track), clock_of(track));
  }

  void report_interval(Nanoseconds now) {
    if (dry_run_) return;
    const Measurement interval = part_until(now);
    options_.on_interval(interval, reported_ += interval.elapsed);
    begin_part(now);
  }

  void offer_stage() {
    meter_.poll();
    const Nanoseconds now = machine_.now();
    const auto wanted = options_.on_round(part_until(now));
    if (!wanted) return;
    for (Turns& turns : turns_) {
      std::vector<std::size_t> active;
      for (std::size_t pass = 0; pass < turns.passes.size(); ++pass) {
        const std::vector<std::size_t> own = events_of(*turns.passes[pass]);
        if (std::find_first_of(own.begin(), own.end(), wanted->begin(), wanted->end()) != own.end())
          active.push_back(pass);
      }
      if (!active.empty()) turns.active = std::move(active);
      turns.position = turns.active.size();
    }
    begin_part(now);
  }

  Engine& engine_;
  Machine& machine_;
  bool dry_run_;
  const Selection& selection_;
  const CountOptions& options_;
  std::mt19937_64 random_;
  std::vector<Turns> turns_;
  Meter meter_;
  std::ptrdiff_t most_passes_ = 1;
  Nanoseconds started_ = 0;
  Nanoseconds part_start_ = 0;
  Nanoseconds reported_ = 0;
  Nanoseconds next_look_ = 0;
  std::optional<Nanoseconds> quickest_read_;
};

}  // namespace

Nanoseconds time_counted(std::span<const Reading> readings, Nanoseconds otherwise) {
  long double sum = 0;
  int count = 0;
  for (const Reading& reading : readings) {
    if (reading.status != Status::ok || reading.scope.level == Scope::Level::process || reading.counted <= 0) continue;
    sum += reading.counted;
    ++count;
  }
  return count > 0 ? static_cast<Nanoseconds>(sum / count) : otherwise;
}

Measurement count_run(Engine& engine, const Selection& selection, std::span<const Track> tracks, Subject& subject,
                      const CountOptions& options) {
  Counting counting(engine, selection, tracks, subject.target(), options);
  return engine.run(selection, subject, counting, options.purpose);
}

}  // namespace pmukit
