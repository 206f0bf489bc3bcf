#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// The label of a result for which a workload ran in place of the caller's code; none on a real machine.
[[nodiscard]] std::vector<std::string> stand_in_notes(Host& host, const std::string& workload);

/// A measurement whose subject is the thread that makes this object. It runs on a thread of its own, which polls and
/// turns the counters while the caller works, and gives the caller a turn for each of its runs.
class CallerRun {
 public:
  using Job = std::function<Result(const MeasureOptions&)>;

  CallerRun(Host& host, MeasureOptions where, Job job);
  CallerRun(const CallerRun&) = delete;
  /// Ends the measurement and restores the machine.
  ~CallerRun();

  /// True once the counters run; false if the measurement is over.
  [[nodiscard]] bool await_turn();
  /// Whether the caller is to run its code once more in this turn, since a duration is not yet over.
  [[nodiscard]] bool wants_more() const { return wants_more_ && !is_forked_copy(); }
  /// Has the measuring thread answer a question, between its own steps of the present turn.
  [[nodiscard]] Result ask(const std::function<Result()>& question);
  void end_turn();
  /// Waits for the result, or throws what the measurement threw.
  [[nodiscard]] Result finish();

 private:
  class Turn;
  enum class State { preparing, counting, over };

  void measure(const MeasureOptions& where, const Job& job);
  void enter(State state);
  /// False if nothing was asked.
  bool answer();
  void unpin() const;
  [[nodiscard]] bool is_forked_copy() const;

  int process_;
  int caller_;
  std::vector<CpuId> caller_cpus_;
  std::vector<int> tasks_before_;
  bool pinned_ = false;
  Descriptor turn_ended_;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::preparing;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> wants_more_ = false;
  Result result_;
  std::exception_ptr error_;
  std::packaged_task<Result()> question_;
  std::thread thread_;
};

}  // namespace pmukit
