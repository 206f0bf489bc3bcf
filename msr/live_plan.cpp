#include "pmukit/msr/live_plan.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "pmukit/msr/diagnosis.hpp"

namespace pmukit {
namespace {

bool may_start_at(const Counter& counter, std::uint64_t count) { return count < bit(counter.width - 1); }

/// Whether counting alone cannot explain a difference. A step backwards comes out as most of the range.
bool is_jump(const Counter& counter, std::uint64_t difference, Nanoseconds between_reads) {
  constexpr int coarsest_step = 8;  // Some counters, as those of energy, rise in steps; none by 1/256 of its range.
  return difference >= bit(counter.width - coarsest_step) &&
         static_cast<double>(difference) > 2 * counter.max_per_second * in_seconds(between_reads);
}

/// A starting write is not read back at once, so only the counts tell whether it was lost or undone.
void judge_start(const LivePart& part, Session::Mismatch& mismatch) {
  const auto starts = [&](const Write* write) { return write->control.reg == mismatch.read.reg; };
  if (mismatch.status != Status::write_ignored || !part.moved) return;
  if (std::none_of(part.start.begin(), part.start.end(), starts)) return;
  mismatch.status = Status::disturbed;
  mismatch.message = someone_else_set(mismatch.read);
}

/// Takes off the first write, and those after it up to one that arms a counter.
Writes take_until_next_arming(Writes& writes) {
  const auto end = std::find_if(writes.begin() + 1, writes.end(), [](const Write* one) { return !one->arms.empty(); });
  Writes head(writes.begin(), end);
  writes.erase(writes.begin(), end);
  return head;
}

}  // namespace

double seconds_to_wrap(const Counter& counter) { return std::ldexp(1, counter.width) / counter.max_per_second; }

bool is_too_low_to_tell(const Counter& counter, std::uint64_t count) {
  constexpr std::uint64_t margin = 16;
  return count < telltale_start(counter.width) / margin;
}

bool is_due_for_zeroing(const Counter& counter, std::uint64_t count) { return count >= bit(counter.width - 2); }

LivePlan::LivePlan(Session& session, const Plan& plan)
    : session_(session),
      plan_(plan),
      part_of_(plan.counters.size()),
      last_(plan.counters.size()),
      track_(std::make_shared<TrackState>(TrackState{{this}})) {
  for (PlanPart& planned : split_plan(plan)) parts_.push_back({std::move(planned)});
  std::map<std::string, std::size_t> group_of_core;
  for (LivePart& part : parts_) {
    adopt(part);
    const std::string core = part.counters.empty() ? "" : counter(part.counters[0]).core;
    const std::size_t group =
        core.empty() ? groups_.size() : group_of_core.try_emplace(core, groups_.size()).first->second;
    groups_.resize(std::max(groups_.size(), group + 1));
    groups_[group].push_back(&part);
  }
  const auto in_msrs = [](const Counter& one) { return one.reg.space == Space::msr; };
  if (bus().batches() && std::all_of(plan.counters.begin(), plan.counters.end(), in_msrs)) groups_ = {all_};
  for (const Counter& one : plan.counters) readings_.push_back({one.event, one.scope});
  readings_.insert(readings_.end(), plan.known.begin(), plan.known.end());
}

void LivePlan::adopt(LivePart& part) {
  all_.push_back(&part);
  by_id_[part.id] = &part;
  for (const std::size_t i : part.counters) {
    part_of_[i] = &part;
    if (counter(i).clock) part.clock = i;
    if (counter(i).must_not_overflow) part.armed.push_back(i);
    for (const Register& control : counter(i).controls) dependants_[control].push_back(i);
  }
}

LivePart* LivePlan::find(const PlanPart::Id& id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second : nullptr;
}

void LivePlan::join_track_of(const LivePlan& other) {
  if (track_ == other.track_) return;
  track_ = other.track_;
  track_->passes.push_back(this);
  for (const LivePart& part : parts_) spoil(part, health(part).failure);
}

// What goes wrong.

void LivePlan::spoil(std::size_t index, Status status) {
  readings_[index].status = worse(readings_[index].status, status);
}

// A part with no counter, such as a global control, may matter to any of them.
void LivePlan::spoil(const LivePart& part, Status status) {
  for (std::size_t i = 0; part.counters.empty() && i < plan_.counters.size(); ++i) spoil(i, status);
  for (const std::size_t i : part.counters) spoil(i, status);
}

void LivePlan::fail(const LivePart& part, Status status) {
  health(part).failure = worse(health(part).failure, status);
  for (LivePlan* pass : track_->passes) {
    if (const LivePart* same = pass->find(part.id)) pass->spoil(*same, status);
  }
}

void LivePlan::leave_failed(const Parts& parts) {
  for (LivePart* part : parts) {
    PartHealth& known = health(*part);
    if (known.failure == Status::ok || known.left) continue;
    // One by one, since after a write that fails the bus cancels the rest.
    for (const Writes* writes : {&part->stop, &part->tear_down}) {
      for (const Write* one : *writes) write({part}, [&](const LivePart&) { return Writes{one}; });
    }
    if (known.failure == Status::disturbed) write({part}, &LivePart::hand_over);
    known.left = true;
  }
}

void LivePlan::check(const Parts& parts, const ChooseControls& choose) {
  std::vector<Register> all;
  Parts owners;
  for (LivePart* part : parts) {
    std::vector<Register> due;
    if (!health(*part).left) choose(*part, due);
    all.insert(all.end(), due.begin(), due.end());
    owners.resize(all.size(), part);
  }
  for (Session::Mismatch& mismatch : session_.verify(all)) {
    LivePart* owner = owners[std::find(all.begin(), all.end(), mismatch.read.reg) - all.begin()];
    findings_.push_back({owner, std::move(mismatch)});
  }
}

void LivePlan::settle(Spread spread) {
  // Between turns not every control is read, so a change may be older than the pass that has found it.
  const auto spreads = [&](const LivePart& part) {
    return spread == Spread::to_part || !part.armed.empty() || passes().size() > 1;
  };
  for (Finding& finding : std::exchange(findings_, {})) {
    Session::Mismatch& mismatch = finding.mismatch;
    judge_start(*finding.part, mismatch);
    report(mismatch.message);
    if (spreads(*finding.part)) fail(*finding.part, mismatch.status);
    for (const std::size_t i : dependants_[mismatch.read.reg]) {
      spoil(i, mismatch.status);
      if (spreads(*part_of_[i])) fail(*part_of_[i], mismatch.status);
    }
  }
}

// Writes.

void LivePlan::write(const Parts& parts, const ChooseWrites& choose, Nanoseconds LivePart::*moment) {
  Writes all;
  std::map<Register, LivePart*> owners;
  for (LivePart* part : parts) {
    for (const Write* one : health(*part).left ? Writes() : choose(*part)) {
      if (session_.is_taken(one->control.reg)) continue;
      all.push_back(one);
      owners[one->control.register_for(one->value)] = part;
      for (const std::size_t i : part->counters) {
        if (is_part_of(counter(i), one->control.reg)) last_[i].reset();
      }
    }
  }
  if (all.empty()) return;
  Nanoseconds earliest = bus().machine().now();
  for (const Access& access : session_.write(all)) {
    LivePart& part = *owners.at(access.reg);
    if (access.error != 0 && access.error != ECANCELED) report(bus().diagnose(access));
    if (access.error != 0) fail(part, status_of_error(access.error));
    if (moment == nullptr) continue;
    part.*moment = access.time;
    part.unsure += access.time - std::exchange(earliest, access.time);
  }
}

void LivePlan::write_soundly(const Parts& parts, const ChooseWrites& choose, Nanoseconds LivePart::*moment) {
  std::map<const LivePart*, Writes> rest;
  for (const LivePart* part : parts) rest[part] = choose(*part);
  const auto is_done = [&](const LivePart* part) { return rest[part].empty() || health(*part).failure != Status::ok; };
  while (!std::all_of(parts.begin(), parts.end(), is_done)) {
    std::vector<std::size_t> arming;
    for (const LivePart* part : parts) {
      if (is_done(part)) continue;
      const std::vector<Register>& arms = rest[part].front()->arms;
      std::copy_if(part->armed.begin(), part->armed.end(), std::back_inserter(arming),
                   [&](std::size_t i) { return std::count(arms.begin(), arms.end(), counter(i).reg) > 0; });
    }
    expect_far_from_overflow(arming);
    const auto next = [&](const LivePart& part) {
      return is_done(&part) ? Writes() : take_until_next_arming(rest[&part]);
    };
    write(parts, next, moment);
  }
}

// We may have been stopped since the last read, for long enough that perf has come, gone, and left it near overflow.
void LivePlan::expect_far_from_overflow(const std::vector<std::size_t>& counters) {
  constexpr Nanoseconds fresh = millisecond;
  if (counters.empty() || bus().dry_run()) return;
  const Nanoseconds now = bus().machine().now();
  std::vector<std::size_t> stale;
  for (const std::size_t i : counters) {
    if (const auto& known = last_[i]; known && now - known->time <= fresh) continue;
    last_[i].reset();
    stale.push_back(i);
  }
  read(stale);
  for (const std::size_t i : counters) {
    const auto& known = last_[i];
    if (known && may_start_at(counter(i), known->count)) continue;
    if (known) report(describe_register(counter(i).reg, counter(i).name) + " is close to overflow, and so stays off");
    fail(*part_of_[i], known ? Status::write_ignored : readings_[i].status);
  }
}

void LivePlan::start_parts(const Parts& parts) {
  write_soundly(parts, &LivePart::start, &LivePart::started);
  for (LivePart* part : parts) {
    part->stopped = never;
    part->moved = false;
  }
  leave_failed(parts);
}

// Reads.

std::vector<std::size_t> LivePlan::counters_to_read(const Parts& parts) const {
  std::vector<std::size_t> counters;
  for (const LivePart* part : parts) {
    if (health(*part).left) continue;
    std::copy_if(part->counters.begin(), part->counters.end(), std::back_inserter(counters),
                 [&](std::size_t i) { return is_read(i); });
  }
  return counters;
}

void LivePlan::read(const std::vector<std::size_t>& counters, const UseSample& use) {
  std::vector<const Counter*> wanted;
  wanted.reserve(counters.size());
  for (const std::size_t i : counters) wanted.push_back(&counter(i));
  const std::vector<CounterSample> samples = read_counters(bus(), wanted);
  for (std::size_t n = 0; n < counters.size(); ++n) {
    if (samples[n].status != Status::ok) {
      spoil(counters[n], samples[n].status);
      report(samples[n].problem);
      continue;
    }
    if (use) use(counters[n], samples[n]);
    last_[counters[n]] = samples[n];
  }
}

void LivePlan::prime_parts(const Parts& parts) {
  std::vector<std::size_t> unknown = counters_to_read(parts);
  std::erase_if(unknown, [&](std::size_t i) { return last_[i].has_value(); });
  if (!bus().dry_run()) return read(unknown);
  for (const std::size_t i : unknown) last_[i] = {counter(i).start_value.value_or(0)};
}

void LivePlan::add_differences(const Parts& parts) { add_differences(counters_to_read(parts)); }

void LivePlan::add_differences(const std::vector<std::size_t>& counters) {
  if (!bus().dry_run()) return read(counters, [&](std::size_t i, const CounterSample& now) { add_difference(i, now); });
  for (const std::size_t i : counters)
    bus().comment(fmt::format("read {}: {}", to_string(counter(i).reg), counter(i).name));
}

void LivePlan::add_difference(std::size_t index, const CounterSample& now) {
  const std::optional<CounterSample>& before = last_[index];
  if (!before) return;  // Its status says why.
  const Counter& own = counter(index);
  LivePart& part = *part_of_[index];
  // A share is rounded anew at each read, and so may fall a little.
  const std::uint64_t fall = own.slot_share && now.count < before->count ? before->count - now.count : 0;
  const std::uint64_t difference = (now.count + fall - before->count) & low_bits(own.width);
  const Nanoseconds counted = std::min(now.time, part.stopped) - std::max(before->time, part.started);
  if (in_seconds(counted) >= seconds_to_wrap(own)) {
    spoil(index, Status::wrap_possible);
    report(fmt::format("{} was not read for {:.0f} s, so a wrap may have been missed", own.name, in_seconds(counted)));
  } else if (is_jump(own, difference, now.time - before->time)) {
    spoil(index, Status::disturbed);
    report(describe_register(own.reg, own.name) + " jumped: someone else has zeroed it, or written to it");
    if (own.must_not_overflow || own.event == no_event) fail(part, Status::disturbed);
  } else if (bus().machine().unmodelled(own.reg)) {
    spoil(index, Status::unmodelled);
  }
  readings_[index].value += (static_cast<long double>(difference) - fall) * own.scale;
  readings_[index].counted += std::max<Nanoseconds>(counted, 0);
  if (difference != 0) part.moved = health(part).ever_moved = true;
}

}  // namespace pmukit
