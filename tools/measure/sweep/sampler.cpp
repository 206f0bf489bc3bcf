#include "pmukit/tools/measure/sweep/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"

namespace pmukit {

RoundSampler::RoundSampler(Engine& engine, const Selection& selection, const Track& points)
    : engine_(engine),
      selection_(selection),
      points_(points),
      rounds_(points.size()),
      statuses_(points.size()),
      themselves_(points.size()),
      random_(engine.host().options().seed) {
  std::iota(themselves_.begin(), themselves_.end(), 0);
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
    statuses_[point] = worse(statuses_[point], reading.status);
    (reading.event == point ? sum.count : sum.exposure) += static_cast<double>(reading.value);
    has_cycles = has_cycles || reading.event != point;
    time += static_cast<double>(reading.counted);
    ++counters;
  }
  if (counters == 0) statuses_[point] = Status::absent;
  if (!has_cycles) sum.exposure = time / std::max(counters, 1.0);
  return sum;
}

void RoundSampler::note_outcome(const Outcome& outcome) {
  if (outcome.status != 0) exit_status_ = outcome.status;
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
        meter_(sampler.engine_, {passes()}, target, Meter::Switch::retune),
        so_far_(sampler.points_.size()),
        round_(sampler.points_.size()) {}

  void start() override { meter_.start(); }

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

  [[nodiscard]] double exposure() const {
    return std::accumulate(so_far_.begin(), so_far_.end(), 0.0,
                           [](double sum, const Slice& slice) { return sum + slice.exposure; });
  }

 private:
  [[nodiscard]] std::vector<std::size_t> next_stand_ins() const {
    return stand_ins_ ? stand_ins_(sampler_.rounds_) : sampler_.themselves_;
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
    round_[point] = {sum.count - so_far_[point].count, sum.exposure - so_far_[point].exposure};
    so_far_[point] = sum;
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
    sampler_.rounds_.add(round_);
  }

  RoundSampler& sampler_;
  Nanoseconds length_;
  const StandIns& stand_ins_;
  std::vector<std::size_t> measured_;
  std::vector<std::size_t> order_;
  std::size_t first_;
  std::size_t position_ = 0;
  Meter meter_;
  std::vector<Slice> so_far_, round_;
};

void RoundSampler::slice(Subject& subject, Nanoseconds length, const StandIns& stand_ins) {
  Slices slices(*this, subject.target(), length, stand_ins);
  const Measurement run = engine_.run(selection_, subject, slices);
  note_outcome(run.outcome);
  // A process's clock is the sum of the slices; a CPU's also runs between them.
  const bool of_process = !points_[0].perf.empty() && points_[0].perf[0].cpu < 0;
  exposure_ += of_process ? slices.exposure() : static_cast<double>(run.elapsed);
  elapsed_ += run.elapsed;
  ++sliced_runs_;
}

void RoundSampler::rerun(const std::function<std::unique_ptr<Subject>()>& launch) {
  std::vector<Slice> round(points_.size());
  for (const std::size_t point : shuffled(themselves_)) {
    const auto subject = launch();
    const Measurement counts = count_run(engine_, selection_, {&points_, 1}, *subject, {.only_pass = point});
    note_outcome(counts.outcome);
    elapsed_ += counts.elapsed;
    if (interruption().signal != 0) return;
    round[point] = {sum_of(point, counts.readings).count, 1};
  }
  rounds_.add(round);
}

long double RoundSampler::count_per_run(std::size_t point) const {
  const Slice& total = rounds_.total(point);
  return std::round(total.count / total.exposure * (sliced_runs_ > 0 ? exposure_ / sliced_runs_ : 1));
}

}  // namespace pmukit
