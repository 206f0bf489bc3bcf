#include "pmukit/topology/cpu_domains.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

/// The threads of a core are side by side.
using Domain = std::vector<const Cpu*>;

constexpr std::string_view domain_letters = "nsdcm";
constexpr std::string_view domain_nouns[] = {"machine", "socket", "die", "last-level cache", "NUMA node"};

/// The first CPU that shares the outermost cache of each CPU.
std::map<CpuId, CpuId> cache_leaders(const Topology& topology) {
  std::map<CpuId, std::pair<int, CpuId>> outermost;
  for (const Cache& cache : topology.caches) {
    for (const CpuId cpu : cache.cpus) outermost[cpu] = std::max(outermost[cpu], {cache.level, cache.cpus.front()});
  }
  std::map<CpuId, CpuId> leaders;
  for (const auto& [cpu, cache] : outermost) leaders[cpu] = cache.second;
  return leaders;
}

/// Sockets and nodes keep their own numbers; dies and caches are numbered through the machine.
std::map<int, Domain> domains_of_kind(char letter, const Topology& topology) {
  Domain all;
  for (const Cpu& cpu : topology.cpus) all.push_back(&cpu);
  std::stable_sort(all.begin(), all.end(), [](const Cpu* a, const Cpu* b) {
    return std::tie(a->package, a->core) < std::tie(b->package, b->core);
  });
  std::map<CpuId, CpuId> leaders = letter == 'c' ? cache_leaders(topology) : std::map<CpuId, CpuId>();
  std::map<std::pair<int, int>, int> numbers;
  std::map<int, Domain> domains;
  for (const Cpu* cpu : all) {
    const std::pair part(cpu->package, letter == 'd' ? cpu->die : leaders[cpu->id]);
    const int in_turn = numbers.try_emplace(part, numbers.size()).first->second;
    domains[letter == 'n' ? 0 : letter == 's' ? cpu->package : letter == 'm' ? cpu->node : in_turn].push_back(cpu);
  }
  return domains;
}

std::vector<CpuId> ids_of(const Domain& domain) {
  std::vector<CpuId> ids;
  for (const Cpu* cpu : domain) ids.push_back(cpu->id);
  return ids;
}

std::vector<CpuId> cores_first(const Domain& domain) {
  std::map<std::pair<int, int>, int> threads_seen;
  std::set<std::tuple<int, int, CpuId>> ranked;
  for (const Cpu* cpu : domain) ranked.emplace(threads_seen[{cpu->package, cpu->core}]++, cpu->package, cpu->id);
  std::vector<CpuId> cpus;
  cpus.reserve(ranked.size());
  for (const auto& [rank, package, id] : ranked) cpus.push_back(id);
  return cpus;
}

std::optional<Domain> find_domain(std::string_view name, const Topology& topology) {
  const std::string word = lower(name);
  const std::size_t kind = word.empty() ? std::string_view::npos : domain_letters.find(word.front());
  if (kind == std::string_view::npos) return std::nullopt;
  const std::optional<int> number = word == "n" ? 0 : kind == 0 ? std::nullopt : number_after(word.substr(0, 1), word);
  if (!number) return std::nullopt;
  const auto domains = domains_of_kind(word.front(), topology);
  if (domains.contains(*number)) return domains.at(*number);
  std::vector<int> numbers;
  numbers.reserve(domains.size());
  for (const auto& entry : domains) numbers.push_back(entry.first);
  bad_input("{0} {1} has no online CPU; the {0}s are {2}", domain_nouns[kind], *number, format_list(numbers));
}

/// `E:DOMAIN[:COUNT[:CHUNK:STRIDE[:OFFSET]]]`, over the CPUs with a core's threads side by side.
std::vector<CpuId> take_chunks(const std::vector<std::string_view>& parts, const Topology& topology) {
  const auto domain = find_domain(parts[1], topology);
  constexpr std::size_t chunk_without_stride = 4, most_parts = 6;
  if (!domain || parts.size() == chunk_without_stride || parts.size() > most_parts)
    bad_input("likwid's expressions are E:DOMAIN:COUNT and E:DOMAIN:COUNT:CHUNK:STRIDE, as in E:S0:4:1:2");
  const auto number = [&](std::size_t index, std::string_view what, std::uint64_t least, std::uint64_t absent) {
    return index < parts.size() ? parse_number(parts[index], what, least, domain->size()) : absent;
  };
  const std::uint64_t count = number(2, "the number of CPUs", 1, domain->size());
  const std::uint64_t chunk = number(3, "the chunk", 1, 1);
  const std::uint64_t stride = number(4, "the stride", chunk, 1);
  const std::uint64_t offset = number(5, "the offset", 0, 0);
  std::vector<CpuId> cpus;
  for (std::uint64_t taken = 0; taken < count; ++taken) {
    const std::uint64_t index = offset + taken / chunk * stride + taken % chunk;
    if (index >= domain->size()) bad_input("{} has only {} CPUs at that stride, not {}", parts[1], taken, count);
    cpus.push_back((*domain)[index]->id);
  }
  return cpus;
}

/// `KIND:METHOD[:COUNT]` takes CPUs from all domains of a kind in turn. Only `balanced` fills a core before the next.
std::vector<CpuId> take_in_turn(char letter, const std::vector<std::string_view>& parts, const Topology& topology) {
  const std::size_t all = topology.cpus.size();
  const std::uint64_t count = parts.size() > 2 ? parse_number(parts[2], "the number of CPUs", 1, all) : all;
  std::vector<std::vector<CpuId>> lists;
  for (const auto& [number, domain] : domains_of_kind(letter, topology))
    lists.push_back(equal_ignoring_case(parts[1], "balanced") ? ids_of(domain) : cores_first(domain));
  std::vector<CpuId> cpus;
  for (std::size_t turn = 0; cpus.size() < count; ++turn) {
    for (const auto& list : lists) {
      if (turn < list.size() && cpus.size() < count) cpus.push_back(list[turn]);
    }
  }
  return cpus;
}

}  // namespace

std::optional<std::vector<CpuId>> domain_cpus(std::string_view name, const Topology& topology) {
  const auto domain = find_domain(name, topology);
  return domain ? std::optional(cores_first(*domain)) : std::nullopt;
}

std::optional<std::vector<CpuId>> cpus_of_expression(std::string_view text, const Topology& topology) {
  const auto parts = split(text, ':');
  const std::string first = lower(parts[0]);
  if (parts.size() < 2 || first.size() != 1) return std::nullopt;
  if (first == "e") return take_chunks(parts, topology);
  const std::string method = lower(parts[1]);
  const bool in_turn = method == "scatter" || method == "balanced" || method == "cbalanced";
  if (!in_turn || parts.size() > 3 || domain_letters.find(first) == std::string_view::npos) return std::nullopt;
  return take_in_turn(first.front(), parts, topology);
}

}  // namespace pmukit
