#include "pmukit/tools/measure/sweep/sweep.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/value_list.hpp"
#include "pmukit/tools/measure/engine/conditions/clock_watch.hpp"
#include "pmukit/tools/measure/engine/self_check.hpp"
#include "pmukit/tools/measure/sweep/answers.hpp"
#include "pmukit/tools/measure/sweep/sampler.hpp"
#include "pmukit/tools/measure/sweep/search.hpp"
#include "pmukit/tools/results/curve.hpp"
#include "pmukit/topology/nominal_clock.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds workload_rounds = 50;

/// What is swept. Shares are relative to the first value.
struct Axis {
  std::string field;  ///< Empty for the load-latency threshold.
  std::vector<std::uint64_t> values;
  bool searches = false;
  bool shows_reference = true;
  const Core* core = nullptr;
  Selection selection;  ///< Its first events are those of the values.
};

void choose_values(Axis& axis, const SweepRequest& request) {
  if (request.over.empty() != request.event.empty()) bad_input("-e EVENT and --over FIELD=LIST go together");
  if (!request.over.empty()) {
    const std::size_t equals = request.over.find('=');
    if (!request.thresholds.empty()) bad_input("give --thresholds or --over, not both");
    if (equals == std::string::npos || equals == 0)
      bad_input("--over takes FIELD=LIST, such as cmask=1..10, not '{}'", request.over);
    axis.field = lower(trim(request.over.substr(0, equals)));
    axis.values = parse_value_list(request.over.substr(equals + 1), axis.field, 0, UINT64_MAX);
    return;
  }
  axis.searches = equal_ignoring_case(trim(request.thresholds), "auto");
  if (axis.searches && request.method == Method::rerun)
    bad_input("--thresholds auto searches within a run, so it needs --method slice");
  axis.values = axis.searches
                    ? search_thresholds()
                    : parse_value_list(request.thresholds.empty() ? "4..1024:x2" : request.thresholds,
                                       "a load-latency threshold", min_latency_threshold, latency_threshold.max());
  axis.shows_reference = axis.values[0] == min_latency_threshold;
  if (!axis.shows_reference) axis.values.insert(axis.values.begin(), min_latency_threshold);
}

void choose_events(Axis& axis, Host& host, const SweepRequest& request, const Placement& placement) {
  const std::vector<const Core*> cores = cores_of(host, placement);
  axis.core = cores[0];
  if (axis.field.empty()) {
    expect_pmu(host, *axis.core);
    if (!axis.core->pmu.latency) {
      refuse(
          "{} has no load-latency facility that pmukit knows: it is in Intel's big cores from Nehalem on, and in E "
          "cores from Gracemont on.\nTry --machine sim:haswell-ep, or sweep another event with -e and --over.",
          host.title());
    }
  } else {
    const Selection typed = select_events(host, split_events(request.event), placement);
    if (typed.events.size() != 1)
      bad_input("--over sweeps one event on one type of core, and '{}' stands for {}", request.event,
                typed.counters().size());
    if (typed.events[0].core != nullptr) axis.core = typed.events[0].core;
  }
  if (cores.size() > 1 && axis.field.empty()) {
    if (!placement.is_process())
      bad_input("these CPUs have cores of several types, whose latencies are never pooled. Choose one type with -C");
    axis.selection.notes.push_back(
        fmt::format("only the process's time on {} is counted; -C chooses the type of core", axis.core->pmu.perf_name));
  }
  for (const std::uint64_t value : axis.values) {
    const Catalogue& catalogue = axis.core->catalogue;
    const Event event =
        axis.field.empty() ? catalogue.load_latency(value) : catalogue.with_field(request.event, axis.field, value);
    axis.selection.add(event, event.unit == core_unit ? axis.core : nullptr);
  }
}

class Sweep {
 public:
  Sweep(Engine& engine, const SweepRequest& request, Axis axis)
      : engine_(engine),
        request_(request),
        axis_(std::move(axis)),
        points_(plan_points()),
        sampler_(engine, axis_.selection, points_) {}

  Result run() && {
    engine_.admit({&points_, 1});
    check_ = engine_.self_check(*axis_.core);
    if (is_latency()) {
      engine_.circumstances().show_clocks();
      engine_.circumstances().show_timing();
    }
    if (check_.status == Status::ok) sample();
    if (tsc_hz_) take_clock_point();
    return result();
  }

 private:
  [[nodiscard]] bool is_latency() const { return axis_.field.empty(); }
  [[nodiscard]] bool is_sliced() const { return request_.method == Method::slice; }
  [[nodiscard]] Nanoseconds slice_length() const {
    return request_.slice.value_or(axis_.searches ? millisecond : 2 * millisecond);
  }

