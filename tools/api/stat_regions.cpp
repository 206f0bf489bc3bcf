#include "pmukit/tools/api/stat_regions.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/tools/api/region_server.hpp"
#include "pmukit/tools/measure/engine/meter.hpp"
#include "pmukit/tools/measure/metrics.hpp"

namespace pmukit {
namespace {

/// What a region has counted: on one thread, or on the CPUs while any thread was inside it.
struct RegionTally {
  std::uint64_t calls = 0;
  Nanoseconds time = 0;
  std::vector<Reading> counted;
  std::optional<int> thread;
};

[[noreturn]] void refuse_turns_in_regions() {
  bad_input(
      "--regions counts all events at once, and these do not fit on the counters together.\nCount fewer in each run; "
      "'pmukit events explain' shows what fits.");
}

/// Counts CPUs and boxes, and reads them whenever a region begins or ends.
class CpuRegions {
 public:
  CpuRegions(Attempt& attempt, const std::vector<std::vector<const Plan*>>& passes)
      : attempt_(attempt), machine_(attempt.host().machine()), meter_(attempt, passes, {}) {}

  Counts count(Subject& subject, const std::function<void()>& stop_marks) {
    std::unique_lock lock(mutex_);
    meter_.start();
    attempt_.commit();
    const Nanoseconds started = machine_.now();
    subject.release();
    for (bool ended = false; !ended;) {
      const Nanoseconds deadline = meter_.next_poll();
      lock.unlock();
      ended = subject.wait_until(deadline);
      if (ended) stop_marks();
      lock.lock();
      meter_.poll();
    }
    const Nanoseconds elapsed = machine_.now() - started;
    meter_.stop();
    return {meter_.readings(), elapsed, end_run(attempt_, subject)};
  }

  void mark(const std::string& path, bool begins) {
    const std::lock_guard lock(mutex_);
    Open& region = regions_[path];
    if (!begins && region.threads == 0) return;
    region.tally.calls += begins ? 0 : 1;
    if (begins ? region.threads++ > 0 : --region.threads > 0) return;
    meter_.poll();
    std::vector<Reading> now = meter_.readings();
    if (begins) {
      region.began = machine_.now();
      region.at_begin = std::move(now);
      return;
    }
    region.tally.time += machine_.now() - region.began;
    region.sums.resize(now.size());
    for (std::size_t i = 0; i < now.size(); ++i) region.sums[i] += now[i].value - region.at_begin[i].value;
  }

  /// A counter that fails its final check is void for every region.
  [[nodiscard]] RegionTally tally(const std::string& path) {
    const Open& region = regions_[path];
    RegionTally found{region.tally.calls, region.tally.time, meter_.readings()};
    for (std::size_t i = 0; i < found.counted.size(); ++i) {
      Reading& reading = found.counted[i];
      reading.value = region.sums.empty() ? 0 : region.sums[i];
      if (region.sums.empty() || region.threads > 0) reading.status = worse(reading.status, Status::not_counted);
    }
    return found;
  }

 private:
  struct Open {
    RegionTally tally;
    int threads = 0;
    Nanoseconds began = 0;
    std::vector<Reading> at_begin;
    std::vector<long double> sums;
  };

  Attempt& attempt_;
  Machine& machine_;
  Meter meter_;
  std::mutex mutex_;
  std::map<std::string, Open> regions_;
};

class RegionStat {
 public:
  RegionStat(Host& host, StatRequest request) : host_(host), request_(std::move(request)) {
    const std::string address = local_socket::fresh_name();
    listener_ = local_socket::listen_on(address);
    if (!listener_) refuse("cannot open a local socket for the regions: {}", error_text(errno));
    request_.where.subject.environment.emplace_back(regions::socket_variable, address);
    request_.steps.narrow = [this](Selection& selection, const Placement& placement) { narrow(selection, placement); };
    request_.steps.count = [this](auto&&... arguments) { return count(arguments...); };
  }

