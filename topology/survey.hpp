#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pmukit/topology/cpuid.hpp"

namespace pmukit {

/// Puts a Topology together from one visit to each CPU, in any order.
class Survey {
 public:
  void visit(CpuId id, const Cpuid& cpuid);
  /// A CPU that could not be visited, after one that could. It gets the caches of a visited one.
  void add(Cpu cpu);

  [[nodiscard]] bool empty() const { return !layout_; }
  [[nodiscard]] const CpuidLayout& layout() const { return layout_.value(); }
  [[nodiscard]] std::vector<Cpu> cpus() const;
  [[nodiscard]] Topology finish() const;

 private:
  struct Entry {
    Cpu cpu;
    std::size_t shapes = 0;  ///< An index into shapes_.
  };

  [[nodiscard]] std::optional<std::size_t> known_shapes(std::uint32_t apic_id) const;

  std::optional<CpuidLayout> layout_;
  std::map<CpuId, Entry> entries_;
  std::vector<std::vector<CacheShape>> shapes_;
  /// By the shift of a last-level cache and the APIC ID above it. CPUs under one have the same caches, unless the part
  /// is hybrid.
  std::map<int, std::map<std::uint32_t, std::size_t>> shapes_under_;
};

}  // namespace pmukit
