#include "pmukit/tools/workloads/workload.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/random.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t line_bytes = 64;
constexpr std::uint64_t smallest_workload = 4096;
constexpr std::uint64_t largest_workload = std::uint64_t{64} << 30;

/// Sattolo's shuffle, which gives one cycle through all elements.
void link_in_random_cycle(char* begin, std::uint64_t elements, std::uint64_t stride) {
  const auto next = [&](std::uint64_t i) -> char*& { return *reinterpret_cast<char**>(begin + i * stride); };
  Random random(elements);
  for (std::uint64_t i = elements - 1; i > 0; --i) std::swap(next(i), next(random.below(i)));
}

struct CacheSizes {
  std::uint64_t l1, l2, l3;
};

CacheSizes cache_sizes(const Topology& topology, CpuId cpu) {
  const auto cache = [&](int level, std::uint64_t usual) {
    const std::uint64_t bytes = topology.cache_bytes(cpu, level);
    return bytes != 0 ? bytes : usual;
  };
  return {cache(1, 32 << 10), cache(2, 256 << 10), cache(3, 8 << 20)};
}

std::uint64_t usual_size(const Kernel& kernel, const Topology& topology, CpuId cpu) {
  const auto [l1, l2, l3] = cache_sizes(topology, cpu);
  switch (kernel.footprint) {
    case Footprint::page:
      return smallest_workload;
    case Footprint::l2:
      return std::min(4 * l1, l2 / 2);
    case Footprint::l3:
      if (8 * l2 > topology.cache_bytes(cpu, 3)) refuse("{} needs an L3 of at least 8 times L2", kernel.name);
      return 4 * l2;
    case Footprint::beyond_l3:
      return 4 * l3;
    case Footprint::far_beyond_l3:
      return 8 * l3;
    case Footprint::beyond_tlb:  // 16 times a second-level TLB of 2048 entries.
      return 128 << 20;
    case Footprint::within_huge_tlb:  // Half of the 32 entries that the oldest cores have for huge pages.
      return 16 * huge_page_bytes;
  }
  return 0;
}

/// The last core of the package that has the same type and an L2 of its own.
CpuId partner_of(const Kernel& kernel, const Topology& topology, CpuId id) {
  const Cpu& cpu = topology.cpu(id);
  const auto shares_l2 = [&](CpuId other) {
    return std::any_of(topology.caches.begin(), topology.caches.end(), [&](const Cache& cache) {
      const auto has = [&](CpuId one) { return std::count(cache.cpus.begin(), cache.cpus.end(), one) > 0; };
      return cache.level == 2 && has(id) && has(other);
    });
  };
  const auto found = std::find_if(topology.cpus.rbegin(), topology.cpus.rend(), [&](const Cpu& other) {
    return other.package == cpu.package && other.core != cpu.core && other.type == cpu.type && !shares_l2(other.id);
  });
  if (found == topology.cpus.rend()) refuse("{} needs a second core on the same socket", kernel.name);
  return found->id;
}

/// Clears the first word whenever it is set, and keeps writing a line that lies well apart.
void be_partner(const std::stop_token& stop, char* memory) {
  const std::atomic_ref<std::uint64_t> shared(*reinterpret_cast<std::uint64_t*>(memory));
  const std::atomic_ref<std::uint64_t> own(*reinterpret_cast<std::uint64_t*>(memory + 1024));
  for (std::uint64_t turn = 0; !stop.stop_requested(); ++turn) {
    if (shared.load(std::memory_order_relaxed) != 0) shared.store(0, std::memory_order_relaxed);
    own.store(turn, std::memory_order_relaxed);
  }
}

}  // namespace