  Result run(RankOptions options) {
    options.as_process = true;
    Result result = stat_as_rank(host_, request_, options);
    if (per_thread_) amend_whole_run(result);
    add_tables(result);
    add_notes(result);
    return result;
  }

 private:
  /// The threads' core events would compete for the counters with the same events for the whole process.
  void narrow(Selection& selection, const Placement& placement) {
    per_thread_ = placement.is_process();
    selection_ = selection;
    metrics_ = select_metrics(host_, request_.groups, placement, selection_);
    if (!per_thread_) return;
    if (selection.has_box_events())
      selection.notes.emplace_back(
          "boxes know no threads, so they are counted for the whole run; -C counts them by region");
    selection_ = without_rows(selection, [](const Selection::Row& row) { return is_box_event(row.event); });
    selection = without_rows(selection, [](const Selection::Row& row) { return row.core != nullptr; });
  }

  Counts count(Attempt& attempt, std::span<const Track> tracks, Subject& subject, const CountOptions& options) {
    if (per_thread_) return count_threads(attempt, tracks, subject, options);
    if (host_.bus().dry_run()) return count_run(attempt, tracks, subject, options);
    if (attempt.route() == Route::perf) restrict_to_allowed_modes(host_, selection_);
    const auto passes = single_passes(tracks);
    if (!passes) refuse_turns_in_regions();
    CpuRegions cpus(attempt, *passes);
    regions::Server server(listener_,
                           {.on_mark = [&](const std::string& path, bool begins) { cpus.mark(path, begins); }});
    Counts counts = cpus.count(subject, [&] { stop_serving(server); });
    for (const regions::ThreadReport& report : reports_) {
      for (const auto& region : report.regions) {
        if (auto& tallies = tallies_of(region.path); tallies.empty()) tallies.push_back(cpus.tally(region.path));
      }
    }
    return counts;
  }

  Counts count_threads(Attempt& attempt, std::span<const Track> tracks, Subject& subject, const CountOptions& options) {
    Selection planned = selection_;
    const auto plan = ThreadPlan::of(attempt.plan(planned));
    if (!plan) refuse_turns_in_regions();
    // What the kernel will refuse is found before the command runs.
    if (!host_.bus().dry_run()) std::ignore = plan->open(host_.machine(), 0);
    regions::Server server(listener_, {.open_events = [&](int thread) { return plan->open(host_.machine(), thread); }});
    Counts counts = count_run(attempt, tracks, subject, options);
    stop_serving(server);
    selection_ = std::move(planned);
    for (const regions::ThreadReport& report : reports_) {
      const Scope scope = Scope::thread(static_cast<int>(report.number));
      for (const auto& region : report.regions) {
        const std::uint32_t lost = region.calls > 0 ? report.lost : UINT32_MAX;
        tallies_of(region.path)
            .push_back({region.calls, region.time, plan->readings(region.sums, lost, scope), report.thread});
      }
    }
    return counts;
  }

  /// A thread that comes later must be turned away, not left waiting.
  void stop_serving(regions::Server& server) {
    reports_ = server.finish();
    listener_ = Descriptor();
  }

  std::vector<RegionTally>& tallies_of(const std::string& path) {
    const auto [entry, is_new] = tallies_.try_emplace(path);
    if (is_new) order_.push_back(path);
    return entry->second;
  }

  void add_rows(Table& table, const std::string& path, const RegionTally& tally,
                std::span<const Reading> readings) const {
    for (const Reading& reading : readings) {
      const Event& event = selection_.rows[reading.event].event;
      table.rows.push_back({path, to_string(reading.scope), tally.calls, in_seconds(tally.time), event.name,
                            value_of(reading), to_string(reading.status), event.value_unit, tally.thread});
    }
  }

  void add_metric_rows(Table& table, const std::string& path, const RegionTally& sum, Nanoseconds longest) const {
    const double seconds = in_seconds(longest);
    for (const MetricValue& metric : metrics_.values(sum.counted, seconds)) {
      if (metric.scope.level == Scope::Level::thread) continue;  // Each would need its own time.
      table.rows.push_back({path,
                            to_string(metric.scope),
                            sum.calls,
                            seconds,
                            metric.name,
                            std::optional<long double>(metric.value),
                            metric.status_text(),
                            metric.unit,
                            {}});
    }
  }

