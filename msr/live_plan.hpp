#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "pmukit/msr/counter_reads.hpp"
#include "pmukit/msr/counters.hpp"
#include "pmukit/msr/plan_parts.hpp"

namespace pmukit {

/// A CPU or box of a plan at work.
struct LivePart : PlanPart {
  std::optional<std::size_t> clock;  ///< Its counter that has a Clock.
  std::vector<std::size_t> armed;    ///< Its counters that must not overflow.
  Nanoseconds started = 0;
  Nanoseconds stopped = never;
  Nanoseconds unsure = 0;  ///< By how much, in all, its starts and stops may have come before their time stamps.
  bool moved = false;      ///< Since it was started.
};
using Parts = std::vector<LivePart*>;

/// What all passes of a track know of a CPU or box.
struct PartHealth {
  Status failure = Status::ok;
  bool left = false;             ///< It has failed and is switched off, and gets no more accesses.
  bool clock_is_prompt = false;  ///< Its clock moved at every read before the start.
  bool ever_moved = false;
  std::size_t turns = 0;
};

/// The steps of which counting through registers is made: to write, read and check some parts of one plan, and to
/// keep what goes wrong with the readings that it touches.
class LivePlan : public Counters {
 public:
  using ChooseWrites = std::function<Writes(const LivePart&)>;
  using ChooseControls = std::function<void(const LivePart&, std::vector<Register>& due)>;
  enum class Spread { to_dependants, to_part };

  LivePlan(Session& session, const Plan& plan);
  LivePlan(const LivePlan&) = delete;

  [[nodiscard]] Session& session() const { return session_; }
  [[nodiscard]] Bus& bus() const { return session_.bus(); }
  [[nodiscard]] const Counter& counter(std::size_t index) const { return plan_.counters[index]; }
  [[nodiscard]] const Parts& parts() const { return all_; }
  /// Parts that stop and start together: the threads of a core, which share registers and errata, or all in a batch.
  [[nodiscard]] const std::vector<Parts>& groups() const { return groups_; }
  [[nodiscard]] LivePart* find(const PlanPart::Id& id) const;
  [[nodiscard]] PartHealth& health(const LivePart& part) const { return track_->health[part.id]; }
  /// This and the other passes of its track that have been loaded.
  [[nodiscard]] const std::vector<LivePlan*>& passes() const { return track_->passes; }
  void join_track_of(const LivePlan& other);

  using Counters::report;
  /// Nothing more is set up or started in the part, and no pass has a reading from it.
  void fail(const LivePart& part, Status status);
  /// Switches off what is still ours in the parts that have failed, PEBS above all, and makes way for whoever has come.
  void leave_failed(const Parts& parts);
  /// Reads controls back. What differs waits for settle(), since the counts may tell more.
  void check(const Parts& parts, const ChooseControls& choose);
  void settle(Spread spread = Spread::to_dependants);

  /// Leaves out registers that someone else has taken. `moment` gets the time of each part's last write.
  void write(const Parts& parts, const ChooseWrites& choose, Nanoseconds LivePart::*moment = nullptr);
  /// Also leaves out parts that have failed, and looks at a counter that must not overflow right before it starts.
  void write_soundly(const Parts& parts, const ChooseWrites& choose, Nanoseconds LivePart::*moment = nullptr);
  void start_parts(const Parts& parts);

  /// Whether a counter is read at all. An auxiliary event's is not.
  [[nodiscard]] bool is_read(std::size_t index) const {
    return counter(index).event != no_event || counter(index).clock;
  }
  /// What a counter held at its last read; nothing once it has been written.
  [[nodiscard]] std::optional<CounterSample>& last(std::size_t index) { return last_[index]; }
  [[nodiscard]] const std::optional<CounterSample>& last(std::size_t index) const { return last_[index]; }
  /// Reads the counters whose counts are not known.
  void prime_parts(const Parts& parts);
  void add_differences(const Parts& parts);
  void add_differences(const std::vector<std::size_t>& counters);

 private:
  struct TrackState {
    std::vector<LivePlan*> passes;
    std::map<PlanPart::Id, PartHealth> health;
  };
  struct Finding {
    LivePart* part;
    Session::Mismatch mismatch;
  };
  using UseSample = std::function<void(std::size_t index, const CounterSample&)>;

  void adopt(LivePart& part);
  void spoil(std::size_t index, Status status);
  void spoil(const LivePart& part, Status status);
  void expect_far_from_overflow(const std::vector<std::size_t>& counters);
  [[nodiscard]] std::vector<std::size_t> counters_to_read(const Parts& parts) const;
  void read(const std::vector<std::size_t>& counters, const UseSample& use = {});
  void add_difference(std::size_t index, const CounterSample& now);

  Session& session_;
  const Plan& plan_;
  std::vector<LivePart> parts_;
  Parts all_;
  std::vector<Parts> groups_;
  std::map<PlanPart::Id, LivePart*> by_id_;
  std::vector<LivePart*> part_of_;                  // By counter.
  std::vector<std::optional<CounterSample>> last_;  // By counter.
  std::map<Register, std::vector<std::size_t>> dependants_;
  std::shared_ptr<TrackState> track_;
  std::vector<Finding> findings_;
};

[[nodiscard]] double seconds_to_wrap(const Counter& counter);
/// Whether a counter that someone zeroed could soon be back above this count, so that nothing would show.
[[nodiscard]] bool is_too_low_to_tell(const Counter& counter, std::uint64_t count);
/// A counter that must not overflow is zeroed again at a quarter of its range, and never started beyond half.
[[nodiscard]] bool is_due_for_zeroing(const Counter& counter, std::uint64_t count);

}  // namespace pmukit
