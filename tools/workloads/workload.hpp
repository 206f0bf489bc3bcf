#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "pmukit/tools/workloads/kernels.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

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
};

/// `NAME[:SIZE]`, with a kernel's name or `mixed`. Sizes that are not given follow the caches of `cpu`. Refuses if the
/// machine has no place for the kernel.
[[nodiscard]] Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu);
/// Bytes for a kernel to run on: whole lines, and at least a page.
[[nodiscard]] std::uint64_t parse_workload_size(std::string_view text);
[[nodiscard]] Program to_program(const Workload& workload);

/// A workload with its memory mapped, touched and linked, on the NUMA node of the calling thread.
class NativeWorkload {
 public:
  explicit NativeWorkload(const Workload& workload);
  NativeWorkload(const NativeWorkload&) = delete;
  ~NativeWorkload();
  void run();
  /// Runs one part, from where it last got to.
  void run(std::size_t part, std::uint64_t iterations);

 private:
  class Memory;

  const Workload& workload_;
  std::vector<std::unique_ptr<Memory>> memories_;
};

}  // namespace pmukit
