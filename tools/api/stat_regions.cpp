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
class CpuRegions final : public Instrument {
 public:
  CpuRegions(Engine& engine, const std::vector<std::vector<const Plan*>>& passes)
      : machine_(engine.host().machine()), meter_(engine, passes, {}) {}

  /// Called when the command has ended, before the counters stop.
  std::function<void()> stop_marks;

  void start() override {
    const std::lock_guard lock(mutex_);
    meter_.start();
  }

  void follow(Subject& subject) override {
    while (!subject.wait_until(next_poll())) {
      const std::lock_guard lock(mutex_);
      meter_.poll();
    }
    stop_marks();
  }

  std::vector<Reading> stop() override {
    meter_.stop();
    return meter_.readings();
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
  [[nodiscard]] RegionTally tally(const std::string& path, const std::vector<Reading>& whole_run) {
    const Open& region = regions_[path];
    RegionTally found{region.tally.calls, region.tally.time, whole_run};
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

  [[nodiscard]] Nanoseconds next_poll() {
    const std::lock_guard lock(mutex_);
    return meter_.next_poll();
  }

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
    request_.steps.narrow = [this](ChosenEvents& chosen, const Placement& placement) { narrow(chosen, placement); };
    request_.steps.count = [this](auto&&... arguments) { return count(arguments...); };
  }

  Result run(RankOptions options) {
    options.as_process = true;
    Result result = stat_as_rank(host_, request_, options);
    add_tables(result);
    add_notes(result);
    return result;
  }

 private:
  /// The threads' core events would compete for the counters with the same events for the whole process.
  void narrow(ChosenEvents& chosen, const Placement& placement) {
    per_thread_ = placement.is_process();
    selection_ = chosen.selection;
    metrics_ = chosen.metrics;
    if (!per_thread_) return;
    if (selection_.has_box_events())
      chosen.selection.notes.emplace_back(
          "boxes know no threads, so they are counted for the whole run; -C counts them by region");
    selection_.leave_out([](const Selected& one) { return is_box_event(one.event); });
    chosen.selection.leave_out([](const Selected& one) { return one.core != nullptr; });
  }

  Measurement count(Engine& engine, const Selection& selection, std::span<const Track> tracks, Subject& subject,
                    const CountOptions& options) {
    if (per_thread_) return count_threads(engine, selection, tracks, subject, options);
    if (host_.bus().dry_run()) return count_run(engine, selection, tracks, subject, options);
    selection_ = selection;
    const auto passes = single_passes(tracks);
    if (!passes) refuse_turns_in_regions();
    CpuRegions cpus(engine, *passes);
    regions::Server server(listener_,
                           {.on_mark = [&](const std::string& path, bool begins) { cpus.mark(path, begins); }});
    cpus.stop_marks = [&] { stop_serving(server); };
    Measurement whole_run = engine.run(selection, subject, cpus);
    for (const regions::ThreadReport& report : reports_) {
      for (const auto& region : report.regions) {
        if (auto& tallies = tallies_of(region.path); tallies.empty())
          tallies.push_back(cpus.tally(region.path, whole_run.readings));
      }
    }
    return whole_run;
  }

  Measurement count_threads(Engine& engine, const Selection& selection, std::span<const Track> tracks, Subject& subject,
                            const CountOptions& options) {
    Selection planned = selection_;
    const auto plan = ThreadPlan::of(engine.plan(planned));
    if (!plan) refuse_turns_in_regions();
    engine.admit({});
    // What the kernel will refuse is found before the command runs.
    if (!host_.bus().dry_run()) std::ignore = plan->open(host_.machine(), 0);
    regions::Server server(listener_, {.open_events = [&](int thread) { return plan->open(host_.machine(), thread); },
                                       .not_by_rdpmc = plan->not_by_rdpmc()});
    Measurement whole_run = count_run(engine, selection, tracks, subject, options);
    stop_serving(server);
    selection_ = std::move(planned);
    for (const regions::ThreadReport& report : reports_) {
      const Scope scope = Scope::thread(static_cast<int>(report.number));
      for (const auto& region : report.regions) {
        const std::uint32_t lost = region.calls > 0 ? report.lost : UINT32_MAX;
        std::vector<Reading> readings = plan->readings(region.sums, lost, scope);
        engine.judge(selection_, readings);
        tallies_of(region.path).push_back({region.calls, region.time, std::move(readings), report.thread});
      }
    }
    return whole_run;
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

  static void add_rows(ReadingTable& table, const std::string& path, const RegionTally& tally,
                       std::span<const Reading> readings) {
    const Value::Map region{
        {"region", path}, {"calls", tally.calls}, {"seconds", in_seconds(tally.time)}, {"tid", tally.thread}};
    for (const Reading& reading : readings) table.add(reading, region);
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

  static std::vector<Column> columns(const char* what) {
    return {{"region"},
            {"scope"},
            {"calls", Show::count},
            {"seconds"},
            {what},
            {"value", Show::count},
            {"status", Show::sparse},
            {"unit", Show::sparse},
            {"tid", Show::hidden}};
  }

  void add_tables(Result& result) const {
    ReadingTable each({"regions", columns("event")}, selection_.labels());
    ReadingTable totals({"region_totals", columns("event"), {}, "Regions, each with those inside it"},
                        selection_.labels());
    Table metrics{.key = "region_metrics", .columns = columns("name"), .in_csv = !metrics_.groups.empty()};
    bool has_parts = false;
    for (const std::string& path : order_) {
      RegionTally sum;
      Nanoseconds longest = 0;
      for (const RegionTally& tally : tallies_.at(path)) {
        const std::vector<Reading> readings = shown_readings(selection_, tally.counted);
        add_rows(each, path, tally, readings);
        sum.counted.insert(sum.counted.end(), readings.begin(), readings.end());
        sum.calls += tally.calls;
        sum.time += tally.time;
        longest = std::max(longest, tally.time);
      }
      const std::vector<Reading> sums = totals_of(without_siblings(sum.counted, selection_.siblings));
      add_rows(totals, path, sum, sums);
      add_metric_rows(metrics, path, sum, longest);
      has_parts = has_parts || sum.counted.size() > sums.size();
      for (const Reading& total : sums) result.invalid = result.invalid || total.status > Status::not_counted;
    }
    result.tables.push_back(std::move(each).finish());
    result.tables.back().in_terminal = has_parts;
    result.tables.push_back(std::move(totals).finish());
    result.tables.push_back(std::move(metrics));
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
