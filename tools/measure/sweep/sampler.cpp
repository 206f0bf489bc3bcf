#include "pmukit/tools/measure/sweep/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"

namespace pmukit {

RoundSampler::RoundSampler(Attempt& attempt, const Track& points)
    : attempt_(attempt),
      points_(points),
      rounds_(points.size()),
      statuses_(points.size()),
      themselves_(points.size()),
      random_(attempt.host().options().seed) {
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
    (reading.event == 0 ? sum.count : sum.exposure) += static_cast<double>(reading.value);
    has_cycles = has_cycles || reading.event == 1;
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

void RoundSampler::slice(Subject& subject, Nanoseconds length, const StandIns& stand_ins) {
  Machine& machine = attempt_.host().machine();
  const bool dry_run = attempt_.host().bus().dry_run();
  const auto next_stand_ins = [&] { return stand_ins ? stand_ins(rounds_) : themselves_; };
  std::vector<std::size_t> measured = next_stand_ins();
  std::vector<std::size_t> order = shuffled(measured);
  std::vector<const Plan*> plans;
  for (const Plan& plan : points_) plans.push_back(&plan);
  // A meter begins with its first pass, so that one trades places with the first point's.
  const std::size_t first = order[0];
  const auto pass_of = [&](std::size_t point) { return point == first ? 0 : point == 0 ? first : point; };
  std::swap(plans[0], plans[first]);

  Meter meter(attempt_, {plans}, subject.target(), true);
  std::vector<Slice> so_far(points_.size());
  std::vector<Slice> round(points_.size());
  const auto take = [&](std::size_t point) {
    const Slice sum = sum_of(point, meter.readings(0, pass_of(point)));
    round[point] = {sum.count - so_far[point].count, sum.exposure - so_far[point].exposure};
    so_far[point] = sum;
  };
  meter.start();
  attempt_.commit();
  const Nanoseconds started = machine.now();
  subject.release();
  for (std::size_t position = 0;
       dry_run ? position + 1 < order.size() : !meter.wait_until(subject, machine.now() + length);) {
    const std::size_t point = order[position];
    std::vector<std::size_t> measured_before;
    if (++position == order.size()) {
      measured_before = std::exchange(measured, next_stand_ins());
      order = shuffled(measured);
      position = 0;
    }
    meter.turn(0, pass_of(order[position]));
    take(point);
    if (position != 0) continue;
    for (std::size_t each = 0; each < round.size(); ++each) round[each] = round[measured_before[each]];
    rounds_.add(round);
  }
  const Nanoseconds elapsed = machine.now() - started;
  meter.stop();
  note_outcome(end_run(attempt_, subject));
  double in_slices = 0;
  for (std::size_t point = 0; point < points_.size(); ++point) {
    take(point);
    in_slices += so_far[point].exposure;
  }
  // A process's clock is the sum of the slices; a CPU's also runs between them.
  exposure_ += !plans[0]->perf.empty() && plans[0]->perf[0].cpu < 0 ? in_slices : static_cast<double>(elapsed);
  elapsed_ += elapsed;
  ++sliced_runs_;
}

void RoundSampler::rerun(const std::function<std::unique_ptr<Subject>()>& launch) {
  std::vector<Slice> round(points_.size());
  for (const std::size_t point : shuffled(themselves_)) {
    const auto subject = launch();
    const Counts counts = count_run(attempt_, {&points_, 1}, *subject, {.only_pass = point});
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
