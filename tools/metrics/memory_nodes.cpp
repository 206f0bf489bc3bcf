#include "pmukit/tools/metrics/memory_nodes.hpp"

#include <algorithm>

#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

std::optional<int> channel_number(const Scope& scope) {
  return scope.level == Scope::Level::box ? number_after("imc", scope.name) : std::nullopt;
}

}  // namespace

MemoryNodes::MemoryNodes(std::span<const Reading> readings, const std::map<int, std::vector<int>>& nodes)
    : nodes_(nodes) {
  for (const Reading& reading : readings) {
    const auto number = channel_number(reading.scope);
    const auto own = nodes.find(reading.scope.number);
    if (!number || own == nodes.end() || own->second.size() < 2) continue;
    Channels& channels = channels_[{reading.event, reading.scope.number}];
    ++channels.read;
    channels.places = std::max<std::size_t>(channels.places, *number + 1);
  }
}

std::optional<Scope> MemoryNodes::node_of(const Reading& reading) const {
  const auto found = channels_.find({reading.event, reading.scope.number});
  const auto number = found != channels_.end() ? channel_number(reading.scope) : std::nullopt;
  if (!number) return std::nullopt;
  const std::vector<int>& nodes = nodes_.at(reading.scope.number);
  if (found->second.read % nodes.size() != 0) return std::nullopt;
  const std::size_t per_node = (found->second.places + nodes.size() - 1) / nodes.size();
  return Scope::node(nodes.at(*number / per_node));
}

}  // namespace pmukit
