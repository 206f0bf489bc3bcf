#include "pmukit/tools/profile/recorded_sweep.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/value_list.hpp"
#include "pmukit/tools/profile/reduction.hpp"
#include "pmukit/tools/results/latency_fit.hpp"

namespace pmukit {
namespace {

/// Wilson's 95% interval, which holds for shares near 0 and 1 too.
Share sampled_share(std::uint64_t part, std::uint64_t whole) {
  constexpr double z = 1.959964;
  const auto n = static_cast<double>(whole);
  const double share = static_cast<double>(part) / n;
  const double scale = 1 + z * z / n;
  const double centre = (share + z * z / (2 * n)) / scale;
  const double spread = z * std::sqrt(share * (1 - share) / n + z * z / (4 * n * n)) / scale;
  return {share, std::clamp(centre - spread, 0.0, share), std::clamp(centre + spread, share, 1.0)};
}

/// The samples have every latency, so no bin is wider than one cycle.
std::vector<LatencyFigure> summary_of(const Distribution& latencies, std::uint64_t recorded) {
  const std::uint64_t all = latencies.total();
  std::vector<CurvePoint> points;
  std::uint64_t slower = all;
  for (const auto& [latency, samples] : latencies.counts) {
    if (!points.empty() && points.back().threshold == latency) points.pop_back();
    if (latency > recorded + 1) points.push_back({latency - 1, slower, sampled_share(slower, all)});
    slower -= samples;
    points.push_back({latency, slower, sampled_share(slower, all)});
  }
  return LatencyFit(recorded, points).summary();
}

const ReducedEvent& only_load_event(const Reduction& reduction, const std::string& path) {
  std::vector<const ReducedEvent*> loads;
  std::vector<std::string> names;
  for (const ReducedEvent& event : reduction.events()) {
    if (event.has_latency() && event.totals.stores < event.totals.samples)
      names.push_back(loads.emplace_back(&event)->name);
  }
  if (loads.empty()) bad_input("{} has no samples with load latencies. Record some with --load-latency", path);
  if (loads.size() > 1) {
    bad_input("{} has several events with latencies, which are never pooled. Choose one with -e: {}", path,
              printable(join(names, ", ")));
  }
  return *loads[0];
}

std::vector<std::uint64_t> thresholds_from(const std::string& text, std::uint64_t recorded) {
  if (!text.empty() && !equal_ignoring_case(trim(text), "auto")) {
    return parse_value_list(text, "a load-latency threshold", 0, latency_threshold.max());
  }
  std::vector<std::uint64_t> values{recorded};
  for (std::uint64_t value = std::bit_ceil(std::max<std::uint64_t>(recorded + 1, 4)); value <= 1024; value *= 2)
    values.push_back(value);
  return values;
}

}  // namespace

Result sweep_profile(const std::string& path, const std::string& thresholds, const SampleChoice& choice) {
  Profiles profiles({path});
  const Reduction reduction(profiles, {.by = {}, .top = 0, .choice = choice});
  const ReducedEvent& event = only_load_event(reduction, path);
  const Distribution latencies = reduction.latencies(reduction.rows().at(0), event);
  const std::uint64_t recorded = latency_threshold.get(event.recorded->attr.config1);
  const std::uint64_t all = event.totals.samples;
  // Every sample passed the hardware's test, whatever latency it was then given.
  const auto slower = [&](std::uint64_t threshold) { return threshold == recorded ? all : latencies.above(threshold); };

  Result result{profiles.facts(), profiles.heading(), {}, profiles.notes(), profiles.simulated()};
  std::vector<CurvePoint> points;
  std::vector<CurveBin> bins{{recorded}};
  std::size_t too_low = 0;
  for (const std::uint64_t threshold : thresholds_from(thresholds, recorded)) {
    points.push_back({threshold});
    too_low += threshold < recorded ? 1 : 0;
    if (threshold >= recorded) points.back() = {threshold, slower(threshold), sampled_share(slower(threshold), all)};
    if (threshold <= recorded) continue;
    bins.back().to = threshold;
    bins.push_back({threshold});
  }
  if (too_low == points.size())
    bad_input("{} holds only loads slower than {} cycles; choose thresholds from there up", path, recorded);
  for (CurveBin& bin : bins) bin.share = sampled_share(slower(bin.from) - (bin.to ? slower(*bin.to) : 0), all);

  result.tables =
      latency_tables({recorded, points, bins, std::nullopt, "sampled loads"}, summary_of(latencies, recorded));
  for (std::size_t i = 0; i < too_low; ++i)
    result.tables[0].rows[i][result.tables[0].column("status")] = "not_recorded";
  result.heading.push_back(
      printable(fmt::format("{}: {} samples of loads slower than {} cycles", event.name, all, recorded)));
  result.facts.insert(result.facts.end(), {{"field", "ldlat"},
                                           {"method", "samples"},
                                           {"event", event.name},
                                           {"reference", Value::Map{{"threshold", recorded}, {"count", all}}}});
  if (too_low != 0)
    result.notes.push_back(
        fmt::format("loads of {} cycles or fewer were not recorded, so lower thresholds have no value", recorded));
  if (event.recorded->attr.freq != 0) {
    result.notes.emplace_back(
        "the samples were taken at a frequency, so each stretch of time weighs the same. Record with --period to weigh "
        "each load the same");
  }
  return result;
}

}  // namespace pmukit
