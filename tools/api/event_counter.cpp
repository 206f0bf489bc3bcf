#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/api/birth_watch.hpp"
#include "pmukit/tools/api/caller_run.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/tools/measure/count_tables.hpp"
#include "pmukit/tools/measure/engine/thread_counters.hpp"

namespace pmukit {

class EventCounter::Backend {
 public:
  virtual ~Backend() = default;
  virtual void start() = 0;
  virtual void stop() = 0;
  virtual void close() {}
  [[nodiscard]] virtual Result result() = 0;
  [[nodiscard]] virtual Result read() = 0;
};

namespace {

/// Differs for every thread that has ever run, and in the child of a fork, with no system call.
std::uint64_t thread_identity() {
  static constinit std::atomic<std::uint64_t> last = 0;
  static constinit thread_local std::uint64_t own = 0;
  if (own != 0) return own;
  [[maybe_unused]] static const int watches_forks = pthread_atfork(nullptr, nullptr, [] { own = 0; });
  return own = ++last;
}

/// The calling thread's events run all the time, and are read at both ends.
class OfThread final : public EventCounter::Backend {
 public:
  OfThread(std::shared_ptr<Host> host, const StatRequest& request) : host_(std::move(host)), where_(request.where) {
    const Placement placement{.one_thread = true};
    chosen_ = choose_events(*host_, request, placement);
    if (chosen_.selection.has_box_events()) return;
    caller_ = host_->launcher().adopt({.stand_in = request.where.subject.workload}, {});
    blank_ = passing_signals_on([&] {
      return measure(*host_, request.where, placement, chosen_.selection, [&](Engine& engine) {
        plan_ = ThreadPlan::of(engine.plan(chosen_.selection));
        if (plan_) check_events(engine);
        return Result{.notes = stand_in_notes(*host_, request.where.subject.workload)};
      });
    });
  }

  [[nodiscard]] bool is_possible() const { return plan_.has_value(); }
  void close() override {
    counters_.reset();
    births_.reset();
  }

  void start() override {
    if (!counters_ || counters_->lost() != 0 || owner_ != thread_identity()) open();
    std::ignore = births_->take_births();
    started_others_ = false;
    time_ = host_->machine().now();
    caller_->release();
    counters_->read_before(before_);
  }

  void stop() override {
    if (!counters_ || owner_ != thread_identity()) return stop_as_stranger();
    std::ignore = caller_->wait_until(never);
    counters_->read_after(after_);
    time_ = host_->machine().now() - time_;
    lost_ = counters_->lost();
    started_others_ = births_->take_births() || started_others_;
  }

  // Its events never stop, so a read is a stop that leaves the start where it was.
  [[nodiscard]] Result read() override {
    const Nanoseconds started = time_;
    stop();
    Result so_far = result();
    time_ = started;
    return so_far;
  }

  [[nodiscard]] Result result() override {
    ThreadCounts differences{};
    std::transform(after_.begin(), after_.end(), before_.begin(), differences.begin(), std::minus());
    std::vector<Reading> readings = plan_->readings(differences, lost_, Scope::calling_thread(), unmodelled_);
    for (std::size_t i = 0; i < readings.size(); ++i)
      readings[i].status = worse(readings[i].status, checked_[i].status);
    Result result = blank_;
    if (are_silent(chosen_.selection, readings)) doubt_silence(readings, result);
    Counts counts;
    counts.add(chosen_.selection, readings);
    result.facts.emplace_back("seconds", in_seconds(time_));
    add_count_tables(result, chosen_.selection, chosen_.metrics, counts, time_);
    if (lost_ != 0) result.notes.emplace_back("other users of the PMU left too few counters for this thread");
    if (started_others_) {
      result.notes.emplace_back(
          "only the calling thread was counted, not the threads or processes that it started meanwhile.\nTo count "
          "those too, give the code to stat() as a callable, or name CPUs.");
    }
    return result;
  }

 private:
  /// Starts and stops are too quick for the engine, which therefore judges the events beforehand.
  void check_events(Engine& engine) {
    engine.admit({});
    checked_ = plan_->readings({}, 0, Scope::calling_thread());
    engine.judge(chosen_.selection, checked_);
  }

  void doubt_silence(std::vector<Reading>& readings, Result& result) {
    // Once counters are known to advance, a zero is a zero.
    if (std::exchange(counters_advance_, true)) return;
    const Result check = measure(*host_, where_, {}, chosen_.selection, [&](Engine& engine) {
      engine.doubt_silence(chosen_.selection, readings);
      return Result{};
    });
    counters_advance_ = are_silent(chosen_.selection, readings);
    if (!counters_advance_) result.notes.insert(result.notes.end(), check.notes.begin(), check.notes.end());
  }

  /// A forked child that leaves the block on its way out has no part in the count.
  void stop_as_stranger() {
    if (getpid() == process_) bad_input("a counter must be stopped or read by the thread that started it");
    lost_ = UINT32_MAX;
  }

