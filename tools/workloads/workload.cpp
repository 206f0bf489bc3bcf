#include "pmukit/tools/workloads/workload.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t smallest_workload = 4096;
constexpr std::uint64_t largest_workload = std::uint64_t{64} << 30;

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
  if (kernel.bytes != 0) return kernel.bytes;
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

/// `local`, `remote` or a number, as the node for each CPU. Remote is the first node of the next socket.
std::vector<int> nodes_by_cpu(std::string_view text, const Topology& topology) {
  constexpr std::uint64_t highest_node = 1023;
  const bool local = equal_ignoring_case(text, "local");
  const bool remote = equal_ignoring_case(text, "remote");
  if (!local && !remote && to_number(text, 10).value_or(UINT64_MAX) > highest_node)
    bad_input("a workload's node must be local, remote or a number up to {}, not '{}'", highest_node, text);
  std::map<int, int> first_nodes;
  for (const Cpu& cpu : topology.cpus) first_nodes.try_emplace(cpu.package, cpu.node);
  if (remote && first_nodes.size() == 1)
    refuse("remote memory needs a second socket, and this machine has one.\nGive another node by its number.");
  std::vector<int> nodes(topology.cpus.back().id + 1, static_cast<int>(to_number(text, 10).value_or(0)));
  for (const Cpu& cpu : topology.cpus) {
    const auto next = first_nodes.upper_bound(cpu.package);
    if (local) nodes[cpu.id] = cpu.node;
    if (remote) nodes[cpu.id] = (next != first_nodes.end() ? next : first_nodes.begin())->second;
    if (remote && nodes[cpu.id] == cpu.node)
      refuse("remote memory needs a node for each socket, and firmware has interleaved them into one");
  }
  return nodes;
}

std::uint64_t parse_page_size(std::string_view text) {
  const std::uint64_t bytes = parse_size(text, "a workload's pages", small_page_bytes, giant_page_bytes);
  if (bytes != small_page_bytes && bytes != huge_page_bytes && bytes != giant_page_bytes)
    bad_input("a workload's pages must be 4K, 2M or 1G, not '{}'", text);
  return bytes;
}

void apply_workload_option(Workload& workload, std::string_view option, const Topology& topology) {
  const auto sides = split(option, '=');
  const bool is_node = equal_ignoring_case(sides[0], "node");
  if (sides.size() != 2 || (!is_node && !equal_ignoring_case(sides[0], "pages")))
    bad_input("a workload takes node=N|local|remote and pages=4K|2M|1G after commas, not '{}'", option);
  if (is_node ? !workload.nodes.empty() : workload.page_bytes.has_value())
    bad_input("the workload has '{}' twice", sides[0]);
  if (is_node) {
    workload.nodes = nodes_by_cpu(sides[1], topology);
  } else {
    workload.page_bytes = parse_page_size(sides[1]);
  }
}

/// `NAME[:SIZE]`.
Workload sized_workload(std::string_view text, const Topology& topology, CpuId cpu) {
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

}  // namespace

std::uint64_t parse_workload_size(std::string_view text) {
  return parse_size(text, "a workload's size", smallest_workload, largest_workload) / cache_line_bytes *
         cache_line_bytes;
}

Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu) {
  const std::vector<std::string_view> terms = split(text, ',');
  Workload workload = sized_workload(terms[0], topology, cpu);
  workload.name = trim(text);
  for (const std::string_view option : std::span(terms).subspan(1)) apply_workload_option(workload, option, topology);
  if (workload.parts[0].kernel->remote && workload.nodes.empty()) workload.nodes = nodes_by_cpu("remote", topology);
  return workload;
}

Workload streaming_load(const Topology& topology, std::span<const CpuId> cpus,
                        std::optional<std::uint64_t> bytes_per_second) {
  std::map<int, std::uint64_t> threads_in_package;
  for (const CpuId cpu : cpus) ++threads_in_package[topology.cpu(cpu).package];
  std::uint64_t fewest_threads = cpus.size();
  for (const auto& [package, threads] : threads_in_package) fewest_threads = std::min(fewest_threads, threads);
  // The threads of a socket overflow its caches together. Caches keep a part of a stream that is only twice their size.
  const CacheSizes caches = cache_sizes(topology, cpus[0]);
  const std::uint64_t bytes = 8 * (caches.l3 / fewest_threads + caches.l2) / small_page_bytes * small_page_bytes;
  return {
      .parts = {{&kernel_named("stream-load"), bytes, bytes / cache_line_bytes}},
      .repeats = Workload::endless,
      .name = "load",
      .pace = bytes_per_second ? static_cast<double>(*bytes_per_second) / static_cast<double>(cpus.size()) : HUGE_VAL};
}

Program to_program(const Workload& workload) {
  Program program{.repeats = workload.repeats, .nodes = workload.nodes, .pace = workload.pace};
  for (const Workload::Part& part : workload.parts) {
    Loop& loop = program.loops.emplace_back(part.kernel->shape);
    loop.bytes = part.bytes;
    loop.iterations = part.iterations;
    loop.page_bytes =
        workload.page_bytes.value_or(part.kernel->pages == Pages::huge ? huge_page_bytes : small_page_bytes);
  }
  return program;
}

}  // namespace pmukit
