#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "pmukit/msr/machine.hpp"
#include "pmukit/tools/workloads/program.hpp"

namespace pmukit {

/// Where a kernel's memory is to fit when no size is given.
enum class Footprint { page, l2, l3, beyond_l3, far_beyond_l3, beyond_tlb, within_huge_tlb };
enum class Pages { any, small, huge };
enum class InstructionSet { sse2, avx, fma, avx2, avx512f, avx512fp16 };

/// A loop in assembly, so that no compiler changes what it does.
struct Kernel {
  /// Runs `iterations` (at least 1) from `cursor` within [begin, end), and returns where it got to.
  using Code = char* (*)(char* cursor, std::uint64_t iterations, char* begin, char* end);

  std::string_view name;
  std::string_view summary;
  Code code = nullptr;
  Loop shape;                    ///< What one iteration does, and how it walks memory.
  std::uint64_t iterations = 0;  ///< Of a run as a workload, unless one lap of its memory takes more.
  Footprint footprint = Footprint::page;
  Pages pages = Pages::any;
  InstructionSet needs = InstructionSet::sse2;
  bool has_partner = false;  ///< A thread on another core clears the first word of its memory whenever that is set.
  std::uint64_t bytes = 0;   ///< Its usual size, if that does not follow the caches.
  bool remote = false;       ///< Its memory is usually that of another socket.
  /// Writes code into its memory, once that is touched. Refuses if it cannot be made to run.
  void (*prepare)(char* begin, std::uint64_t bytes) = nullptr;
};

[[nodiscard]] std::span<const Kernel> built_in_kernels();
/// Bad input if there is none.
[[nodiscard]] const Kernel& kernel_named(std::string_view name);

/// Refuses if a CPU with this CPUID lacks the kernel's instructions.
void expect_instructions(const Kernel& kernel, const Cpuid& cpuid);
/// The same for the CPU that we run on, whose registers the operating system must have enabled too.
void expect_native_instructions(const Kernel& kernel);

}  // namespace pmukit
