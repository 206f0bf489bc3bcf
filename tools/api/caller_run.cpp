#include "pmukit/tools/api/caller_run.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {

namespace {

/// The threads of this process, and those of its children, ascending.
std::vector<int> own_tasks() {
  std::vector<int> tasks = threads_of(getpid());
  for (const int thread : threads_of(getpid())) {
    const std::string children = try_read_file(fmt::format("/proc/self/task/{}/children", thread)).value_or("");
    for (const std::string_view child : words(children)) {
      for (const int task : threads_of(static_cast<int>(to_number(child).value_or(0)))) tasks.push_back(task);
    }
  }
  std::sort(tasks.begin(), tasks.end());
  return tasks;
}

}  // namespace

/// The caller's code as a subject. It ends when the caller says so, and what the machine sees of it has ended too.
class CallerRun::Turn final : public Subject {
 public:
  Turn(CallerRun& run, Host& host, const Launcher::Caller& caller, std::span<const CpuId> cpus)
      : run_(run), machine_(host.machine()), repeats_(caller.duration.has_value()) {
    if (run.abandoned_) refuse("the measurement was abandoned");
    run.pinned_ = !cpus.empty();
    seen_ = host.launcher().adopt(caller, cpus);
  }

  [[nodiscard]] PerfTarget target() const override { return seen_->target(); }
  Outcome finish() override { return seen_->finish(); }

  void release() override {
    seen_->release();
    run_.wants_more_ = repeats_;
    run_.enter(State::counting);
  }

  bool wait_until(Nanoseconds deadline) override {
    // While the duration runs, look now and then whether the caller has given up.
    constexpr Nanoseconds between_looks = 100 * millisecond;
    while (!seen_has_ended_ && !run_.abandoned_) {
      seen_has_ended_ = seen_->wait_until(repeats_ ? std::min(deadline, machine_.now() + between_looks) : deadline);
      if (!seen_has_ended_ && machine_.now() >= deadline) return false;
    }
    run_.wants_more_ = false;
    while (!ended_ && interruption().signal == 0) {
      eventfd_t turns = 0;
      ended_ = machine_.wait(run_.turn_ended_.get(), deadline) && eventfd_read(run_.turn_ended_.get(), &turns) == 0 &&
               !run_.answer();
      if (!ended_ && machine_.now() >= deadline) return false;
    }
    return true;
  }

 private:
  CallerRun& run_;
  Machine& machine_;
  bool repeats_;
  std::unique_ptr<Subject> seen_;
  bool seen_has_ended_ = false;
  bool ended_ = false;
};

std::vector<std::string> stand_in_notes(Host& host, const std::string& workload) {
  if (!host.machine().simulated()) return {};
  return {fmt::format("a simulated machine cannot see your code; it ran the workload {} instead",
                      workload.empty() ? usual_stand_in : workload)};
}

CallerRun::CallerRun(Host& host, MeasureOptions where, Job job)
    : process_(getpid()),
      caller_(gettid()),
      caller_cpus_(affinity()),
      tasks_before_(own_tasks()),
      turn_ended_(eventfd(0, EFD_CLOEXEC)) {
  if (!turn_ended_) refuse("cannot start a measurement: {}", error_text(errno));
  const SubjectSpec spec = std::exchange(where.subject, {});
  if (!spec.command.empty()) bad_input("measure your own code, or a command or workload, not both");
  result_.notes = stand_in_notes(host, spec.workload);
  where.subject.custom = [this, spec](Host& on, std::span<const CpuId> cpus, std::optional<Nanoseconds> time_needed) {
    return std::make_unique<Turn>(*this, on, Launcher::Caller{caller_, spec.duration, spec.workload, time_needed},
                                  cpus);
  };
  thread_ = std::thread([this, where = std::move(where), job = std::move(job)] { measure(where, job); });
}

CallerRun::~CallerRun() {
  // The child of a fork has a copy of this object, but not its thread.
  if (is_forked_copy()) std::construct_at(&thread_);
  if (!thread_.joinable()) return;
  abandoned_ = true;
  end_turn();
  thread_.join();
}

void CallerRun::measure(const MeasureOptions& where, const Job& job) {
  try {
    const std::vector<std::string> own_notes = result_.notes;
    result_ = passing_signals_on([&] { return job(where); });
    result_.notes.insert(result_.notes.begin(), own_notes.begin(), own_notes.end());
  } catch (...) {
    error_ = std::current_exception();
  }
  wants_more_ = false;
  // Only now are isolated CPUs back online.
  if (pinned_) unpin();
  enter(State::over);
}

/// Threads and processes that the caller started meanwhile were born pinned, and go free with it.
void CallerRun::unpin() const {
  const std::vector<CpuId> pinned = affinity(caller_);
  for (const int task : own_tasks()) {
    const bool is_new = !std::binary_search(tasks_before_.begin(), tasks_before_.end(), task);
    if (task == caller_ || (is_new && affinity(task) == pinned)) set_affinity(caller_cpus_, task);
  }
}

bool CallerRun::is_forked_copy() const { return getpid() != process_; }

void CallerRun::enter(State state) {
  const std::lock_guard lock(mutex_);
  state_ = state;
  question_ = {};
  changed_.notify_all();
}

bool CallerRun::await_turn() {
  if (is_forked_copy()) return false;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return state_ != State::preparing; });
  return state_ == State::counting;
}

Result CallerRun::ask(const std::function<Result()>& question) {
  if (is_forked_copy()) return finish();
  std::future<Result> reply;
  if (const std::lock_guard lock(mutex_); state_ == State::counting) {
    question_ = std::packaged_task<Result()>(question);
    reply = question_.get_future();
    eventfd_write(turn_ended_.get(), 1);
  }
  try {
    if (reply.valid()) return reply.get();
  } catch (const std::future_error&) {  // NOLINT(bugprone-empty-catch): the turn ended before it was answered.
  }
  throw Error(Fault::invalid, "the measurement has ended, so it cannot be read; stop() tells why");
}

bool CallerRun::answer() {
  const std::lock_guard lock(mutex_);
  if (!question_.valid()) return false;
  std::exchange(question_, {})();
  return true;
}

void CallerRun::end_turn() {
  if (is_forked_copy()) return;
  const std::lock_guard lock(mutex_);
  if (state_ == State::counting) state_ = State::preparing;
  eventfd_write(turn_ended_.get(), 1);
}

Result CallerRun::finish() {
  if (is_forked_copy()) return {.notes = {"this is a forked child; the measurement is its parent's"}, .invalid = true};
  thread_.join();
  if (error_) std::rethrow_exception(error_);
  return std::move(result_);
}

}  // namespace pmukit
