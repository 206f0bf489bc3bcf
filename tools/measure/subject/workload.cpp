#include "pmukit/tools/measure/subject/workload.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/sim/memory_model.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t line_bytes = 64;
constexpr std::uint64_t smallest_workload = 4096;
constexpr std::uint64_t largest_workload = std::uint64_t{64} << 30;
constexpr std::uint64_t chase_loads = 1 << 22;

/// Sattolo's shuffle, which gives one cycle through all elements.
void link_in_random_cycle(char* begin, std::uint64_t elements, std::uint64_t stride) {
  const auto next = [&](std::uint64_t i) -> char*& { return *reinterpret_cast<char**>(begin + i * stride); };
  sim::Random random(elements);
  for (std::uint64_t i = elements - 1; i > 0; --i) std::swap(next(i), next(random.below(i)));
}

}  // namespace

Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu) {
  const auto cache = [&](int level, std::uint64_t usual) {
    const std::uint64_t bytes = topology.cache_bytes(cpu, level);
    return bytes != 0 ? bytes : usual;
  };
  const std::uint64_t l1 = cache(1, 32 << 10), l2 = cache(2, 256 << 10), l3 = cache(3, 8 << 20);
  const std::size_t colon = text.find(':');
  const std::size_t kind = parse_choice(text.substr(0, colon), "a workload", {"chase", "stream", "mixed"});
  const std::uint64_t asked = colon == std::string_view::npos ? 4 * l3
                                                              : parse_size(text.substr(colon + 1), "a workload's size",
                                                                           smallest_workload, largest_workload);
  const std::uint64_t bytes = asked / line_bytes * line_bytes;
  const Kernel* chase = &kernel_named("chase");
  if (kind == 0) return {{{chase, bytes, std::max(chase_loads, bytes / line_bytes)}}};
  if (kind == 1) return {{{&kernel_named("stream"), bytes, bytes / line_bytes}}};
  // About 10 microseconds in each of L1, L2, L3 and memory, for about a second in all.
  return {{{chase, l1 / 4, 6000}, {chase, l2 / 2, 2000}, {chase, std::min(4 * l2, l3 / 2), 500}, {chase, bytes, 100}},
          25'000};
}

sim::Program to_program(const Workload& workload) {
  sim::Program program{.repeats = workload.repeats};
  for (const Workload::Part& part : workload.parts) {
    sim::Loop& loop = program.loops.emplace_back(part.kernel->shape);
    loop.bytes = part.bytes;
    loop.iterations = part.iterations;
  }
  return program;
}

NativeWorkload::NativeWorkload(const Workload& workload) : workload_(workload) {
  for (const Workload::Part& part : workload.parts) {
    void* mapped = mmap(nullptr, part.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) refuse("cannot get {} bytes for the workload: {}", part.bytes, error_text(errno));
    char* begin = static_cast<char*>(mapped);
    const sim::Loop& shape = part.kernel->shape;
    for (char* element = begin; element < begin + part.bytes; element += shape.stride)
      *reinterpret_cast<char**>(element) = element;
    if (shape.pattern == sim::Pattern::chase) link_in_random_cycle(begin, part.bytes / shape.stride, shape.stride);
    memories_.push_back({begin, begin});
  }
}

NativeWorkload::~NativeWorkload() {
  for (std::size_t i = 0; i < memories_.size(); ++i) munmap(memories_[i].begin, workload_.parts[i].bytes);
}

void NativeWorkload::run() {
  for (std::uint64_t repeat = 0; repeat < workload_.repeats; ++repeat) {
    for (std::size_t i = 0; i < memories_.size(); ++i) {
      const Workload::Part& part = workload_.parts[i];
      Memory& memory = memories_[i];
      memory.cursor = part.kernel->code(memory.cursor, part.iterations, memory.begin, memory.begin + part.bytes);
    }
  }
}

}  // namespace pmukit
