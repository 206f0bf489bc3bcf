#include <algorithm>

#include "pmukit/msr/clock_checks.hpp"
#include "pmukit/msr/turns.hpp"

namespace pmukit {
namespace {

bool needs_zeroing(const Counter& counter, std::uint64_t count) {
  return (counter.is_cleared_when_read && count > 0) ||
         (counter.must_not_overflow && is_due_for_zeroing(counter, count));
}

bool needs_watching(const Counter& counter, std::uint64_t count) {
  return counter.must_not_overflow || (counter.start_value && is_too_low_to_tell(counter, count));
}

/// Reads an event of another plan, on the CPUs of a group.
void read_beside(LivePlan& other, std::size_t event, const Parts& group) {
  std::vector<std::size_t> counters;
  for (const LivePart* part : group) {
    const LivePart* same = other.find(part->id);
    if (same == nullptr || other.health(*same).left) continue;
    std::copy_if(same->counters.begin(), same->counters.end(), std::back_inserter(counters),
                 [&](std::size_t i) { return other.counter(i).event == event; });
  }
  other.add_differences(counters);
}

class RegisterCounters final : public LivePlan {
 public:
  RegisterCounters(Session& session, const Plan& plan)
      : LivePlan(session, plan),
        counters_(plan.counters.size()),
        is_armed_(
            std::any_of(parts().begin(), parts().end(), [](const LivePart* part) { return !part->armed.empty(); })) {}

  void set_up() override {
    // A neighbour may have come since an earlier run of this session.
    check(parts(), [&](const LivePart& part, std::vector<Register>& due) {
      add_controls_of(part.set_up, due);
      std::erase_if(due, [&](const Register& reg) { return !session().has_written(reg); });
    });
    settle(Spread::to_part);
    for (const Parts& some : arming_order()) write_soundly(some, &LivePart::set_up);
    leave_failed(parts());
  }

  void verify() override {
    check(parts(), [](const LivePart& part, std::vector<Register>& due) { due = part.controls; });
    settle();
    if (running_) ask_clocks(*this, parts(), Lending::never);
    leave_failed(parts());
  }

  void prime() override {
    try_clocks(*this);
    leave_failed(parts());
    prime_parts(parts());
  }

  void start() override {
    for (const Parts& some : arming_order()) start_parts(some);
    running_since_ = polled_at_ = bus().machine().now();
    running_ = true;
  }

  void stop() override {
    for (const Parts& group : groups()) halt(*this, group);
    running_ = false;
  }

  void tear_down() override {
    if (!bus().dry_run()) {
      doubt_silence(*this);
      for (LivePlan* pass : passes()) compare_clocks(*pass);
    }
    write(parts(), &LivePart::tear_down);
  }

  void poll() override {
    add_differences(parts());
    polled_at_ = bus().machine().now();
    // A perf user who has taken a load-latency counter must not find PEBS on for it.
    check(parts(), [&](const LivePart& part, std::vector<Register>& due) {
      if (running_ && !part.armed.empty()) due = part.controls;
    });
    settle();
    leave_failed(parts());
    if (running_ && any_counter(needs_zeroing)) follow(*this, {});
  }

  void follow(Counters& previous, const Pacer& pacer) override {
    auto& before = dynamic_cast<RegisterCounters&>(previous);
    join_track_of(before);
    for (const Parts& group : groups()) {
      take_over(before, *this, group);
      if (pacer.counters != nullptr) read_beside(dynamic_cast<LivePlan&>(*pacer.counters), pacer.event, group);
    }
    running_since_ = before.running_since_;
    polled_at_ = bus().machine().now();
    before.running_ = false;
    running_ = true;
  }

  [[nodiscard]] Nanoseconds poll_interval() const override {
    constexpr Nanoseconds first_look = 16 * millisecond;
    double seconds = 1e9;
    for (std::size_t i = 0; i < counters_; ++i) seconds = std::min(seconds, seconds_to_wrap(counter(i)) / 4);
    const auto against_wraps = static_cast<Nanoseconds>(seconds * second);
    if (!any_counter(needs_watching)) return against_wraps;
    // While no stretch is longer than the run before it, a zeroed counter cannot catch up with its last reading.
    return std::min(against_wraps, std::clamp(polled_at_ - running_since_, first_look, second));
  }

 private:
  /// All parts at once, unless each must look at its counter right before it starts.
  [[nodiscard]] std::vector<Parts> arming_order() const {
    return is_armed_ ? groups() : std::vector<Parts>(1, parts());
  }

  [[nodiscard]] bool any_counter(bool (*test)(const Counter&, std::uint64_t count)) const {
    for (const LivePart* part : parts()) {
      for (const std::size_t i : part->counters) {
        if (const auto& sample = last(i); sample && !health(*part).left && test(counter(i), sample->count)) return true;
      }
    }
    return false;
  }

  std::size_t counters_;
  bool is_armed_;
  bool running_ = false;
  Nanoseconds running_since_ = 0;
  Nanoseconds polled_at_ = 0;
};

}  // namespace

std::unique_ptr<Counters> register_counters(Session& session, const Plan& plan) {
  return std::make_unique<RegisterCounters>(session, plan);
}

}  // namespace pmukit
