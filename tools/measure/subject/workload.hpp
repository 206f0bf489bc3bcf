#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "pmukit/tools/measure/subject/kernels.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// Kernels that run one after another, over and over; natively or on the simulator.
struct Workload {
  struct Part {
    const Kernel* kernel = nullptr;
    std::uint64_t bytes = 0;
    std::uint64_t iterations = 0;
  };

  static constexpr std::uint64_t endless = UINT64_MAX;

  std::vector<Part> parts;
  std::uint64_t repeats = 1;
};

/// `chase[:SIZE]`, `stream[:SIZE]` or `mixed[:SIZE]`. Sizes that are not given follow the caches of `cpu`.
[[nodiscard]] Workload parse_workload(std::string_view text, const Topology& topology, CpuId cpu);
[[nodiscard]] sim::Program to_program(const Workload& workload);

/// A workload with its memory mapped, touched and linked, on the NUMA node of the calling thread.
class NativeWorkload {
 public:
  explicit NativeWorkload(const Workload& workload);
  NativeWorkload(const NativeWorkload&) = delete;
  ~NativeWorkload();
  void run();

 private:
  struct Memory {
    char* begin;
    char* cursor;
  };

  const Workload& workload_;
  std::vector<Memory> memories_;
};

}  // namespace pmukit
