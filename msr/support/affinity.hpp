#pragma once

#include <span>
#include <vector>

namespace pmukit {

/// Linux's number for a CPU, which is not its APIC ID.
using CpuId = int;
/// Linux's own limit on x86-64.
inline constexpr int max_cpus = 8192;

/// The CPUs that a thread may run on; 0 is the calling one. None if it does not exist.
[[nodiscard]] std::vector<CpuId> affinity(int thread = 0);
/// Returns 0 or an errno value. The kernel silently leaves out CPUs that are offline or outside the cpuset.
int set_affinity(std::span<const CpuId> cpus, int thread = 0);

/// Puts the calling thread's affinity back when it goes.
class AffinityGuard {
 public:
  AffinityGuard() : saved_(affinity()) {}
  AffinityGuard(const AffinityGuard&) = delete;
  ~AffinityGuard() { set_affinity(saved_); }
  [[nodiscard]] const std::vector<CpuId>& saved() const { return saved_; }

 private:
  std::vector<CpuId> saved_;
};

}  // namespace pmukit
