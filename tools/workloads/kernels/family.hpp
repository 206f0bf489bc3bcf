#pragma once

// What the families of built-in kernels are written with.

#include <cstdint>
#include <string_view>
#include <vector>

#include "pmukit/tools/workloads/kernels.hpp"

// The cursor is in rax, the iterations left in rsi, and the memory lies from rdx to rcx.
asm(R"(
  .macro pmukit_kernels
    .pushsection .text
    .intel_syntax noprefix
  .endm
  .macro pmukit_kernels_end
    .att_syntax
    .popsection
  .endm
  .macro pmukit_kernel name, before:vararg
    .p2align 6
    .globl pmukit_\name, pmukit_\name\()_end
    .hidden pmukit_\name, pmukit_\name\()_end
    .type pmukit_\name, @function
    pmukit_\name:
    mov rax, rdi
    \before
    1:
  .endm
  .macro pmukit_kernel_end name, after:vararg
    dec rsi
    jnz 1b
    \after
    ret
    pmukit_\name\()_end:
    .size pmukit_\name, . - pmukit_\name
  .endm
  .macro pmukit_times copies, instruction:vararg
    .rept \copies
      \instruction
    .endr
  .endm
)");

/// A kernel and its end, by the names that the macros above give them.
#define PMUKIT_CODE(name)                                                                                           \
  [] {                                                                                                              \
    MachineCode code{};                                                                                             \
    asm("lea pmukit_" #name "(%%rip), %0; lea pmukit_" #name "_end(%%rip), %1" : "=r"(code.begin), "=r"(code.end)); \
    return code;                                                                                                    \
  }()

namespace pmukit::kernels {

struct MachineCode {
  Kernel::Code begin;
  const char* end;
};

inline constexpr std::uint64_t quick_iterations = 1 << 22;
inline constexpr std::uint64_t slow_iterations = 1 << 20;
inline constexpr std::uint64_t small_page = 4096;
/// More pages than a first-level TLB holds (at most 256), and a third of the smallest second level since Skylake.
inline constexpr std::uint64_t pages_within_stlb = 512;

/// `kernel.shape` is that of the body alone; the loop's dec and jnz are added here.
[[nodiscard]] Kernel make_kernel(std::string_view name, std::string_view summary, MachineCode code, Kernel kernel);
/// A kernel that stays within one page, and whose iteration takes about so many cycles.
[[nodiscard]] Kernel in_page(const Signals& body, double cycles = 1, InstructionSet needs = InstructionSet::sse2);

[[nodiscard]] std::vector<Kernel> control_family();
[[nodiscard]] std::vector<Kernel> access_family();
[[nodiscard]] std::vector<Kernel> arithmetic_family();
[[nodiscard]] std::vector<Kernel> port_family();
[[nodiscard]] std::vector<Kernel> front_end_family();
[[nodiscard]] std::vector<Kernel> memory_family();

}  // namespace pmukit::kernels
