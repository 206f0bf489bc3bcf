#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/workloads/kernels.hpp"
#include "pmukit/tools/workloads/memory.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

class AssembledKernel;
class ReportSlot;

inline constexpr std::uint64_t cache_line_bytes = 64;

/// Kernels that run one after another, over and over; natively or on the simulator.
struct Workload {
  struct Part {
    const Kernel* kernel = nullptr;
    std::uint64_t bytes = 0;
    std::uint64_t iterations = 0;
    CpuId partner = -1;  ///< Where the partner of a kernel that has one runs.
  };

  static constexpr std::uint64_t endless = UINT64_MAX;

  std::vector<Part> parts;
  std::uint64_t repeats = 1;
  std::string name;
  std::vector<int> nodes;  ///< By CPU, where the memory of the copy that runs there must lie. Empty for anywhere.
  std::optional<std::uint64_t> page_bytes;
  std::optional<double> pace;  ///< For a load, the most bytes a second of each copy; it may be infinite.
  std::shared_ptr<const AssembledKernel> assembly;  ///< Owns the code of a user's kernel.
  bool as_root = false;                             ///< Under sudo that code otherwise runs as the invoking user.
};

/// `NAME[:SIZE][,node=N|local|remote][,pages=4K|2M|1G]`, with a kernel's name or `mixed`. Sizes that are not given
/// follow the caches of `cpu`. Refuses if the machine has no place for the kernel.
[[nodiscard]] Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu);
/// Bytes for a kernel to run on: whole lines, and at least a page.
[[nodiscard]] std::uint64_t parse_workload_size(std::string_view text);
/// Reads local memory without end on each of `cpus`, at most at `bytes_per_second` in all.
[[nodiscard]] Workload streaming_load(const Topology& topology, std::span<const CpuId> cpus,
                                      std::optional<std::uint64_t> bytes_per_second);
[[nodiscard]] Program to_program(const Workload& workload);

/// A workload with its memory mapped, touched and linked, for the CPU of the calling thread.
class NativeWorkload {
 public:
  explicit NativeWorkload(const Workload& workload);
  NativeWorkload(const NativeWorkload&) = delete;
  ~NativeWorkload();

  /// Runs all of it. An endless one reports every few milliseconds, and any other at its end.
  void run(ReportSlot& report);
  /// Runs one part, from where it last got to.
  void run(std::size_t part, std::uint64_t iterations);
  [[nodiscard]] MemoryPlace place() const;

 private:
  class Memory;

  /// These return the iterations that they made.
  std::uint64_t run_repeats(std::uint64_t repeats);
  std::uint64_t run_steps(std::uint64_t steps);
  std::uint64_t run_paced(double bytes_per_second);

  const Workload& workload_;
  std::vector<std::unique_ptr<Memory>> memories_;
};

}  // namespace pmukit
