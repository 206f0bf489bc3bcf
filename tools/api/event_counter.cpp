#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/api/caller_run.hpp"
#include "pmukit/tools/api/setup.hpp"
#include "pmukit/tools/measure/engine/thread_counters.hpp"
#include "pmukit/tools/measure/metrics.hpp"

namespace pmukit {

class EventCounter::Way {
 public:
  virtual ~Way() = default;
  virtual void start() = 0;
  virtual void stop() = 0;
  virtual void close() {}
  [[nodiscard]] virtual Result result() = 0;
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
class ThreadWay final : public EventCounter::Way {
 public:
  ThreadWay(std::unique_ptr<Host> host, const StatRequest& request)
      : host_(std::move(host)),
        selection_(select(*host_, request)),
        metrics_(select_metrics(*host_, request.groups, {}, selection_)) {
    if (selection_.has_box_events()) return;
    blank_ = measure(*host_, request.where, {}, selection_, [&](Attempt& attempt) {
      plan_ = ThreadPlan::of(attempt.plan(selection_));
      return Result{};
    });
    blank_.heading = {host_->title() + ", through perf: one thread"};
    for (auto& [name, value] : blank_.facts) value = name == "counted" ? "thread" : value;
  }

  [[nodiscard]] bool is_possible() const { return plan_.has_value(); }
  [[nodiscard]] std::unique_ptr<Host> take_host() { return std::move(host_); }
  void close() override { counters_.reset(); }

  void start() override {
    if (!counters_ || counters_->lost() != 0 || owner_ != thread_identity()) {
      close();
      counters_.emplace(plan_->open(host_->machine(), 0));
      owner_ = thread_identity();
    }
    time_ = host_->machine().now();
    counters_->read_before(before_);
  }

  void stop() override {
    if (!counters_ || owner_ != thread_identity()) bad_input("a counter must be stopped by the thread that started it");
    counters_->read_after(after_);
    time_ = host_->machine().now() - time_;
    lost_ = counters_->lost();
  }

  [[nodiscard]] Result result() override {
    ThreadCounts counts{};
    std::transform(after_.begin(), after_.end(), before_.begin(), counts.begin(), std::minus());
    const std::vector<Reading> readings = row_readings(selection_, plan_->readings(counts, lost_, Scope::process()));
    const double seconds = in_seconds(time_);
    Result result = blank_;
    result.facts.emplace_back("seconds", seconds);
    result.tables = {table_of("readings", "thread", readings), table_of("totals", "total", readings),
                     encodings_table(selection_)};
    result.tables[0].in_terminal = false;
    add_metric_tables(result, metrics_, metrics_.values(readings, seconds));
    result.invalid = lost_ != 0;
    if (result.invalid) result.notes.emplace_back("other users of the PMU left too few counters for this thread");
    return result;
  }

 private:
  static Selection select(Host& host, const StatRequest& request) {
    const bool by_default = request.events.empty() && request.groups.names.empty();
    const std::string list = by_default ? "cycles,instructions" : join(request.events, ",");
    return list.empty() ? Selection() : select_events(host, split_events(list), {});
  }

  [[nodiscard]] Table table_of(const char* key, const char* scope, std::span<const Reading> readings) const {
    Table table{key, {{"event"}, {"scope"}, {"value", Show::count}, {"status", Show::sparse}, {"unit", Show::sparse}}};
    for (const Reading& reading : readings) {
      const Event& event = selection_.rows[reading.event].event;
      table.rows.push_back({event.name, scope, value_of(reading), to_string(reading.status), event.value_unit});
    }
    return table;
  }

  std::unique_ptr<Host> host_;
  Selection selection_;
  MetricSet metrics_;
  Result blank_;
  std::optional<ThreadPlan> plan_;
  std::optional<ThreadCounters> counters_;
  std::uint64_t owner_ = 0;
  ThreadCounts before_{}, after_{};
  std::uint32_t lost_ = 0;
  Nanoseconds time_ = 0;
};

/// Each start and stop is a whole stat(), with its journal, which leaves the machine as it was.
class StatWay final : public EventCounter::Way {
 public:
  StatWay(std::unique_ptr<Host> host, StatRequest request) : host_(std::move(host)), request_(std::move(request)) {}

  void start() override {
    run_.emplace(*host_, request_.where, [this, request = request_](const MeasureOptions& where) mutable {
      request.where = where;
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

 private:
  std::unique_ptr<Host> host_;
  StatRequest request_;
  std::optional<CallerRun> run_;
  Result result_;
};

std::unique_ptr<EventCounter::Way> choose_way(std::string_view events, const Setup& setup) {
  const StatRequest request = stat_request_of(events, setup);
  if (request.repeat != 1 || request.method != Method::slice || setup.duration || !setup.command.empty())
    bad_input(
        "a counter runs once from start to stop, so it takes no repeat, method, duration or command; stat() does");
  auto host = std::make_unique<Host>(host_options_of(setup));
  if (setup.cpus.empty() && setup.isolate.empty() && setup.workload.empty() && !host->machine().simulated()) {
    auto way = std::make_unique<ThreadWay>(std::move(host), request);
    if (way->is_possible()) return way;
    host = way->take_host();
  }
  return std::make_unique<StatWay>(std::move(host), request);
}

}  // namespace

EventCounter::EventCounter(std::string_view events, const Setup& setup) : way_(choose_way(events, setup)) {}
EventCounter::EventCounter(EventCounter&&) noexcept = default;
EventCounter& EventCounter::operator=(EventCounter&&) noexcept = default;
EventCounter::~EventCounter() = default;

void EventCounter::start() {
  if (running_) bad_input("the counter is started already");
  counted_ = false;
  result_.reset();
  way_->start();
  running_ = true;
}

void EventCounter::stop() {
  if (!std::exchange(running_, false)) bad_input("the counter is not started");
  way_->stop();
  counted_ = true;
}

void EventCounter::close() {
  running_ = false;
  way_->close();
}

const Result& EventCounter::result() {
  if (!counted_) bad_input("the counter has no result before it is started and stopped");
  if (!result_) result_ = way_->result();
  return *result_;
}

double EventCounter::operator[](std::string_view name) {
  std::vector<std::string> names;
  for (const Table* table : {&result().table("totals"), &result().table("metrics")}) {
    for (const auto& row : table->rows) {
      if (row[table->column("scope")].text() != "total") continue;
      const std::string& own = names.emplace_back(row[0].text());
      // Where the kernel allows user mode only, the name has gained a suffix.
      const auto is_own = [&](const char* suffix) {
        return equal_ignoring_case(own, fmt::format("{}{}", name, suffix));
      };
      const auto exact = [&](const auto& other) { return equal_ignoring_case(other[0].text(), name); };
      const bool restricted =
          is_own(name.ends_with('/') ? "u" : ":u") && std::none_of(table->rows.begin(), table->rows.end(), exact);
      if (!is_own("") && !restricted) continue;
      if (const auto value = row[table->column("value")].number()) return *value;
      throw Error(Fault::invalid, fmt::format("{} has no value: {}", own, row[table->column("status")].text()));
    }
  }
  bad_input("'{}' was not counted; there are {}", name, join(names, ", "));
}

}  // namespace pmukit