  Track plan_points() {
    // Unhalted cycles make slices comparable even if the CPU idles in some; perf has the running time for that.
    const bool with_cycles = is_latency() && is_sliced() && engine_.route() != Route::perf &&
                             engine_.core_tracks().is_fixed_counter_free(*axis_.core, engine_.placement().counted, 1);
    engine_.apply_thread_filter(axis_.selection);
    std::vector<std::size_t> events(1);
    if (with_cycles) {
      Event cycles = axis_.core->catalogue.resolve("cycles").at(0);
      cycles.counters = 0;
      cycles.kernel = axis_.selection.events[0].event.kernel;
      events.push_back(axis_.selection.add(cycles, axis_.core));
      axis_.selection.events.back().shown = false;
    }
    Track points(axis_.values.size());
    for (std::size_t point = 0; point < points.size(); ++point) {
      events[0] = point;
      for (Track& track : engine_.plan(axis_.selection, engine_.placement(), events))
        points[point].append(std::move(track.at(0)));
    }
    if (tsc_hz_) points.push_back(plan_clock_point());
    return points;
  }

  /// A plain user cannot read APERF, but can count cycles against reference cycles, whose rate this gives.
  [[nodiscard]] std::optional<double> rate_for_clock_point() const {
    Host& host = engine_.host();
    std::optional<double> hz;
    if (!is_latency() || !is_sliced() || engine_.route() != Route::perf || perf_offers_core_clock(host.machine()))
      return hz;
    std::ignore = host.machine().with_cpuid(host.machine().runnable_cpus().front(),
                                            [&](const Cpuid& cpuid) { hz = nominal_hertz(cpuid, host.model().brand); });
    return hz;
  }

  /// They get a slice of their own in each round, since load latency must not share the general counters.
  Plan plan_clock_point() {
    std::vector<std::size_t> events;
    for (const char* name : {"cycles:u", "ref-cycles:u"}) {
      Event event = axis_.core->catalogue.resolve(name).at(0);
      event.group = 1;
      events.push_back(axis_.selection.add(event, axis_.core));
      axis_.selection.events.back().shown = false;
    }
    return engine_.plan(axis_.selection, engine_.placement(), events).at(0).at(0);
  }

  void take_clock_point() {
    const std::size_t point = axis_.values.size();
    const Slice& total = sampler_.rounds().total(point);
    if (tsc_hz_ && has_value(sampler_.status(point)) && total.count > 0 && total.exposure > 0)
      engine_.circumstances().offer_core_hz(*tsc_hz_ * total.count / total.exposure);
  }

  void sample() {
    const Nanoseconds time_for_rounds = std::max(second, workload_rounds * slice_length() * std::ssize(points_));
    const auto launch_subject = [&] {
      return engine_.launch(is_sliced() ? std::optional(time_for_rounds) : std::nullopt);
    };
    RoundSampler::StandIns search;
    if (axis_.searches) {
      search = [&](const Rounds& rounds) {
        std::vector<std::size_t> measured = stand_ins(axis_.values, rounds);
        if (tsc_hz_) measured.push_back(measured.size());
        return measured;
      };
    }
    engine_.host().bus().comment("the first round; each has its own random order");
    for (int repeat = 0; repeat < request_.repeat && interruption().signal == 0; ++repeat) {
      if (is_sliced()) {
        sampler_.slice(*launch_subject(), slice_length(), search);
      } else {
        sampler_.rerun(launch_subject);
      }
      if (engine_.host().bus().dry_run()) break;
    }
  }

  [[nodiscard]] bool too_short() const { return sampler_.rounds().size() < (is_sliced() ? fewest_rounds : 1); }

  [[nodiscard]] Status status_of(std::size_t point) const {
    const Status own = worse(check_.status, sampler_.status(point));
    if (!has_value(own)) return own;
    if (too_short() || sampler_.rounds().total(point).exposure <= 0) return Status::too_short;
    if (!is_latency()) return is_sliced() ? Status::estimated : own;
    return sampler_.rounds().total(0).count > 0 ? worse(own, sampler_.status(0)) : Status::too_short;
  }

  [[nodiscard]] std::optional<Share> share_of(std::size_t point,
                                              std::optional<std::size_t> minus = std::nullopt) const {
    const bool valid =
        has_value(status_of(0)) && has_value(status_of(point)) && has_value(status_of(minus.value_or(0)));
    return valid ? sampler_.rounds().share(point, minus) : std::nullopt;
  }

  /// Of a user's assembly, whose timing counts them as its iterations; 1 for any other subject.
  [[nodiscard]] long double copies_per_run() const {
    const auto& timing = engine_.circumstances().timing();
    if (!request_.where.subject.assembly || !timing) return 1;
    return static_cast<long double>(timing->sum.iterations) / timing->runs;
  }

  [[nodiscard]] CurvePoint point_at(std::size_t point) const {
    CurvePoint found{axis_.values[point], std::nullopt, share_of(point), status_of(point)};
    // Tagged loads are a sample anyway, so their count is given as it was taken.
    if (has_value(found.status))
      found.count =
          is_latency() ? sampler_.rounds().total(point).count : sampler_.count_per_run(point) / copies_per_run();
    return found;
  }

  [[nodiscard]] std::vector<std::size_t> shown_points() const {
    std::vector<std::size_t> shown;
    const auto measured = axis_.searches ? stand_ins(axis_.values, sampler_.rounds()) : std::vector<std::size_t>();
    for (std::size_t point = 0; point < axis_.values.size(); ++point) {
      if (!axis_.searches || measured[point] == point) shown.push_back(point);
    }
    return shown;
  }

