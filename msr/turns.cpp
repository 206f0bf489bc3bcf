#include "pmukit/msr/turns.hpp"

#include <algorithm>

#include "pmukit/msr/clock_checks.hpp"

namespace pmukit {
namespace {

void add_controls_to_stop(const LivePlan& plan, const LivePart& part, std::vector<Register>& due) {
  add_controls_of(part.stop, due);
  if (!part.clock || !plan.health(part).clock_is_prompt) return;
  if (const auto& clock = plan.counter(*part.clock).clock) add_controls_of(pointers_to(clock->lend), due);
}

void stop_checked(LivePlan& plan, const Parts& parts) {
  ask_clocks(plan, parts, Lending::if_needed);
  plan.write(parts, &LivePart::stop, &LivePart::stopped);
}

/// A change of a control that turns do not write stays until the end, when all are read. One of them in every other
/// turn finds it sooner, and finds a neighbour who would otherwise wait for us.
void patrol(LivePlan& plan, const LivePart& part, std::vector<Register>& due) {
  const std::size_t turn = plan.health(part).turns++;
  if (turn % 2 != 0 || plan.bus().dry_run()) return;
  std::vector<Register> unwritten;
  std::copy_if(part.controls.begin(), part.controls.end(), std::back_inserter(unwritten),
               [&](const Register& reg) { return std::find(due.begin(), due.end(), reg) == due.end(); });
  const std::size_t stations = unwritten.size() + part.vacancies.size();
  if (stations == 0) return;
  const std::size_t next = turn / 2 % stations;
  if (next < unwritten.size()) return due.push_back(unwritten[next]);
  const Vacancy& vacancy = part.vacancies[next - unwritten.size()];
  const std::uint64_t value = plan.bus().try_read(vacancy.reg, "must be idle").value_or(0);
  if ((value & vacancy.enable) == 0) return;
  plan.report(someone_else_set({.reg = vacancy.reg, .value = value}));
  plan.fail(part, Status::disturbed);
}

bool is_fit_to_go_on(const Counter& counter, const std::optional<CounterSample>& sample) {
  if (!sample) return false;
  if (counter.must_not_overflow) return !is_due_for_zeroing(counter, sample->count);
  return counter.start_value.value_or(0) == 0 || !is_too_low_to_tell(counter, sample->count);
}

std::optional<std::size_t> counter_at(const LivePlan& plan, const PlanPart::Id& id, const Register& reg) {
  const LivePart* part = plan.find(id);
  if (part == nullptr) return std::nullopt;
  const auto found = std::find_if(part->counters.begin(), part->counters.end(),
                                  [&](std::size_t i) { return plan.counter(i).reg == reg; });
  return found != part->counters.end() ? std::optional(*found) : std::nullopt;
}

/// A counter goes on from where the last pass stopped it, with neither a write nor a read. Returns the writes left.
Writes carry_counts(const LivePlan& before, LivePlan& next, const LivePart& part, const Changeover& changeover) {
  Writes writes = changeover.writes;
  // The reset sequence also zeroes counters that no event uses, which only the whole of it needs.
  std::erase_if(writes, [&](const Write* write) {
    const auto is_target = [&](std::size_t i) { return is_part_of(next.counter(i), write->control.reg); };
    return part.set_up_is_a_sequence && !changeover.is_whole && write->control.kind == Kind::counter &&
           std::none_of(part.counters.begin(), part.counters.end(), is_target);
  });
  for (const std::size_t i : part.counters) {
    const Counter& counter = next.counter(i);
    const auto same = changeover.is_whole ? std::nullopt : counter_at(before, part.id, counter.reg);
    next.last(i) = same ? before.last(*same) : std::nullopt;
    if (!same || counter.is_cleared_when_read || (next.is_read(i) && !is_fit_to_go_on(counter, next.last(i)))) continue;
    std::erase_if(writes, [&](const Write* write) { return is_part_of(counter, write->control.reg); });
  }
  // A command clears what belongs to an old count. A global unfreeze, made again, would hide someone's freeze.
  const auto is_of = [](Kind kind) { return [kind](const Write* write) { return write->control.kind == kind; }; };
  if (std::none_of(writes.begin(), writes.end(), is_of(Kind::counter))) std::erase_if(writes, is_of(Kind::command));
  return writes;
}

}  // namespace

void halt(LivePlan& plan, const Parts& parts) {
  plan.check(parts, [&](const LivePart& part, std::vector<Register>& due) { add_controls_to_stop(plan, part, due); });
  stop_checked(plan, parts);
}

void take_over(LivePlan& before, LivePlan& next, const Parts& group) {
  const PlanPart nothing;
  Parts ending;
  std::map<PlanPart::Id, Changeover> changeovers;
  for (const LivePart* part : group) {
    LivePart* old = before.find(part->id);
    if (old != nullptr) ending.push_back(old);
    changeovers[part->id] = plan_changeover(next.session(), old != nullptr ? *old : nothing, *part);
  }
  before.check(ending, [&](const LivePart& old, std::vector<Register>& due) {
    add_controls_to_stop(before, old, due);
    add_controls_of(changeovers[old.id].writes, due);
    add_controls_of(next.find(old.id)->start, due);
    patrol(before, old, due);
  });
  stop_checked(before, ending);
  before.add_differences(ending);
  before.settle(LivePlan::Spread::to_part);
  before.leave_failed(ending);

  next.write_soundly(group,
                     [&](const LivePart& part) { return carry_counts(before, next, part, changeovers[part.id]); });
  next.prime_parts(group);
  next.start_parts(group);
}

}  // namespace pmukit
