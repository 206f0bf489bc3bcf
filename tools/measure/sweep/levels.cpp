#include "pmukit/tools/measure/sweep/levels.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds time_per_level = 20 * millisecond;

/// A measured one, if we can run there.
std::optional<CpuId> cpu_for_levels(Engine& engine, const Core& core) {
  const std::vector<CpuId> runnable = engine.host().machine().runnable_cpus();
  const auto among = [](const std::vector<CpuId>& cpus, CpuId cpu) {
    return std::binary_search(cpus.begin(), cpus.end(), cpu);
  };
  for (const auto* candidates : {&engine.placement().measured(), &core.cpus}) {
    for (const CpuId cpu : *candidates) {
      if (among(core.cpus, cpu) && among(runnable, cpu) && !among(engine.placement().conditions.load, cpu)) return cpu;
    }
  }
  return std::nullopt;
}

double ns_per_iteration(Engine& engine, const std::string& workload, CpuId cpu) {
  Host& host = engine.host();
  const auto subject = launch(host, parse_workload(workload, host.topology(), cpu), {&cpu, 1}, time_per_level);
  Instrument nothing;
  const auto timing = engine.run({}, *subject, nothing, Purpose::trial).outcome.workload;
  const auto time = timing ? timing->ns_per_iteration() : std::nullopt;
  if (!time || interruption().signal != 0) refuse("{} did not get to run", workload);
  return *time;
}

std::vector<LevelLatency> time_levels(Engine& engine, CpuId cpu) {
  const auto cache = [&](int level) { return engine.host().topology().cache_bytes(cpu, level); };
  constexpr std::uint64_t quick_to_link = std::uint64_t{1} << 30;
  const std::uint64_t last_level = std::max(cache(2), cache(3));
  std::vector<std::pair<const char*, std::string>> chases{{"L1", "l1-chase"}, {"L2", "l2-chase"}};
  if (cache(3) > 2 * cache(2))
    chases.emplace_back("L3", fmt::format("l3-chase:{}", std::min(4 * cache(2), cache(2) + cache(3) / 2)));
  chases.emplace_back("memory",
                      fmt::format("dram-chase:{}", std::max(std::min(8 * last_level, quick_to_link), 3 * last_level)));
  // Each addition of the chain takes one cycle on every core, which makes it a clock.
  const double ns_per_cycle = ns_per_iteration(engine, "add-chain", cpu) / kernel_named("add-chain").shape.cycles;
  std::vector<LevelLatency> levels;
  levels.reserve(chases.size());
  for (const auto& [name, chase] : chases)
    levels.push_back({name, ns_per_iteration(engine, chase, cpu) / ns_per_cycle});
  return levels;
}

}  // namespace

std::vector<LevelLatency> measure_levels(Engine& engine, const Core& core) {
  try {
    const auto cpu = cpu_for_levels(engine, core);
    if (!cpu) refuse("no core of this type is in our cpuset");
    return time_levels(engine, *cpu);
  } catch (const Error& error) {
    engine.note(
        fmt::format("the modes have no names, since this machine's latencies could not be timed: {}", error.what()));
    return {};
  }
}

std::string nearest_level(std::span<const LevelLatency> levels, double cycles) {
  const auto nearest = std::min_element(levels.begin(), levels.end(), [&](const auto& a, const auto& b) {
    return std::abs(a.cycles - cycles) < std::abs(b.cycles - cycles);
  });
  return nearest != levels.end() ? nearest->name : "";
}

}  // namespace pmukit
