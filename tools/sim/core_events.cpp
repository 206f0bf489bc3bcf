#include "pmukit/tools/sim/core_events.hpp"

#include <algorithm>
#include <cmath>

namespace pmukit::sim {
namespace {

/// The share of cycles with at least `least` events, if events fall at random with this mean.
double share_of_cycles(double per_cycle, int least) {
  double term = std::exp(-per_cycle);
  double fewer = 0;
  for (int n = 0; n < least; ++n, term *= per_cycle / n) fewer += term;
  return std::max(1 - fewer, 0.0);
}

bool counts_cycles(const std::vector<Signal>& signals) {
  return signals.size() == 1 &&
         (signals[0] == Signal::cycles || signals[0] == Signal::stall_cycles || signals[0] == Signal::walk_cycles);
}

/// What planted faults make of a true count. The noise follows from the time, so that it needs no state.
double with_flaws(const Flaws& flaws, std::uint16_t code, const Activity& activity, double events) {
  constexpr Nanoseconds between_other_programs = 200 * millisecond;
  constexpr double events_of_an_smi = 50'000;
  const Nanoseconds time = activity.to - activity.from;
  Random random(Random(flaws.disturbances.value_or(0)).next() ^ static_cast<std::uint64_t>(activity.from));
  if (flaws.noisy.contains(code)) events *= 0.5 + static_cast<double>(random.below(1000)) / 1000;
  if (flaws.factors.contains(code)) events *= flaws.factors.at(code);
  if (activity.kernel) return events;
  if (flaws.offset.contains(code)) events += activity.iterations;
  if (activity.from / flaws.smi_period != activity.to / flaws.smi_period) events += events_of_an_smi;
  if (!flaws.disturbances) return events;
  events += static_cast<double>(random.below(time / millisecond + 20));
  const bool other_program = static_cast<Nanoseconds>(random.below(between_other_programs)) < time;
  return events + (other_program ? static_cast<double>(random.below(5000)) : 0);
}

/// Linux's labels for the bytes of PERF_METRICS.
bool is_class_of_slots(const CoreSpec& core, std::uint64_t select) {
  return has_perf_metrics(core) && (select & ~std::uint64_t{0x0700}) == 0x8000;
}

/// The model's uops retire, and its back end holds up all other slots. Other classes are only what was planted.
double slots_of_class(const CoreSpec& core, std::uint16_t code, const Activity& activity) {
  const auto sum_of = [&](std::uint16_t own) {
    double sum = 0;
    for (const Signal signal : core.events.contains(own) ? core.events.at(own) : std::vector<Signal>())
      sum += activity[signal];
    return sum;
  };
  const double slots = sum_of(0x0400);
  const double retiring = std::min(activity[Signal::uops], slots);
  const double back_end = std::max(slots - retiring - sum_of(0x8100) - sum_of(0x8200), 0.0);
  const double stalled = slots * activity[Signal::stall_cycles] / std::max(activity[Signal::cycles], 1.0);
  return code == 0x8000   ? retiring
         : code == 0x8300 ? back_end
         : code == 0x8700 ? std::min(stalled, back_end)
                          : sum_of(code);
}

}  // namespace

bool has_perf_metrics(const CoreSpec& core) { return (core.fixed_counters() & 0x8) != 0; }

bool is_modelled(const CoreSpec& core, std::uint64_t select) {
  if (is_class_of_slots(core, select)) return true;
  const auto code = static_cast<std::uint16_t>(select);
  return select >> 32 == 0 && (code == core.latency_code || core.events.contains(code));
}

std::uint64_t fixed_event(int number) {
  return std::array{0x00c0, 0x003c, 0x0300, 0x0400, 0x0073, 0x019c, 0x02c2}.at(number);
}

std::optional<double> count_event(const CoreSpec& core, std::uint64_t select, std::uint64_t threshold,
                                  const Activity& activity) {
  if (!is_modelled(core, select)) return std::nullopt;
  const auto code = static_cast<std::uint16_t>(select);
  if (is_class_of_slots(core, select)) return slots_of_class(core, code, activity);
  if (code == core.latency_code) {
    return std::count_if(activity.tagged.begin(), activity.tagged.end(),
                         [&](const Load* load) { return load->latency > threshold; });
  }
  const std::vector<Signal>& signals = core.events.at(code);
  double events = 0;
  for (const Signal signal : signals) events += activity[signal];
  const int cmask = static_cast<int>(select >> 24 & 0xff);
  if (cmask == 0) return with_flaws(core.flaws, code, activity, events);
  const double cycles = activity[Signal::cycles];
  // An event that is itself a number of cycles needs its cmask only to select them.
  double share = counts_cycles(signals) ? events / cycles : share_of_cycles(events / cycles, cmask);
  if ((select >> 23 & 1) != 0) share = 1 - share;
  return cycles * share * ((select >> 18 & 1) != 0 ? 1 - share : 1);
}

}  // namespace pmukit::sim