  void open() {
    close();
    counters_.emplace(plan_->open(host_->machine(), caller_->target().pid), plan_->not_by_rdpmc());
    births_.emplace(host_->machine(), caller_->target().pid);
    owner_ = thread_identity();
    process_ = getpid();
    unmodelled_ = 0;
    for (std::size_t i = 0; i < counters_->size(); ++i) unmodelled_ |= counters_->unmodelled(i) ? 1U << i : 0;
  }

  std::shared_ptr<Host> host_;
  MeasureOptions where_;
  ChosenEvents chosen_;
  std::unique_ptr<Subject> caller_;
  Result blank_;
  std::vector<Reading> checked_;
  std::optional<ThreadPlan> plan_;
  std::optional<ThreadCounters> counters_;
  std::optional<BirthWatch> births_;
  bool started_others_ = false;
  bool counters_advance_ = false;
  pid_t process_ = 0;
  std::uint64_t owner_ = 0;
  ThreadCounts before_{}, after_{};
  std::uint32_t lost_ = 0, unmodelled_ = 0;
  Nanoseconds time_ = 0;
};

/// Each start and stop is a whole stat(), with its journal, which leaves the machine as it was.
class ThroughStat final : public EventCounter::Backend {
 public:
  ThroughStat(std::shared_ptr<Host> host, StatRequest request) : host_(std::move(host)), request_(std::move(request)) {}

  void start() override {
    run_.emplace(*host_, request_.where, [this, request = request_](const MeasureOptions& where) mutable {
      request.where = where;
      request.on_counting = [this](std::function<Result()> so_far) { so_far_ = std::move(so_far); };
      return stat(*host_, request);
    });
    if (!run_->await_turn()) stop();
  }

  void stop() override {
    if (!run_) return;
    run_->end_turn();
    result_ = run_->finish();
  }

  void close() override { run_.reset(); }
  [[nodiscard]] Result result() override { return result_; }
  [[nodiscard]] Result read() override { return run_ ? run_->ask(so_far_) : result_; }

 private:
  std::shared_ptr<Host> host_;
  StatRequest request_;
  std::function<Result()> so_far_;
  std::optional<CallerRun> run_;
  Result result_;
};

std::unique_ptr<EventCounter::Backend> choose_backend(std::string_view events, const Setup& setup) {
  const StatRequest request = stat_request_of(events, setup);
  if (request.repeat != 1 || request.method != Method::slice || setup.duration || !setup.command.empty())
    bad_input(
        "a counter runs once from start to stop, so it takes no repeat, method, duration or command; stat() does");
  const auto host = std::make_shared<Host>(host_options_of(setup));
  if (setup.cpus.empty() && setup.isolate.empty() && !request.where.conditions.any()) {
    auto of_thread = std::make_unique<OfThread>(host, request);
    if (of_thread->is_possible()) return of_thread;
  }
  return std::make_unique<ThroughStat>(host, request);
}

}  // namespace

EventCounter::EventCounter(std::string_view events, const Setup& setup) : backend_(choose_backend(events, setup)) {}
EventCounter::EventCounter(EventCounter&&) noexcept = default;
EventCounter& EventCounter::operator=(EventCounter&&) noexcept = default;
EventCounter::~EventCounter() = default;

void EventCounter::start() {
  if (running_) bad_input("the counter is started already");
  counted_ = false;
  result_.reset();
  backend_->start();
  running_ = true;
}

void EventCounter::stop() {
  if (!std::exchange(running_, false)) bad_input("the counter is not started");
  backend_->stop();
  counted_ = true;
}

void EventCounter::close() {
  running_ = false;
  backend_->close();
}

const Result& EventCounter::result() {
  if (!counted_) bad_input("the counter has no result before it is started and stopped");
  if (!result_) result_ = backend_->result();
  return *result_;
}

Result EventCounter::read() { return running_ ? backend_->read() : result(); }

double EventCounter::operator[](std::string_view name) {
  const std::vector<Figure> figures = running_ ? backend_->read().figures : result().figures;
  // Where the kernel allows user mode only, the name has gained a suffix.
  for (const std::string& wanted : {std::string(name), fmt::format("{}{}", name, name.ends_with('/') ? "u" : ":u")}) {
    for (const Figure& figure : figures) {
      if (figure.scope != Scope::total() || !equal_ignoring_case(figure.name, wanted)) continue;
      if (figure.value) return static_cast<double>(*figure.value);
      throw Error(Fault::invalid, fmt::format("{} has no value: {}", figure.name, figure.status));
    }
  }
  std::vector<std::string> names;
  for (const Figure& figure : figures) {
    if (figure.scope == Scope::total()) names.push_back(figure.name);
  }
  bad_input("'{}' was not counted; there are {}", name, join(names, ", "));
}

}  // namespace pmukit
