#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// A measurement whose subject is the thread that makes this object. It runs on a thread of its own, which polls and
/// turns the counters while the caller works, and gives the caller a turn for each of its runs.
class CallerRun {
 public:
  using Measurement = std::function<Result(const MeasureOptions&)>;

  CallerRun(Host& host, MeasureOptions where, Measurement measurement);
  CallerRun(const CallerRun&) = delete;
  /// Ends the measurement and restores the machine.
  ~CallerRun();

  /// True once the counters run; false if the measurement is over.
  [[nodiscard]] bool await_turn();
  [[nodiscard]] bool is_counting();
  void end_turn();
  /// Waits for the result, or throws what the measurement threw.
  [[nodiscard]] Result finish();

 private:
  class Turn;
  enum class State { preparing, counting, over };

  void measure(const MeasureOptions& where, const Measurement& measurement);
  void enter(State state);

  int caller_;
  std::vector<CpuId> caller_cpus_;
  bool pinned_ = false;
  Descriptor turn_ended_;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::preparing;
  bool abandoned_ = false;
  Result result_;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace pmukit
