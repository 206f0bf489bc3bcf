#pragma once

#include <cstdint>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// A cache as one CPU describes it. CPUs share it if their APIC IDs agree above `shift`.
struct CacheShape {
  Cache cache;
  int shift = 0;
};

/// What CPUID says alike on every CPU of a machine. CPUID traps in a virtual machine, so this is asked once.
class CpuidLayout {
 public:
  explicit CpuidLayout(const Cpuid& cpuid);

  [[nodiscard]] const CpuModel& model() const { return model_; }
  [[nodiscard]] std::uint32_t apic_id(const Cpuid& cpuid) const;
  [[nodiscard]] CoreType core_type(const Cpuid& cpuid) const;
  /// From the first level to the last.
  [[nodiscard]] std::vector<CacheShape> caches(const Cpuid& cpuid) const;
  /// Sets the package, die, core and thread from the APIC ID.
  void split_apic_id(Cpu& cpu) const;
  [[nodiscard]] std::uint32_t join_apic_id(int package, int core, int thread) const;

 private:
  bool read_levels(const Cpuid& cpuid, std::uint32_t leaf, std::uint32_t die_type);
  void read_legacy_intel(const Cpuid& cpuid, const CpuidLeaf& features, bool has_cache_leaf);
  void read_legacy_amd(const Cpuid& cpuid, bool has_extensions);

  CpuModel model_;
  std::uint32_t apic_leaf_ = 1;
  std::uint32_t cache_leaf_ = 0;  ///< 0 if there is none.
  int thread_shift_ = 0;
  int die_shift_ = -1;  ///< Negative without a die level.
  int package_shift_ = 0;
};

}  // namespace pmukit