  void add_tables(Result& result) const {
    Table each{"regions",
               {{"region"},
                {"scope"},
                {"calls", Show::count},
                {"seconds"},
                {"event"},
                {"value", Show::count},
                {"status", Show::sparse},
                {"unit", Show::sparse},
                {"tid", Show::hidden}}};
    Table totals{"region_totals", each.columns, {}, "Regions, each with those inside it"};
    Table metrics{.key = "region_metrics", .columns = each.columns, .in_csv = !request_.groups.names.empty()};
    metrics.columns[each.column("event")].name = "name";
    for (const std::string& path : order_) {
      RegionTally sum;
      Nanoseconds longest = 0;
      for (const RegionTally& tally : tallies_.at(path)) {
        const std::vector<Reading> readings = row_readings(selection_, tally.counted);
        add_rows(each, path, tally, readings);
        sum.counted.insert(sum.counted.end(), readings.begin(), readings.end());
        sum.calls += tally.calls;
        sum.time += tally.time;
        longest = std::max(longest, tally.time);
      }
      add_rows(totals, path, sum, totals_of(sum.counted));
      add_metric_rows(metrics, path, sum, longest);
    }
    each.in_terminal = each.rows.size() > totals.rows.size();
    for (Table* table : {&each, &totals, &metrics}) result.tables.push_back(std::move(*table));
  }

  /// Stat has not seen the core events, which only the threads count.
  void amend_whole_run(Result& result) const {
    const Selection cores = without_rows(selection_, [](const Selection::Row& row) { return row.core == nullptr; });
    for (Table& table : result.tables) {
      if (table.key == "events") {
        for (auto& row : encodings_table(cores).rows) table.rows.push_back(std::move(row));
      } else if (table.key.empty() && table.columns.at(0).name == "metric") {
        std::erase_if(table.rows, [&](const auto& row) { return row[table.column("value")].is_null(); });
      }
    }
  }

  void add_notes(Result& result) const {
    constexpr std::size_t enough = 20;
    std::vector<std::string> notes;
    if (reports_.empty()) notes.emplace_back("the command marked no region: it must call pmukit_region_begin");
    for (const regions::ThreadReport& report : reports_) {
      const std::string thread = fmt::format("thread{} (ID {})", report.number, report.thread);
      result.invalid = result.invalid || !report.mistake.empty() || report.lost != 0;
      if (!report.mistake.empty()) notes.push_back(fmt::format("{} stopped counting: {}", thread, report.mistake));
      if (report.lost != 0) notes.push_back(thread + " lost its counters to other users of the PMU");
      for (const auto& region : report.regions) {
        if (region.left_open && report.mistake.empty())
          notes.push_back(fmt::format("{} never ended its last call of '{}', which is left out", thread, region.path));
      }
    }
    notes.resize(std::min(notes.size(), enough));
    result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  }

  Host& host_;
  StatRequest request_;
  Descriptor listener_;
  Selection selection_;
  MetricSet metrics_;
  bool per_thread_ = true;
  std::vector<regions::ThreadReport> reports_;
  std::map<std::string, std::vector<RegionTally>> tallies_;
  std::vector<std::string> order_;
};

}  // namespace

Result stat_regions(Host& host, StatRequest request, const RankOptions& options) {
  if (request.where.subject.command.empty())
    bad_input("--regions needs a command after --, whose code marks the regions");
  if (request.repeat > 1 || request.method == Method::rerun)
    bad_input("--regions follows one run, so it cannot go with --repeat or --method rerun");
  if (request.interval && !request.where.cpus.empty()) bad_input("--regions with -C cannot go with -I");
  return RegionStat(host, std::move(request)).run(options);
}

}  // namespace pmukit
