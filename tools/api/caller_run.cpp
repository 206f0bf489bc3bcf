#include "pmukit/tools/api/caller_run.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {

/// The caller's code as a subject. A simulated machine cannot see it, and runs a stand-in after it.
class CallerRun::Turn final : public Subject {
 public:
  Turn(CallerRun& run, Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus)
      : run_(run), machine_(host.machine()) {
    if (const std::lock_guard lock(run.mutex_); run.abandoned_) refuse("the measurement was abandoned");
    if (machine_.simulated()) {
      stand_in_ = launch(host, spec, cpus.empty() ? std::span(&host.topology().cpus[0].id, 1) : cpus);
    } else if (!cpus.empty()) {
      run.pinned_ = true;
      if (const int error = set_affinity(cpus, run.caller_))
        refuse("cannot run on CPU {}: {}", format_list(cpus), error_text(error));
    }
  }

  [[nodiscard]] PerfTarget target() const override {
    return stand_in_ ? stand_in_->target() : PerfTarget{run_.caller_};
  }
  Outcome finish() override { return stand_in_ ? stand_in_->finish() : Outcome{}; }

  void release() override {
    if (stand_in_) stand_in_->release();
    run_.enter(State::counting);
  }

  bool wait_until(Nanoseconds deadline) override {
    // Another measurement of this process may take the wake-up that a signal gives.
    constexpr Nanoseconds longest_wait = 100 * millisecond;
    while (!ended_ && interruption().signal == 0) {
      const Nanoseconds left = stand_in_ ? longest_wait : deadline - machine_.now();
      eventfd_t turns = 0;
      ended_ = wait_for(run_.turn_ended_.get(), std::min(left, longest_wait)) &&
               eventfd_read(run_.turn_ended_.get(), &turns) == 0;
      if (!ended_ && left <= longest_wait && !stand_in_ && machine_.now() >= deadline) return false;
    }
    return !stand_in_ || stand_in_->wait_until(deadline);
  }

 private:
  CallerRun& run_;
  Machine& machine_;
  std::unique_ptr<Subject> stand_in_;
  bool ended_ = false;
};

CallerRun::CallerRun(Host& host, MeasureOptions where, Measurement measurement)
    : caller_(gettid()), caller_cpus_(affinity()), turn_ended_(eventfd(0, EFD_CLOEXEC)) {
  if (!turn_ended_) refuse("cannot start a measurement: {}", error_text(errno));
  const bool simulated = host.machine().simulated();
  SubjectSpec spec = std::exchange(where.subject, {});
  if (!spec.command.empty() || (!spec.workload.empty() && !simulated))
    bad_input("measure your own code, or a command or workload, not both");
  if (spec.workload.empty()) spec.workload = "mixed";
  if (simulated)
    result_.notes = {
        fmt::format("a simulated machine cannot see your code; it ran the workload {} instead", spec.workload)};
  where.subject.custom = [this, spec](Host& on, std::span<const CpuId> cpus) {
    return std::make_unique<Turn>(*this, on, spec, cpus);
  };
  thread_ = std::thread(
      [this, where = std::move(where), measurement = std::move(measurement)] { measure(where, measurement); });
}

CallerRun::~CallerRun() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
  }
  end_turn();
  thread_.join();
}

void CallerRun::measure(const MeasureOptions& where, const Measurement& measurement) {
  try {
    const std::vector<std::string> own_notes = result_.notes;
    result_ = passing_signals_on([&] { return measurement(where); });
    result_.notes.insert(result_.notes.begin(), own_notes.begin(), own_notes.end());
  } catch (...) {
    error_ = std::current_exception();
  }
  // Only now are isolated CPUs back online.
  if (pinned_) set_affinity(caller_cpus_, caller_);
  enter(State::over);
}

void CallerRun::enter(State state) {
  const std::lock_guard lock(mutex_);
  state_ = state;
  changed_.notify_all();
}

bool CallerRun::await_turn() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return state_ != State::preparing; });
  return state_ == State::counting;
}

bool CallerRun::is_counting() {
  const std::lock_guard lock(mutex_);
  return state_ == State::counting;
}

void CallerRun::end_turn() {
  const std::lock_guard lock(mutex_);
  if (state_ == State::counting) state_ = State::preparing;
  eventfd_write(turn_ended_.get(), 1);
}

Result CallerRun::finish() {
  thread_.join();
  if (error_) std::rethrow_exception(error_);
  return std::move(result_);
}

}  // namespace pmukit
