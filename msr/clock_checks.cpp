#include "pmukit/msr/clock_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace pmukit {
namespace {

/// A part with its counter that has a clock.
struct Clocked {
  LivePart* part;
  std::size_t index;
  const Counter& counter;
  const Clock& clock;
};

std::vector<Clocked> clocks_of(const LivePlan& plan, const Parts& parts) {
  std::vector<Clocked> clocks;
  for (LivePart* part : parts) {
    if (!part->clock || plan.health(*part).failure != Status::ok) continue;
    const Counter& counter = plan.counter(*part->clock);
    if (counter.clock) clocks.push_back({part, *part->clock, counter, *counter.clock});
  }
  return clocks;
}

void write_to(LivePlan& plan, LivePart* part, const std::vector<Write>& writes) {
  plan.write_soundly({part}, [&](const LivePart&) { return pointers_to(writes); });
}

/// Runs a stopped part for a moment. Returns whether its clock moved at every read.
bool rehearse(LivePlan& plan, const Clocked& one) {
  plan.bus().comment(fmt::format("see that the counters of {} run", to_string(one.counter.scope)));
  plan.write_soundly({one.part}, &LivePart::start);
  write_to(plan, one.part, one.clock.lend);
  const bool moves = !plan.bus().dry_run() && moves_at_every_read(plan.bus(), one.counter);
  write_to(plan, one.part, one.clock.give_back);
  plan.write({one.part}, &LivePart::stop);
  return moves;
}

bool moves_while_lent(LivePlan& plan, const Clocked& one) {
  plan.add_differences(std::vector{one.index});
  write_to(plan, one.part, one.clock.lend);
  const bool moves = still_moves(plan.bus(), one.counter);
  write_to(plan, one.part, one.clock.give_back);
  plan.last(one.index).reset();
  plan.prime_parts({one.part});
  return moves;
}

}  // namespace

void try_clocks(LivePlan& plan) {
  for (const Clocked& one : clocks_of(plan, plan.parts())) {
    // A dry run goes on as if it did, to show the writes that follow from that.
    if (one.clock.vouches) plan.health(*one.part).clock_is_prompt = rehearse(plan, one) || plan.bus().dry_run();
  }
}

void ask_clocks(LivePlan& plan, const Parts& parts, Lending lending) {
  for (const Clocked& one : clocks_of(plan, parts)) {
    const std::vector<Write>& lend = one.clock.lend;
    const auto is_taken = [&](const Write& write) { return plan.session().is_taken(write.control.reg); };
    if (!plan.health(*one.part).clock_is_prompt) continue;
    if (!lend.empty() && (lending == Lending::never || std::any_of(lend.begin(), lend.end(), is_taken))) continue;
    if (lend.empty() ? still_moves(plan.bus(), one.counter) : moves_while_lent(plan, one)) continue;
    plan.report(fmt::format("the clock of {} stands still: someone has frozen the box, or all boxes",
                            to_string(one.counter.scope)));
    plan.fail(*one.part, Status::disturbed);
  }
}

void compare_clocks(LivePlan& plan) {
  constexpr long double least_pace = 0.9;
  std::map<int, std::vector<Clocked>> domains;
  for (const Clocked& one : clocks_of(plan, plan.parts())) {
    const Reading& ticks = plan.readings()[one.index];
    if (one.clock.domain && plan.health(*one.part).clock_is_prompt && has_value(ticks.status) && ticks.counted > 0)
      domains[*one.clock.domain].push_back(one);
  }
  for (const auto& [domain, clocks] : domains) {
    long double fastest = 0;
    for (const Clocked& one : clocks) {
      const Reading& ticks = plan.readings()[one.index];
      fastest = std::max(fastest, ticks.value / (ticks.counted + one.part->unsure));
    }
    for (const Clocked& one : clocks) {
      const Reading& ticks = plan.readings()[one.index];
      if (ticks.value >= least_pace * fastest * (ticks.counted - one.part->unsure)) continue;
      plan.report(fmt::format("the clock of {} fell behind those of the other boxes: someone froze it for a while",
                              to_string(ticks.scope)));
      plan.fail(*one.part, Status::disturbed);
    }
  }
}

// A CPU must show that it can count. A box may be off, as a channel with no memory is, but not all of a socket's.
void doubt_silence(LivePlan& plan) {
  const std::vector<Clocked> clocks = clocks_of(plan, plan.parts());
  std::set<int> live_sockets;
  for (const Clocked& one : clocks) {
    const PartHealth& health = plan.health(*one.part);
    if (health.ever_moved || health.clock_is_prompt) live_sockets.insert(one.counter.scope.number);
  }
  const auto is_ok = [&](std::size_t i) { return plan.readings()[i].status == Status::ok; };
  for (const Clocked& one : clocks) {
    const std::vector<std::size_t>& counters = one.part->counters;
    if (plan.health(*one.part).ever_moved || !std::all_of(counters.begin(), counters.end(), is_ok)) continue;
    if (one.clock.vouches ? live_sockets.contains(one.counter.scope.number) : rehearse(plan, one)) continue;
    plan.report(fmt::format("the counters of {} take their writes and do not move, not even for a clock",
                            to_string(one.counter.scope)));
    plan.fail(*one.part, Status::not_running);
  }
}

}  // namespace pmukit
