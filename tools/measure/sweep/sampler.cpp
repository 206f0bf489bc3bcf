#include "pmukit/tools/measure/sweep/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"

namespace pmukit {
namespace {

/// About that share of a slice, with a whole count.
Slice part_of(const Slice& slice, double share) {
  if (slice.count > 0) share = std::ceil(slice.count * share) / slice.count;
  return {std::round(slice.count * share), slice.exposure * share, slice.time * share};
}

}  // namespace

RoundSampler::RoundSampler(Engine& engine, const Selection& selection, const Track& points)
    : engine_(engine),
      selection_(selection),
      points_(points),
      kept_(nothing_yet()),
      latest_(nothing_yet()),
      themselves_(points.size()),
      random_(engine.host().options().seed) {
  std::iota(themselves_.begin(), themselves_.end(), 0);
}

RoundSampler::Sampled RoundSampler::nothing_yet() const {
  return {Rounds(points_.size()), std::vector<Status>(points_.size())};
}

void RoundSampler::add_round(std::span<const Slice> round) {
  kept_.rounds.add(round);
  latest_.rounds.add(round);
}

Status RoundSampler::status(std::size_t point) const {
  const Status own = kept_.statuses[point];
  return has_value(own) && !enough_.empty() && !enough_[point] ? Status::too_short : own;
}

std::vector<std::size_t> RoundSampler::shuffled(const std::vector<std::size_t>& stand_ins) {
  std::vector<std::size_t> order;
  for (std::size_t point = 0; point < stand_ins.size(); ++point) {
    if (stand_ins[point] == point) order.push_back(point);
  }
  std::shuffle(order.begin(), order.end(), random_);
  return order;
}

Slice RoundSampler::sum_of(std::size_t point, std::span<const Reading> readings) {
  Slice sum;
  double time = 0;
  double counters = 0;
  bool has_cycles = false;
  for (const Reading& reading : readings) {
    if (reading.status == Status::absent) continue;
    latest_.statuses[point] = worse(latest_.statuses[point], reading.status);
    (reading.event == point ? sum.count : sum.exposure) += static_cast<double>(reading.value);
    has_cycles = has_cycles || reading.event != point;
    time += static_cast<double>(reading.counted);
    ++counters;
  }
  if (counters == 0) latest_.statuses[point] = Status::absent;
  sum.time = time / std::max(counters, 1.0);
  if (!has_cycles) sum.exposure = sum.time;
  return sum;
}

/// Ends a repeat, whose rounds have been added to those kept `before` it.
void RoundSampler::settle(std::span<const Outcome> outcomes, std::size_t passes, Sampled before) {
  for (const Outcome& outcome : outcomes) {
    if (outcome.status != 0) exit_status_ = outcome.status;
  }
  Sampled latest = std::exchange(latest_, nothing_yet());
  switch (sound_runs_.judge(outcomes, passes)) {
    case SoundRuns::Verdict::leave_out:
      kept_ = std::move(before);
      return;
    case SoundRuns::Verdict::keep_only_this:
      kept_ = std::move(latest);
      return;
    case SoundRuns::Verdict::keep:
      break;
  }
  std::transform(kept_.statuses.begin(), kept_.statuses.end(), latest.statuses.begin(), kept_.statuses.begin(), worse);
  kept_.exposure += latest.exposure;
  kept_.sliced_runs += latest.sliced_runs;
  kept_.elapsed += latest.elapsed;
}

/// Gives the points their slices during one run.
class RoundSampler::Slices final : public Instrument {
 public:
  Slices(RoundSampler& sampler, const PerfTarget& target, Nanoseconds length, const StandIns& stand_ins)
      : sampler_(sampler),
        length_(length),
        stand_ins_(stand_ins),
        measured_(next_stand_ins()),
        order_(sampler.shuffled(measured_)),
        first_(order_[0]),
        meter_(sampler.engine_, {passes()}, target),
        so_far_(sampler.points_.size()),
        round_(sampler.points_.size()) {}

  void start() override {
    meter_.start();
    slice_start_ = machine().now();
  }

  void follow(Subject& subject) override {
    Host& host = sampler_.engine_.host();
    const auto slice_is_over = [&] {
      return host.bus().dry_run() ? position_ + 1 < order_.size()
                                  : !meter_.wait_until(subject, host.machine().now() + length_);
    };
    while (slice_is_over()) turn();
  }

  std::vector<Reading> stop() override {
    meter_.stop();
    for (std::size_t point = 0; point < round_.size(); ++point) take(point);
    return {};
  }

  [[nodiscard]] double time_counted() const {
    return std::accumulate(so_far_.begin(), so_far_.end(), 0.0,
                           [](double sum, const Slice& slice) { return sum + slice.time; });
  }

  [[nodiscard]] double exposure() const {
    return std::accumulate(so_far_.begin(), so_far_.end(), 0.0,
                           [](double sum, const Slice& slice) { return sum + slice.exposure; });
  }

 private:
  [[nodiscard]] Machine& machine() const { return sampler_.engine_.host().machine(); }

