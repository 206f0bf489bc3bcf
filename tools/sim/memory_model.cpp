#include "pmukit/tools/sim/memory_model.hpp"

#include <algorithm>
#include <cmath>

namespace pmukit::sim {
namespace {

constexpr std::uint64_t page = 4096;  // Also the distance between the lines of the modelled sets.
constexpr std::size_t sampled_loads = 4096;
constexpr double overlapping_misses = 10;

class LruSets {
 public:
  LruSets(std::uint64_t entries, int ways)
      : ways_(ways), sets_(std::max<std::uint64_t>(entries / ways, 1)), tags_(sets_ * ways) {}

  bool hit(std::uint64_t key) {
    const auto set = tags_.begin() + static_cast<std::ptrdiff_t>(key % sets_ * ways_);
    const auto way = std::find(set, set + ways_ - 1, key + 1);
    const bool found = *way == key + 1;
    std::copy_backward(set, way, way + 1);
    *set = key + 1;
    return found;
  }

 private:
  int ways_;
  std::uint64_t sets_;
  std::vector<std::uint64_t> tags_;
};

/// Where each modelled line is found on the second lap. With LRU and a cycle, the order within a lap does not matter.
std::vector<Source> cache_outcomes(const CoreSpec& core, const Loop& loop) {
  std::vector<LruSets> caches;
  for (const CacheSpec& cache : core.caches) caches.emplace_back(cache.bytes / page, cache.ways);
  std::vector<Source> sources;
  for (int lap = 0; lap < 2; ++lap) {
    sources.clear();
    for (std::uint64_t offset = 0; offset < loop.bytes; offset += std::max(loop.stride, page)) {
      std::size_t level = 0;
      while (level < caches.size() && !caches[level].hit(offset / page)) ++level;
      sources.push_back(level < caches.size()    ? Source(level)
                        : loop.sockets_away != 0 ? Source::remote_dram
                                                 : Source::local_dram);
    }
  }
  return sources;
}

std::uint32_t source_latency(const Spec& spec, const CoreSpec& core, const Surroundings& surroundings, Source source,
                             Random& random) {
  if (source < Source::l3) return core.caches[static_cast<std::size_t>(source)].latency;
  const int in_uncore = core.caches[2].latency;
  const int described = source == Source::l3           ? in_uncore
                        : source == Source::local_dram ? spec.dram_latency
                                                       : spec.remote_latency;
  const auto usual =
      std::lround((described + in_uncore * (surroundings.uncore_slowdown - 1)) * surroundings.ghz / spec.ghz);
  const auto longest_wait = source == Source::l3 ? 0 : std::lround(2 * surroundings.queue_ns * surroundings.ghz);
  return usual - usual / 16 + random.below(usual / 8 + 1) + (longest_wait > 0 ? random.below(longest_wait + 1) : 0);
}

/// A walk costs about one access to the level, from L2 on, that holds the page tables.
std::uint32_t walk_latency(const Spec& spec, const CoreSpec& core, const Loop& loop) {
  const std::uint64_t tables = loop.bytes / loop.page_bytes * 8;
  return tables <= core.caches[1].bytes / 2 ? 10 : tables <= core.caches[2].bytes / 2 ? 25 : spec.dram_latency;
}

void add_access(LoopModel& model, const Load& access, std::uint32_t walk, double weight) {
  Signals& sum = model.per_iteration;
  const bool is_load = sum[Signal::loads] > 0;
  const auto level = static_cast<int>(access.source);
  const int levels_filled = model.loop.non_temporal ? 0 : level;
  if (levels_filled > 0) sum[Signal::l1_fills] += weight;
  if (levels_filled > 1) sum[Signal::l2_fills] += weight;
  if (levels_filled > 2) sum[Signal::dram_reads] += weight;
  if (model.loop.non_temporal || (level > 2 && sum[Signal::stores] > 0)) sum[Signal::dram_writes] += weight;
  if (access.walked) sum[Signal::walks] += weight;
  if (access.walked) sum[Signal::walk_cycles] += weight * walk;
  // Hits and misses alternate among the signals, level by level.
  for (int passed = 0; is_load && passed <= std::min(level, 2); ++passed) {
    sum[Signal(static_cast<int>(Signal::l1_hits) + 2 * passed + (passed < level ? 1 : 0))] += weight;
  }
  const double wait = access.latency / (model.loop.pattern == Pattern::chase ? 1 : overlapping_misses);
  sum[Signal::stall_cycles] += weight * std::max(wait - model.loop.cycles, 0.0);
}

LoopModel steady_state(const Spec& spec, const CoreSpec& core, const Loop& loop, const Surroundings& surroundings) {
  LoopModel model{.loop = loop, .per_iteration = loop.code, .surroundings = surroundings};
  if (loop.pattern == Pattern::none) {
    model.per_iteration[Signal::l1_hits] = loop.code[Signal::loads] - loop.code[Signal::modified_hits];
    if (loop.code[Signal::loads] > 0)
      model.loads.push_back({.latency = static_cast<std::uint32_t>(core.caches[0].latency)});
  } else {
    const std::uint64_t mapped = loop.page_bytes;
    const std::vector<Source> sources = cache_outcomes(core, loop);
    const std::uint64_t elements = loop.bytes / loop.stride;
    const std::uint32_t walk = walk_latency(spec, core, loop);
    LruSets tlb(core.tlb_entries, 4);
    Random random(loop.bytes);
    constexpr std::size_t warm_up = 4 * sampled_loads;
    for (std::size_t i = 0; i < warm_up + sampled_loads; ++i) {
      const bool scattered = loop.pattern == Pattern::chase && loop.stride < page;
      Load access{.offset = (scattered ? random.below(elements) : i % elements) * loop.stride};
      access.walked =
          !tlb.hit(access.offset / mapped) && loop.bytes / mapped > static_cast<std::uint64_t>(core.tlb_entries);
      if (i < warm_up) continue;
      access.source = sources[(i - warm_up) * sources.size() / sampled_loads];
      access.latency = source_latency(spec, core, surroundings, access.source, random) + (access.walked ? walk : 0);
      add_access(model, access, walk, 1.0 / sampled_loads);
      if (loop.code[Signal::loads] > 0) model.loads.push_back(access);
    }
  }
  model.per_iteration[Signal::cycles] = loop.cycles + model.per_iteration[Signal::stall_cycles];
  return model;
}

}  // namespace

LoopModel model_loop(const Spec& spec, const CoreSpec& core, const Loop& loop, const Surroundings& surroundings) {
  Loop any_length = loop;
  any_length.iterations = 0;
  if (!core.last_model || core.last_model->loop != any_length || core.last_model->surroundings != surroundings)
    core.last_model = std::make_shared<const LoopModel>(steady_state(spec, core, any_length, surroundings));
  LoopModel model = *core.last_model;
  model.loop = loop;
  return model;
}

double queue_wait_ns(double bytes_per_second) {
  constexpr double service_ns = 10;
  constexpr double use_at_saturation = 0.95;
  const double use = use_at_saturation * std::min(bytes_per_second / saturated_bytes_per_second, 1.0);
  return service_ns * use / (1 - use);
}

}  // namespace pmukit::sim
