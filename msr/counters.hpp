#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pmukit/msr/session.hpp"

namespace pmukit {

/// The process that groups with no CPU follow.
struct PerfTarget {
  int pid = 0;
  bool starts_at_exec = false;       ///< The first start is left to the kernel, so that our own code is not counted.
  std::vector<int> running_threads;  ///< In place of `pid`: threads that were there before us, each to be followed.
};

class Counters;

/// An event of another track by which counts that take turns are scaled. It is read on each CPU as that CPU turns.
struct Pacer {
  Counters* counters = nullptr;
  std::size_t event = no_event;
};

/// One admitted plan at work, through registers or through perf. After set-up nothing throws: what goes wrong becomes
/// the status of the readings that it touches, for good, and a line in problems().
class Counters {
 public:
  virtual ~Counters() = default;

  /// Programs the counters, stopped.
  virtual void set_up() = 0;
  /// Reads the controls back, running or not. After a poll(), it vouches for all that was counted until then.
  virtual void verify() = 0;
  /// Takes the counts from which the next differences start.
  virtual void prime() = 0;
  virtual void start() = 0;
  virtual void stop() = 0;
  virtual void tear_down() = 0;
  /// Reads the counters, running or not, and adds the differences.
  virtual void poll() = 0;
  /// Takes the counters over from another pass of the same track, which is running: stops, reads and checks that one,
  /// and starts this one.
  virtual void follow(Counters& before, const Pacer& pacer);
  /// How long after the last read the next is due, so that no wrap is missed, nor a counter that someone has zeroed.
  [[nodiscard]] virtual Nanoseconds poll_interval() const = 0;

  /// What was counted so far, one reading per counter, always in the same order.
  [[nodiscard]] const std::vector<Reading>& readings() const { return readings_; }
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

 protected:
  void report(const std::string& problem);

  std::vector<Reading> readings_;

 private:
  std::vector<std::string> problems_;
};

/// The plan must outlive them.
[[nodiscard]] std::unique_ptr<Counters> register_counters(Session& session, const Plan& plan);
/// Opens the plan's perf groups; refuses with a diagnosis if the kernel does.
[[nodiscard]] std::unique_ptr<Counters> perf_counters(Bus& bus, const Plan& plan, PerfTarget target);

}  // namespace pmukit