  [[nodiscard]] Figure figure_of(const CurvePoint& point) const {
    Figure figure{.name = is_latency() ? "load-latency" : request_.event, .value = point.count};
    figure.status = to_string(point.status);
    figure.threshold = point.threshold;
    if (!point.share) return figure;
    figure.share = point.share->value;
    figure.low = point.share->low;
    figure.high = point.share->high;
    return figure;
  }

  void add_tables(Result& result) const {
    const std::vector<std::size_t> shown = shown_points();
    std::vector<CurvePoint> points;
    std::vector<CurveBin> bins;
    for (std::size_t i = 0; i < shown.size(); ++i) {
      const auto next = i + 1 < shown.size() ? std::optional(shown[i + 1]) : std::nullopt;
      if (i > 0 || axis_.shows_reference) points.push_back(point_at(shown[i]));
      if (is_latency())
        bins.push_back({axis_.values[shown[i]], next ? std::optional(axis_.values[*next]) : std::nullopt,
                        share_of(shown[i], next)});
      result.invalid = result.invalid || is_invalid(status_of(shown[i]));
    }
    for (const CurvePoint& point : points) result.figures.push_back(figure_of(point));
    if (is_latency()) {
      add_latency_answers(result, {axis_.values[0], points, bins, engine_.circumstances().core_hz(), "tagged loads"});
    } else {
      result.tables = {points_table(points), bins_table(bins)};
      result.tables[0].title = fmt::format("Count at each value of {}, and its share of that at {}, with 95% intervals",
                                           axis_.field, axis_.values[0]);
      result.tables[0].bar = "share";
    }
    if (axis_.searches && !result.invalid) {
      const std::vector<Mode> modes = find_modes(axis_.values, sampler_.rounds());
      const auto levels = modes.empty() ? std::vector<LevelLatency>() : measure_levels(engine_, *axis_.core);
      add_modes(result, modes, axis_.values, levels, engine_.circumstances().core_hz());
    }
    result.tables.push_back(encodings_table(axis_.selection));
  }

  [[nodiscard]] Result result() const {
    const std::size_t rounds = sampler_.rounds().size();
    const double seconds = in_seconds(sampler_.elapsed());
    Result result{.command_status = sampler_.exit_status()};
    result.facts = {{"field", is_latency() ? "ldlat" : axis_.field},
                    {"method", is_sliced() ? "slice" : "rerun"},
                    {"rounds", rounds},
                    {"seconds", seconds},
                    {"time_share", sampler_.time_share()},
                    {"seed", engine_.host().options().seed},
                    {"reference", Value::Map{{"threshold", axis_.values[0]}, {"count", point_at(0).count}}},
                    {"self_check", check_.finding},
                    {"exit_status", sampler_.exit_status()}};
    result.heading = {
        fmt::format("{} round{} in {:.3f} s, {}", rounds, rounds == 1 ? "" : "s", seconds,
                    is_sliced() ? fmt::format("in slices of {} ms", static_cast<double>(slice_length()) / millisecond)
                                : "a run for each value")};
    add_tables(result);
    if (const auto left_out = sampler_.note()) result.notes.push_back(*left_out);
    if (check_.status != Status::ok) return result;
    if (too_short()) {
      result.notes.push_back(
          is_sliced() ? fmt::format("the run is too short: it gave {} whole rounds, and intervals need {}.\nRun for "
                                    "longer, or use --repeat, fewer values, a shorter --slice or --method rerun.",
                                    rounds, fewest_rounds)
                      : "the sweep ended before every value had had its run");
    } else if (is_latency() && sampler_.rounds().total(0).count == 0) {
      result.notes.emplace_back("no load was tagged: too little ran in user mode while the counters did");
    } else if (std::any_of(result.figures.begin(), result.figures.end(),
                           [](const Figure& point) { return point.status == to_string(Status::too_short); })) {
      result.notes.emplace_back(
          "too few slices saw the program at work: it is mostly idle or elsewhere, or works in a few bursts.\nRun for "
          "longer, or use --repeat, fewer values, a shorter --slice or --method rerun.");
    } else if (rounds == 1) {
      result.notes.emplace_back("one run per value gives no intervals; use --repeat");
    }
    return result;
  }

  Engine& engine_;
  const SweepRequest& request_;
  Axis axis_;
  std::optional<double> tsc_hz_ = rate_for_clock_point();  // If there is one, the last point counts the clock.
  Track points_;
  RoundSampler sampler_;
  SelfCheck check_;
};

}  // namespace

Result sweep(Host& host, const SweepRequest& request) {
  if (request.repeat < 1 || request.repeat > max_repeats) bad_input("--repeat must be from 1 to {}", max_repeats);
  Axis axis;
  choose_values(axis, request);
  const Placement placement = place(host, request.where);
  choose_events(axis, host, request, placement);
  return measure(host, request.where, placement, axis.selection,
                 [&](Engine& engine) { return Sweep(engine, request, axis).run(); });
}

}  // namespace pmukit
