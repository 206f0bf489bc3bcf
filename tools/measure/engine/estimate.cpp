#include "pmukit/tools/measure/engine/estimate.hpp"

#include <algorithm>
#include <cmath>

namespace pmukit {
namespace {

constexpr std::size_t batches_kept = 64;

std::vector<std::size_t> first_series_of(const PassReadings& passes) {
  std::vector<std::size_t> firsts{0};
  for (const auto& pass : passes) firsts.push_back(firsts.back() + pass.size());
  return firsts;
}

}  // namespace

TrackEstimate::TrackEstimate(PassReadings readings, std::span<const Reading> clock)
    : at_start_(std::move(readings)),
      last_(at_start_),
      first_series_(first_series_of(at_start_)),
      round_(first_series_.back()),
      counts_(round_.size(), batches_kept),
      all_work_(new_work()) {
  for (const auto& pass : at_start_) {
    for (const Reading& reading : pass) {
      if (!work_.contains(reading.scope)) work_.emplace(reading.scope, new_work());
    }
  }
  for (const Reading& reading : clock) {
    const auto work = work_.find(reading.scope);
    if (work == work_.end()) continue;
    work->second.clock_at_start = work->second.clock_now = reading;
    work->second.has_clock = true;
  }
}

TrackEstimate::Work TrackEstimate::new_work() const {
  return {Rounds(at_start_.size(), batches_kept), std::vector<Slice>(at_start_.size())};
}

void TrackEstimate::end_slice(std::size_t pass, std::span<const Reading> readings, std::span<const Reading> clock,
                              Nanoseconds length) {
  // The clock also ran while the passes were being switched, so only its pace is taken.
  for (const Reading& now : clock) {
    const auto found = work_.find(now.scope);
    if (found == work_.end()) continue;
    const Reading before = std::exchange(found->second.clock_now, now);
    const auto time = static_cast<long double>(now.counted - before.counted);
    found->second.per_nanosecond = time > 0 ? static_cast<double>((now.value - before.value) / time) : 0;
  }
  std::map<Work*, double> done;
  for (std::size_t i = 0; i < readings.size(); ++i) {
    const Reading before = std::exchange(last_[pass][i], readings[i]);
    Work& work = work_.at(before.scope);
    const double exposure = static_cast<double>(readings[i].counted - before.counted) * work.per_nanosecond;
    Slice& slice = round_[first_series_[pass] + i];
    slice.count += static_cast<double>(readings[i].value - before.value);
    slice.exposure += exposure;
    done[&work] = std::max(done[&work], exposure);
  }
  for (auto& [scope, work] : work_) {
    if (!done.contains(&work)) continue;
    work.round[pass].exposure += done[&work];
    work.round[pass].time += static_cast<double>(length);
    all_work_.round[pass].exposure += done[&work];
  }
  all_work_.round[pass].time += static_cast<double>(length);
  round_is_open_ = true;
}

void TrackEstimate::end_round() {
  if (!std::exchange(round_is_open_, false)) return;
  const auto close = [](Rounds& rounds, std::vector<Slice>& round) {
    rounds.add(round);
    std::fill(round.begin(), round.end(), Slice());
  };
  close(counts_, round_);
  close(all_work_.rounds, all_work_.round);
  for (auto& [scope, work] : work_) close(work.rounds, work.round);
}

/// Turns the rates of the series into counts.
class TrackEstimate::Scaling {
 public:
  Scaling(const TrackEstimate& track, Nanoseconds elapsed)
      : track_(track), enough_(track.all_work_.rounds.enough_evidence()) {
    for (const auto& [scope, work] : track.work_) wholes_[scope] = whole_of(scope, work, elapsed);
    for (std::size_t pass = 0; pass < track.last_.size(); ++pass) {
      for (std::size_t i = 0; i < track.last_[pass].size(); ++i) {
        const Slice& total = track.counts_.total(track.first_series_[pass] + i);
        Slice& pooled = pooled_[track.last_[pass][i].event];
        pooled = {pooled.count + total.count, pooled.exposure + total.exposure};
      }
    }
  }

