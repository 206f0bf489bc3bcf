#include "pmukit/topology/survey.hpp"

#include <tuple>

namespace pmukit {

std::optional<std::size_t> Survey::known_shapes(std::uint32_t apic_id) const {
  for (const auto& [shift, by_id] : shapes_under_) {
    if (const auto found = by_id.find(apic_id >> shift); found != by_id.end()) return found->second;
  }
  return std::nullopt;
}

void Survey::visit(CpuId id, const Cpuid& cpuid) {
  if (!layout_) layout_.emplace(cpuid);
  const Cpu cpu{.id = id, .apic_id = layout_->apic_id(cpuid), .type = layout_->core_type(cpuid)};
  if (!known_shapes(cpu.apic_id)) {
    shapes_.push_back(layout_->caches(cpuid));
    if (!layout_->model().hybrid && !shapes_.back().empty()) {
      const int shift = shapes_.back().back().shift;
      shapes_under_[shift][cpu.apic_id >> shift] = shapes_.size() - 1;
    }
  }
  add(cpu);
}

void Survey::add(Cpu cpu) {
  layout().split_apic_id(cpu);
  entries_[cpu.id] = {cpu, known_shapes(cpu.apic_id).value_or(shapes_.size() - 1)};
}

std::vector<Cpu> Survey::cpus() const {
  std::vector<Cpu> cpus;
  cpus.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) cpus.push_back(entry.cpu);
  return cpus;
}

Topology Survey::finish() const {
  Topology topology{.model = layout().model(), .cpus = cpus()};
  std::map<std::tuple<int, std::string_view, int, std::uint32_t>, std::size_t> instances;
  for (const auto& [id, entry] : entries_) {
    for (const auto& [cache, shift] : shapes_[entry.shapes]) {
      const auto [instance, fresh] =
          instances.try_emplace({cache.level, cache.type, shift, entry.cpu.apic_id >> shift}, topology.caches.size());
      if (fresh) topology.caches.push_back(cache);
      topology.caches[instance->second].cpus.push_back(id);
    }
  }
  return topology;
}

}  // namespace pmukit
