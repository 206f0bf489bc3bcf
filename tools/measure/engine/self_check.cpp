#include "pmukit/tools/measure/engine/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/count.hpp"

namespace pmukit {
namespace {

constexpr std::array<std::uint64_t, 2> check_thresholds{min_latency_threshold, 1024};
constexpr long double hardly_any = 0.05;

/// One of the measured CPUs if we can run there, else another of their type.
CpuId cpu_for_check(Engine& engine, const Core& core) {
  const std::vector<CpuId> runnable = engine.host().machine().runnable_cpus();
  const auto among = [](const std::vector<CpuId>& cpus, CpuId cpu) {
    return std::binary_search(cpus.begin(), cpus.end(), cpu);
  };
  for (const auto* candidates : {&engine.placement().counted, &engine.placement().pinned, &core.cpus}) {
    for (const CpuId cpu : *candidates) {
      if (among(core.cpus, cpu) && (among(runnable, cpu) || engine.host().bus().dry_run())) return cpu;
    }
  }
  refuse("the self-check of load latency must run on one of the CPUs, and all are outside this cpuset");
}

/// Counts one event in user mode over loads that hit L1.
Reading count_on_trial(Engine& engine, const Core& core, Event event) {
  Host& host = engine.host();
  Placement placement{.pinned = {cpu_for_check(engine, core)}};
  if (!engine.placement().is_process()) placement.counted = placement.pinned;
  event.kernel = false;
  Selection selection;
  selection.add(event, &core);
  const std::vector<Track> tracks = engine.plan(selection, placement);
  engine.admit(tracks);
  const auto subject = launch(host, parse_workload("chase:4K", host.topology(), placement.pinned[0]), placement.pinned);
  return count_run(engine, selection, tracks, *subject, {.purpose = Purpose::trial}).readings.at(0);
}

}  // namespace

bool are_silent(const Selection& selection, std::span<const Reading> readings) {
  bool any = false;
  for (const Reading& reading : readings) {
    if (selection.events[reading.event].core == nullptr || !has_value(reading.status)) continue;
    if (reading.value != 0) return false;
    any = true;
  }
  return any;
}

SelfCheck check_counters_advance(Engine& engine, const Core& core) {
  engine.host().bus().comment("self-check: all counts are zero, so count the instructions of a workload");
  const Reading found = count_on_trial(engine, core, core.catalogue.resolve("instructions").at(0));
  if (!has_value(found.status) || found.value > 0) return {};
  return {Status::not_running,
          "the counters do not advance: a workload ran, and they saw no instruction of it. A hypervisor may be "
          "pretending that there is a PMU.\nUse bare metal, or give the guest a real virtual PMU."};
}

SelfCheck check_load_latency(Engine& engine, const Core& core) {
  Host& host = engine.host();
  std::array<Reading, check_thresholds.size()> found;
  for (std::size_t i = 0; i < found.size(); ++i) {
    host.bus().comment(fmt::format("self-check: loads that hit L1, at threshold {}", check_thresholds[i]));
    found[i] = count_on_trial(engine, core, core.catalogue.load_latency(check_thresholds[i]));
    if (interruption().signal != 0) return {Status::not_counted, "the self-check was interrupted"};
    if (!has_value(found[i].status))
      return {found[i].status,
              fmt::format("the self-check of load latency gave no count ({})", to_string(found[i].status))};
  }
  if (host.bus().dry_run()) return {};
  const bool passed = found[0].value > 0 && found[1].value <= found[0].value * hardly_any;
  return {passed ? Status::ok : Status::does_not_count,
          fmt::format("load latency {} its self-check: loads that hit L1 counted {} at threshold 3 and {} at 1024",
                      passed ? "passes" : "fails", std::llround(found[0].value), std::llround(found[1].value))};
}

}  // namespace pmukit