  [[nodiscard]] std::vector<std::size_t> next_stand_ins() const {
    return stand_ins_ ? stand_ins_(sampler_.rounds()) : sampler_.themselves_;
  }

  /// A meter begins with its first pass, so that one trades places with the first point's.
  [[nodiscard]] std::size_t pass_of(std::size_t point) const {
    return point == first_ ? 0 : point == 0 ? first_ : point;
  }

  [[nodiscard]] std::vector<const Plan*> passes() const {
    std::vector<const Plan*> plans(sampler_.points_.size());
    for (std::size_t point = 0; point < plans.size(); ++point) plans[pass_of(point)] = &sampler_.points_[point];
    return plans;
  }

  void take(std::size_t point) {
    const Slice sum = sampler_.sum_of(point, meter_.readings(0, pass_of(point)));
    const Nanoseconds began = std::exchange(slice_start_, machine().now());
    const Slice before = std::exchange(so_far_[point], sum);
    Slice slice{sum.count - before.count, sum.exposure - before.exposure, static_cast<double>(slice_start_ - began)};
    const Selected& swept = sampler_.selection_.events[point];
    // A slice runs over when we are kept waiting. Shares need no more of it than of any other, so the pause stays out.
    const double longest = 3 * static_cast<double>(length_);
    if (sum.time - before.time > longest && swept.core != nullptr &&
        is_load_latency(swept.core->pmu, swept.event.encoding))
      slice = part_of(slice, longest / (sum.time - before.time));
    round_[point] = slice;
  }

  void turn() {
    const std::size_t point = order_[position_];
    std::vector<std::size_t> measured_before;
    if (++position_ == order_.size()) {
      measured_before = std::exchange(measured_, next_stand_ins());
      order_ = sampler_.shuffled(measured_);
      position_ = 0;
    }
    meter_.turn(0, pass_of(order_[position_]));
    take(point);
    if (position_ != 0) return;
    for (std::size_t each = 0; each < round_.size(); ++each) round_[each] = round_[measured_before[each]];
    sampler_.add_round(round_);
  }

  RoundSampler& sampler_;
  Nanoseconds length_;
  const StandIns& stand_ins_;
  std::vector<std::size_t> measured_;
  std::vector<std::size_t> order_;
  std::size_t first_;
  std::size_t position_ = 0;
  Nanoseconds slice_start_ = 0;
  Meter meter_;
  std::vector<Slice> so_far_, round_;
};

void RoundSampler::slice(Subject& subject, Nanoseconds length, const StandIns& stand_ins) {
  Sampled before = kept_;
  Slices slices(*this, subject.target(), length, stand_ins);
  const Measurement run = engine_.run(selection_, subject, slices);
  // A process's clock is the sum of the slices; a CPU's also runs between them.
  const bool of_process = !points_[0].perf.empty() && points_[0].perf[0].cpu < 0;
  latest_.exposure = of_process ? slices.exposure() : static_cast<double>(run.elapsed);
  latest_.elapsed = run.elapsed;
  latest_.sliced_runs = 1;
  time_counted_ += slices.time_counted();
  time_to_count_ += static_cast<double>(of_process ? run.outcome.cpu_time.value_or(run.elapsed) : run.elapsed);
  for (Status& status : latest_.statuses)
    status = run.outcome.flaw.empty() ? status : worse(status, Status::subject_lost);
  settle({&run.outcome, 1}, 1, std::move(before));
  enough_ = kept_.rounds.enough_evidence();
}

void RoundSampler::rerun(const std::function<std::unique_ptr<Subject>()>& launch) {
  Sampled before = kept_;
  const std::vector<std::size_t> order = shuffled(themselves_);
  std::vector<Slice> round(points_.size());
  std::vector<Outcome> outcomes;
  for (const std::size_t point : order) {
    const auto subject = launch();
    const Measurement run = count_run(engine_, selection_, {&points_, 1}, *subject, {.only_pass = point});
    outcomes.push_back(run.outcome);
    latest_.elapsed += run.elapsed;
    if (interruption().signal != 0) break;
    round[point] = {sum_of(point, run.readings).count, 1};
  }
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (!SoundRuns::is_broken(outcomes[i], outcomes, order.size())) continue;
    latest_.statuses[order[i]] = worse(latest_.statuses[order[i]], Status::subject_lost);
    if (outcomes[i].status != 0)
      engine_.note(
          fmt::format("the run for one value ended with status {}, and so was no whole run", outcomes[i].status));
  }
  if (interruption().signal == 0) add_round(round);
  settle(outcomes, order.size(), std::move(before));
}

std::optional<double> RoundSampler::time_share() const {
  if (time_to_count_ > 0) return std::min(time_counted_ / time_to_count_, 1.0);
  return kept_.elapsed > 0 ? std::optional(1.0) : std::nullopt;
}

long double RoundSampler::count_per_run(std::size_t point) const {
  const Slice& total = kept_.rounds.total(point);
  return std::round(total.count / total.exposure * (kept_.sliced_runs > 0 ? kept_.exposure / kept_.sliced_runs : 1));
}

}  // namespace pmukit