  void scale(Reading& reading, std::size_t pass, std::size_t series) const {
    const Whole& whole = wholes_.at(reading.scope);
    reading.status = worse(reading.status, whole.status);
    if (!has_value(reading.status)) return;
    if (whole.work <= 0) {  // Where nothing ran, nothing was missed.
      reading.counted = static_cast<Nanoseconds>(whole.time);
      return;
    }
    if (!enough_[pass]) {
      reading.status = track_.all_work_.rounds.total(pass).time > 0 ? Status::too_short : Status::not_counted;
      return;
    }
    const Slice& own = track_.counts_.total(series);
    const Slice& pooled = pooled_.at(reading.event);
    const double usual = pooled.exposure > 0 ? pooled.count / pooled.exposure * whole.work : 0;
    const double value = own.exposure > 0 ? own.count / own.exposure * whole.work : usual;
    reading.status = Status::estimated;
    reading.value = std::round(value);
    reading.time_share *= std::min(static_cast<double>(reading.counted) / whole.time, 1.0);
    reading.replicates = track_.counts_.rate_replicates(series);
    for (double& rate : reading.replicates) rate = own.exposure > 0 ? rate * whole.work : value;

    // No round shows what switching does to the counts, nor events too rare to have been met.
    constexpr double least_error = 0.002;
    const double in_unseen_events = 3 * whole.work / std::max(own.exposure, whole.work / 100);
    widen(reading.replicates, std::max(least_error, whole.lost_share / 2) * value + in_unseen_events, pass);
    // A nearly idle CPU among busy ones must not void their total; but of its own count little is known.
    if (!whole.enough[pass]) widen(reading.replicates, std::max(value, usual), series + track_.last_.size());
  }

 private:
  struct Whole {
    double work = 0, time = 0;
    double lost_share = 0;  // Of the work, between the slices.
    Status status = Status::ok;
    std::vector<bool> enough;
  };

  [[nodiscard]] Whole whole_of(const Scope& scope, const Work& work, Nanoseconds elapsed) const {
    Whole whole{.enough = work.rounds.enough_evidence()};
    double in_slices = 0;
    for (std::size_t pass = 0; pass < track_.last_.size(); ++pass) in_slices += work.rounds.total(pass).exposure;
    if (work.has_clock) {
      whole.work = static_cast<double>(work.clock_now.value - work.clock_at_start.value);
      whole.time = static_cast<double>(work.clock_now.counted - work.clock_at_start.counted);
      whole.status = work.clock_now.status;
    } else {
      whole.work = whole.time = scope.level == Scope::Level::process ? in_slices : static_cast<double>(elapsed);
    }
    if (whole.work > 0) whole.lost_share = std::abs(1 - in_slices / whole.work);
    return whole;
  }

  const TrackEstimate& track_;
  std::vector<bool> enough_;
  std::map<Scope, Whole> wholes_;
  std::map<std::size_t, Slice> pooled_;  // By event, over all scopes.
};

std::vector<Reading> TrackEstimate::finish(const PassReadings& now, Nanoseconds elapsed) const {
  const std::optional<Scaling> scaling = now.size() > 1 ? std::optional<Scaling>({*this, elapsed}) : std::nullopt;
  std::vector<Reading> all;
  for (std::size_t pass = 0; pass < now.size(); ++pass) {
    for (std::size_t i = 0; i < now[pass].size(); ++i) {
      const std::size_t series = first_series_[pass] + i;
      Reading& reading = all.emplace_back(now[pass][i]);
      reading.value -= at_start_[pass][i].value;
      reading.counted -= at_start_[pass][i].counted;
      if (scaling) {
        scaling->scale(reading, pass, series);
      } else if (reading.status == Status::estimated && reading.counted > 0) {
        // The kernel gave it turns among other users' events, and has scaled each slice.
        reading.value = std::round(reading.value);
        reading.replicates = counts_.rate_replicates(series);
        for (double& rate : reading.replicates) rate *= counts_.total(series).exposure;
        if (counts_.size() < fewest_rounds) reading.status = Status::too_short;
      }
    }
  }
  return all;
}

}  // namespace pmukit
