#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

struct CpuModel {
  std::string vendor;  ///< "GenuineIntel".
  int family = 0;
  int model = 0;
  int stepping = 0;
  std::string brand;
  bool hybrid = false;
  bool hypervisor = false;

  [[nodiscard]] bool intel() const { return vendor == "GenuineIntel"; }
  /// "GenuineIntel-6-3F-2".
  [[nodiscard]] std::string id() const;
  /// "Intel(R) Xeon(R) ... (GenuineIntel-6-3F-2)".
  [[nodiscard]] std::string title() const;
};

/// CPUID leaf 0x1A; all zero on parts with one type of core.
struct CoreType {
  static constexpr int efficient = 0x20;
  static constexpr int performance = 0x40;

  int type = 0;
  int native_id = 0;

  friend bool operator==(const CoreType&, const CoreType&) = default;
};

struct Cpu {
  CpuId id = 0;
  std::uint32_t apic_id = 0;
  int package = 0;  ///< The hardware's IDs, from the APIC ID. They may have gaps.
  int die = 0;
  int core = 0;  ///< Unique within the package.
  int thread = 0;
  int node = 0;
  CoreType type;
};

struct Cache {
  int level = 0;
  std::string type;  ///< "data", "instruction" or "unified".
  std::uint64_t bytes = 0;
  int ways = 0;
  int line_bytes = 0;
  std::vector<CpuId> cpus;
};

struct Topology {
  CpuModel model;
  std::vector<Cpu> cpus;       ///< The online ones, by ascending number.
  std::vector<CpuId> offline;  ///< Present, but not online.
  std::vector<Cache> caches;

  /// Bad input if the CPU "is offline" or "does not exist".
  [[nodiscard]] const Cpu& cpu(CpuId id) const;
  [[nodiscard]] std::vector<CpuId> online() const;
  /// The other online threads of its core.
  [[nodiscard]] std::vector<CpuId> siblings(CpuId id) const;
  /// The IDs of the packages that have an online CPU, ascending.
  [[nodiscard]] std::vector<int> packages() const;
  [[nodiscard]] std::vector<CpuId> cpus_of_package(int package) const;
  /// The cores that have an online CPU.
  [[nodiscard]] std::size_t core_count() const;
  /// Whether some core has two threads online.
  [[nodiscard]] bool smt() const;
  /// The size of the data or unified cache of a CPU at `level`; 0 if it has none.
  [[nodiscard]] std::uint64_t cache_bytes(CpuId id, int level) const;
  /// Names the CPUs that share such a register with `id`, for Control::shared_by; empty for Sharing::thread.
  [[nodiscard]] std::string sharers(CpuId id, Sharing sharing) const;
};

[[nodiscard]] CpuModel decode_model(const Cpuid& cpuid);
/// The CPUs that are "online" or "present" just now; none if the kernel does not tell.
[[nodiscard]] std::vector<CpuId> listed_cpus(Machine& machine, std::string_view state);

/// Needs no root, inside a cpuset either.
[[nodiscard]] Topology probe_topology(Machine& machine);
/// The machine of a folder that hwloc-gather-cpuid wrote: a file `puN` for each CPU.
[[nodiscard]] Topology replay_cpuid_dump(const std::string& folder);

}  // namespace pmukit
