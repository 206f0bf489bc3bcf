#include "pmukit/tools/metrics/scoped_sums.hpp"

#include <algorithm>

#include "pmukit/tools/metrics/memory_nodes.hpp"

namespace pmukit {
namespace {

/// A scope and those that it lies in, from the smallest.
std::vector<Scope> scopes_around(const Scope& own, const MetricMachine& machine) {
  using enum Scope::Level;
  std::vector<Scope> scopes{own};
  if (own.level == cpu && machine.core_of.contains(own.number)) scopes.push_back(machine.core_of.at(own.number));
  if (scopes.back().level == core || own.level == box) scopes.push_back(Scope::socket(scopes.back().number));
  if (own.level != total) scopes.push_back(Scope::total());
  return scopes;
}

}  // namespace

ScopedSums::ScopedSums(std::span<const Reading> readings, const MetricMachine& machine) {
  const MemoryNodes memory_nodes(readings, machine.nodes);
  for (const Reading& reading : readings) {
    std::vector<Scope> around = scopes_around(reading.scope, machine);
    if (const auto node = memory_nodes.node_of(reading)) around.push_back(*node);
    const auto socket =
        std::find_if(around.begin(), around.end(), [](const Scope& one) { return one.level == Scope::Level::socket; });
    for (const Scope& scope : around) {
      const auto [entry, is_new] = sums_.try_emplace({reading.event, scope});
      if (is_new) scopes_[reading.event].push_back(scope);
      if (reading.status == Status::absent) continue;
      Sum& sum = entry->second;
      add_to(sum.reading, reading);
      ++sum.parts;
      sum.part_level = reading.scope.level;
      if (socket != around.end()) sum.sockets.insert(socket->number);
    }
  }
}

const ScopedSums::Sum& ScopedSums::at(std::size_t event, const Scope& scope) const {
  const auto found = sums_.find({event, scope});
  return found == sums_.end() ? nothing_ : found->second;
}

std::vector<Scope> ScopedSums::scopes(std::size_t event, Scope::Level level) const {
  std::vector<Scope> scopes;
  if (const auto all = scopes_.find(event); all != scopes_.end()) {
    std::copy_if(all->second.begin(), all->second.end(), std::back_inserter(scopes),
                 [&](const Scope& scope) { return scope.level == level; });
  }
  return scopes;
}

std::vector<Reading> without_siblings(std::span<const Reading> readings, const std::set<CpuId>& siblings) {
  std::vector<Reading> kept;
  std::copy_if(readings.begin(), readings.end(), std::back_inserter(kept), [&](const Reading& reading) {
    return reading.scope.level != Scope::Level::cpu || !siblings.contains(reading.scope.number);
  });
  return kept;
}

std::vector<Reading> first_boxes(std::span<const Reading> readings) {
  std::set<std::pair<std::size_t, int>> seen;
  std::vector<Reading> firsts;
  for (const Reading& reading : readings) {
    const bool is_box = reading.scope.level == Scope::Level::box && reading.status != Status::absent;
    if (is_box && seen.emplace(reading.event, reading.scope.number).second) firsts.push_back(reading);
  }
  return firsts;
}

}  // namespace pmukit