std::uint64_t parse_workload_size(std::string_view text) {
  return parse_size(text, "a workload's size", smallest_workload, largest_workload) / line_bytes * line_bytes;
}

Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu) {
  const std::size_t colon = text.find(':');
  std::vector<std::string> names{"mixed"};
  for (const Kernel& kernel : built_in_kernels()) names.emplace_back(kernel.name);
  const std::size_t choice = parse_choice(text.substr(0, colon), "a workload", names);
  const Kernel* kernel = choice == 0 ? &kernel_named("chase") : &built_in_kernels()[choice - 1];
  const std::uint64_t stride = kernel->shape.stride;
  const std::uint64_t asked = colon == std::string_view::npos ? usual_size(*kernel, topology, cpu)
                                                              : parse_workload_size(text.substr(colon + 1));
  const std::uint64_t bytes = asked / stride * stride;
  if (choice != 0) {
    const std::uint64_t lap = kernel->shape.pattern == Pattern::none ? 1 : bytes / stride;
    const CpuId partner = kernel->has_partner ? partner_of(*kernel, topology, cpu) : -1;
    return {{{kernel, bytes, std::max(kernel->iterations, lap), partner}}};
  }
  const auto [l1, l2, l3] = cache_sizes(topology, cpu);
  const Kernel* chase = kernel;
  // About 10 microseconds in each of L1, L2, L3 and memory, for about a second in all.
  return {{{chase, l1 / 4, 6000}, {chase, l2 / 2, 2000}, {chase, std::min(4 * l2, l3 / 2), 500}, {chase, bytes, 100}},
          25'000};
}

Program to_program(const Workload& workload) {
  Program program{.repeats = workload.repeats};
  for (const Workload::Part& part : workload.parts) {
    Loop& loop = program.loops.emplace_back(part.kernel->shape);
    loop.bytes = part.bytes;
    loop.iterations = part.iterations;
  }
  return program;
}

class NativeWorkload::Memory {
 public:
  explicit Memory(const Workload::Part& part) {
    const Kernel& kernel = *part.kernel;
    expect_native_instructions(kernel);
    char* const begin = map(part.bytes, kernel.pages);
    const Loop& shape = kernel.shape;
    for (char* element = begin; element < begin + part.bytes; element += shape.stride)
      *reinterpret_cast<char**>(element) = element;
    if (shape.pattern == Pattern::chase) link_in_random_cycle(begin, part.bytes / shape.stride, shape.stride);
    begin_ = cursor_ = begin;
    if (kernel.has_partner) start_partner(part);
  }

  void run(const Workload::Part& part, std::uint64_t iterations) {
    cursor_ = part.kernel->code(cursor_, iterations, begin_, begin_ + part.bytes);
  }

 private:
  char* map(std::uint64_t bytes, Pages pages) {
    mapping_ = pages == Pages::huge ? map_huge_pages(bytes + huge_page_bytes - 1) : map_memory(bytes);
    if (!mapping_) refuse("cannot get {} bytes for the workload: {}", bytes, error_text(errno));
    if (pages == Pages::small) madvise(mapping_.get(), bytes, MADV_NOHUGEPAGE);
    return mapping_.get();
  }

  /// A new thread has the affinity of the one that starts it.
  void start_partner(const Workload::Part& part) {
    const AffinityGuard come_back;
    if (set_affinity({&part.partner, 1}) != 0)
      refuse("{} needs CPU {} too, which is offline or outside this cpuset", part.kernel->name, part.partner);
    partner_ = std::jthread(be_partner, begin_);
  }

  std::shared_ptr<char> mapping_;
  char* begin_ = nullptr;
  char* cursor_ = nullptr;
  std::jthread partner_;
};

NativeWorkload::NativeWorkload(const Workload& workload) : workload_(workload) {
  for (const Workload::Part& part : workload.parts) memories_.push_back(std::make_unique<Memory>(part));
}

NativeWorkload::~NativeWorkload() = default;

void NativeWorkload::run(std::size_t part, std::uint64_t iterations) {
  memories_[part]->run(workload_.parts[part], iterations);
}

void NativeWorkload::run() {
  for (std::uint64_t repeat = 0; repeat < workload_.repeats; ++repeat) {
    for (std::size_t i = 0; i < memories_.size(); ++i) run(i, workload_.parts[i].iterations);
  }
}

}  // namespace pmukit
