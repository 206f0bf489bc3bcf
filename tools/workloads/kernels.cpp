#include "pmukit/tools/workloads/kernels.hpp"

#include <cpuid.h>

#include <vector>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

// The cursor is in rax, the iterations left in rsi, and the memory lies from rdx to rcx.
asm(R"(
  .pushsection .text
  .intel_syntax noprefix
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
  .macro pmukit_next_line
    add rax, 64
    cmp rax, rcx
    cmovae rax, rdx
  .endm

  pmukit_kernel chase
    mov rax, [rax]
  pmukit_kernel_end chase

  pmukit_kernel stream
    mov r8, [rax]
    pmukit_next_line
  pmukit_kernel_end stream

  pmukit_kernel stream_store
    mov [rax], rsi
    pmukit_next_line
  pmukit_kernel_end stream_store

  pmukit_kernel stream_nt
    .irp at, 0, 16, 32, 48
      movntdq [rax + \at], xmm0
    .endr
    pmukit_next_line
  pmukit_kernel_end stream_nt, sfence

  pmukit_kernel loop
  pmukit_kernel_end loop

  pmukit_kernel branches
    jmp 2f
    ud2
    2: test rdx, rdx
    jz 1b
  pmukit_kernel_end branches

  .macro pmukit_callee
    jmp 1f
    2: ret
  .endm
  pmukit_kernel call, pmukit_callee
    call 2b
  pmukit_kernel_end call

  # Branches on the top bit of a linear congruential generator, which with a factor of 1 only counts up.
  .macro pmukit_seed factor
    movabs r9, \factor
    mov r8d, 1
  .endm
  .macro pmukit_branch_kernel name, factor
    pmukit_kernel \name, pmukit_seed \factor
      imul r8, r9
      add r8, 1
      js 2f
      nop
      2:
    pmukit_kernel_end \name
  .endm
  pmukit_branch_kernel random_branch, 6364136223846793005
  pmukit_branch_kernel steady_branch, 1

  pmukit_kernel add_chain
    .rept 64
      add r8, r9
      add r9, r8
    .endr
  pmukit_kernel_end add_chain

  pmukit_kernel loads
    .irp at, 0, 8, 16, 24, 32, 40, 48, 56
      mov r8, [rax + \at]
    .endr
  pmukit_kernel_end loads

  pmukit_kernel stores
    .irp at, 0, 8, 16, 24, 32, 40, 48, 56
      mov [rax + \at], rsi
    .endr
  pmukit_kernel_end stores

  pmukit_kernel vector_load
    paddd xmm0, [rax]
  pmukit_kernel_end vector_load

  pmukit_kernel fence
    sfence
  pmukit_kernel_end fence

  pmukit_kernel split_load
    mov r8, [rax + 60]
  pmukit_kernel_end split_load

  pmukit_kernel split_store
    mov [rax + 60], rsi
  pmukit_kernel_end split_store

  pmukit_kernel locked
    lock add [rax], rsi
  pmukit_kernel_end locked

  pmukit_kernel forward
    mov [rax], r8
    mov r8, [rax]
  pmukit_kernel_end forward

  pmukit_kernel forward_blocked
    mov [rax], r8b
    mov r8, [rax]
  pmukit_kernel_end forward_blocked

  # Intel describes its floating-point events with DAZ and FTZ set.
  .macro pmukit_flush_denormals
    xorps xmm0, xmm0
    xorps xmm1, xmm1
    stmxcsr [rsp - 4]
    mov dword ptr [rsp - 8], 0x9fc0
    ldmxcsr [rsp - 8]
  .endm
  .macro pmukit_restore_mxcsr then
    ldmxcsr [rsp - 4]
    \then
  .endm
  .macro pmukit_fp_kernel name, then, instruction:vararg
    pmukit_kernel \name, pmukit_flush_denormals
      \instruction
    pmukit_kernel_end \name, pmukit_restore_mxcsr \then
  .endm
  pmukit_fp_kernel fp_scalar, nop, addsd xmm0, xmm1
  pmukit_fp_kernel fp_128, nop, addpd xmm0, xmm1
  pmukit_fp_kernel fp_256, vzeroupper, vaddpd ymm0, ymm0, ymm1
  pmukit_fp_kernel fp_fma, vzeroupper, vfmadd231pd ymm0, ymm1, ymm1
  pmukit_fp_kernel fp_512, vzeroupper, vaddpd zmm0, zmm0, zmm1

  pmukit_kernel handover
    mov [rax], rsi
    2: pause
    cmp qword ptr [rax], 0
    jne 2b
  pmukit_kernel_end handover

  pmukit_kernel padded
    mov [rax + 2048], rsi
    mov r8, [rax + 2048]
  pmukit_kernel_end padded

  # madvise(page, 4096, MADV_DONTNEED), then a store to the page.
  pmukit_kernel page_fault
    mov r8, rsi
    mov esi, 4096
    mov edx, 4
    mov eax, 28
    syscall
    mov rsi, r8
    mov [rdi], rsi
  pmukit_kernel_end page_fault, mov rax, rdi

  .att_syntax
  .popsection
)");

// A kernel and its end, by the names that the macros above give them.
#define PMUKIT_CODE(name)                                                                                           \
  [] {                                                                                                              \
    MachineCode code{};                                                                                             \
    asm("lea pmukit_" #name "(%%rip), %0; lea pmukit_" #name "_end(%%rip), %1" : "=r"(code.begin), "=r"(code.end)); \
    return code;                                                                                                    \
  }()

namespace pmukit {
namespace {

struct MachineCode {
  Kernel::Code begin;
  const char* end;
};

constexpr std::uint64_t quick_iterations = 1 << 22;
constexpr std::uint64_t slow_iterations = 1 << 20;

/// `kernel.shape` is that of the body alone.
Kernel make_kernel(std::string_view name, std::string_view summary, MachineCode code, Kernel kernel) {
  using enum Signal;
  Loop& shape = kernel.shape;
  // The loop's own dec and jnz, which fuse into one uop.
  shape.code[instructions] += 2;
  shape.code[uops] = shape.code[instructions] - 1;
  for (const Signal signal : {branches, conditional_branches, taken_branches}) shape.code[signal] += 1;
  shape.code_address = reinterpret_cast<std::uint64_t>(code.begin);
  shape.code_bytes = reinterpret_cast<std::uint64_t>(code.end) - shape.code_address;
  shape.huge_pages = kernel.pages == Pages::huge;
  kernel.name = name;
  kernel.summary = summary;
  kernel.code = code.begin;
  return kernel;
}

/// A kernel that stays within one page.
Kernel in_page(const Signals& body, double cycles = 1, InstructionSet needs = InstructionSet::sse2) {
  return {.shape = {body, cycles}, .iterations = cycles < 10 ? quick_iterations : slow_iterations, .needs = needs};
}

Kernel chasing(Footprint footprint, Pages pages, std::uint64_t iterations, std::uint64_t stride = 64) {
  using enum Signal;
  return {.shape = {.code = {{instructions, 1}, {loads, 1}}, .pattern = Pattern::chase, .stride = stride},
          .iterations = iterations,
          .footprint = footprint,
          .pages = pages};
}

Kernel streaming(Signal access, double accesses, bool non_temporal = false) {
  return {.shape = {.code = {{Signal::instructions, 3 + accesses}, {access, accesses}},
                    .cycles = 3,
                    .pattern = Pattern::stream,
                    .non_temporal = non_temporal},
          .iterations = quick_iterations,
          .footprint = Footprint::far_beyond_l3,
          .pages = Pages::huge};
}

Kernel partnered(Kernel kernel) {
  kernel.has_partner = true;
  kernel.iterations = slow_iterations / 8;
  return kernel;
}

std::vector<Kernel> control_kernels() {
  using enum Signal;
  return {
      make_kernel("loop", "dec and jnz alone, as every kernel has them", PMUKIT_CODE(loop), in_page({})),
      make_kernel(
          "branches", "a jump, and a branch that is not taken", PMUKIT_CODE(branches),
          in_page(
              {{instructions, 3}, {branches, 2}, {conditional_branches, 1}, {taken_branches, 1}, {untaken_branches, 1}},
              3)),
      make_kernel("call", "call and ret", PMUKIT_CODE(call),
                  in_page({{instructions, 2},
                           {branches, 2},
                           {taken_branches, 2},
                           {calls, 1},
                           {returns, 1},
                           {loads, 1},
                           {stores, 1}},
                          5)),
      make_kernel("random-branch", "a branch on a random bit", PMUKIT_CODE(random_branch),
                  in_page({{instructions, 3.5},
                           {branches, 1},
                           {conditional_branches, 1},
                           {taken_branches, 0.5},
                           {untaken_branches, 0.5},
                           {mispredicts, 0.5}},
                          12)),
      make_kernel("steady-branch", "the same branch on a constant bit", PMUKIT_CODE(steady_branch),
                  in_page({{instructions, 4}, {branches, 1}, {conditional_branches, 1}, {untaken_branches, 1}}, 4)),
      make_kernel("add-chain", "128 dependent additions of registers", PMUKIT_CODE(add_chain),
                  {.shape = {{{instructions, 128}}, 128}, .iterations = slow_iterations / 4}),
      make_kernel("page-fault", "gives a page back and touches it", PMUKIT_CODE(page_fault),
                  {.shape = {{{instructions, 7}, {stores, 1}}, 500}, .iterations = 4096, .pages = Pages::small}),
  };
}

std::vector<Kernel> access_kernels() {
  using enum Signal;
  const Signals store_and_load{{instructions, 2}, {loads, 1}, {stores, 1}};
  return {
      make_kernel("loads", "8 aligned loads", PMUKIT_CODE(loads), in_page({{instructions, 8}, {loads, 8}}, 4)),
      make_kernel("stores", "8 aligned stores", PMUKIT_CODE(stores), in_page({{instructions, 8}, {stores, 8}}, 8)),
      make_kernel("vector-load", "paddd from memory", PMUKIT_CODE(vector_load),
                  in_page({{instructions, 1}, {loads, 1}})),
      make_kernel("fence", "sfence", PMUKIT_CODE(fence), in_page({{instructions, 1}, {fences, 1}}, 6)),
      make_kernel("split-load", "a load across two lines of a page", PMUKIT_CODE(split_load),
                  in_page({{instructions, 1}, {loads, 1}, {split_loads, 1}})),
      make_kernel("split-store", "a store across two lines of a page", PMUKIT_CODE(split_store),
                  in_page({{instructions, 1}, {stores, 1}, {split_stores, 1}}, 2)),
      make_kernel("locked", "an aligned lock add", PMUKIT_CODE(locked),
                  in_page({{instructions, 1}, {loads, 1}, {stores, 1}, {locked_loads, 1}}, 18)),
      make_kernel("forward", "an 8-byte store and a load of it", PMUKIT_CODE(forward), in_page(store_and_load, 5)),
      make_kernel("forward-blocked", "a 1-byte store and an 8-byte load of it", PMUKIT_CODE(forward_blocked),
                  in_page({{instructions, 2}, {loads, 1}, {stores, 1}, {blocked_loads, 1}}, 15)),
      // It spins for the answer; these are the counts of one turn.
      make_kernel("handover", "passes a line to another core and waits to get it back", PMUKIT_CODE(handover),
                  partnered(in_page({{instructions, 4},
                                     {loads, 1},
                                     {stores, 1},
                                     {branches, 1},
                                     {conditional_branches, 1},
                                     {untaken_branches, 1},
                                     {modified_hits, 1}},
                                    250))),
      make_kernel("padded", "writes and reads one line while another core writes another", PMUKIT_CODE(padded),
                  partnered(in_page(store_and_load))),
  };
}

std::vector<Kernel> floating_point_kernels() {
  using enum Signal;
  using enum InstructionSet;
  const auto one = [](Signal width, double operations, InstructionSet needs) {
    return in_page({{instructions, 1}, {width, operations}}, 4, needs);
  };
  return {
      make_kernel("fp-scalar", "addsd", PMUKIT_CODE(fp_scalar), one(fp_scalar, 1, sse2)),
      make_kernel("fp-128", "addpd", PMUKIT_CODE(fp_128), one(fp_128, 1, sse2)),
      make_kernel("fp-256", "256-bit vaddpd", PMUKIT_CODE(fp_256), one(fp_256, 1, avx)),
      make_kernel("fp-fma", "256-bit vfmadd231pd", PMUKIT_CODE(fp_fma), one(fp_256, 2, fma)),
      make_kernel("fp-512", "512-bit vaddpd", PMUKIT_CODE(fp_512), one(fp_512, 1, avx512f)),
  };
}

std::vector<Kernel> memory_kernels() {
  using enum Signal;
  using enum Footprint;
  const MachineCode chase = PMUKIT_CODE(chase), stream = PMUKIT_CODE(stream);
  constexpr std::uint64_t page_bytes = 4096;
  return {
      make_kernel("chase", "dependent loads in a random cycle, one a line", chase,
                  chasing(beyond_l3, Pages::any, quick_iterations)),
      make_kernel("stream", "one load a line, in order, once", stream,
                  {.shape = streaming(loads, 1).shape, .footprint = beyond_l3}),
      make_kernel("l1-chase", "chase within one page", chase, chasing(page, Pages::any, quick_iterations)),
      make_kernel("l2-chase", "chase over 4 times L1, at most half of L2", chase,
                  chasing(l2, Pages::huge, quick_iterations / 2)),
      make_kernel("l3-chase", "chase over 4 times L2", chase, chasing(l3, Pages::huge, slow_iterations / 2)),
      make_kernel("dram-chase", "chase over 8 times L3", chase,
                  chasing(far_beyond_l3, Pages::huge, slow_iterations / 2)),
      make_kernel("tlb-4k", "chase with one load a page, over 32768 small pages", chase,
                  chasing(beyond_tlb, Pages::small, slow_iterations / 4, page_bytes)),
      make_kernel("tlb-2m", "chase with one load in 4K, over 16 huge pages", chase,
                  chasing(within_huge_tlb, Pages::huge, slow_iterations / 4, page_bytes)),
      make_kernel("stream-load", "one load a line, in order, over 8 times L3", stream, streaming(loads, 1)),
      make_kernel("stream-store", "one store a line, likewise", PMUKIT_CODE(stream_store), streaming(stores, 1)),
      make_kernel("stream-nt", "4 non-temporal stores that fill a line, likewise", PMUKIT_CODE(stream_nt),
                  streaming(stores, 4, true)),
  };
}

constexpr std::string_view instruction_set_names[] = {"SSE2", "AVX", "FMA", "AVX-512"};

[[noreturn]] void refuse_instructions(const Kernel& kernel, std::string_view why) {
  refuse("{} needs {}, which {}", kernel.name, instruction_set_names[static_cast<int>(kernel.needs)], why);
}

}  // namespace

std::span<const Kernel> built_in_kernels() {
  static const std::vector<Kernel> all = [] {
    std::vector<Kernel> kernels;
    for (const auto family : {control_kernels, access_kernels, floating_point_kernels, memory_kernels}) {
      for (const Kernel& kernel : family()) kernels.push_back(kernel);
    }
    return kernels;
  }();
  return all;
}

const Kernel& kernel_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Kernel& kernel : built_in_kernels()) names.emplace_back(kernel.name);
  return built_in_kernels()[parse_choice(name, "a kernel", names)];
}

void expect_instructions(const Kernel& kernel, const Cpuid& cpuid) {
  if (kernel.needs == InstructionSet::sse2) return;
  const bool present = kernel.needs == InstructionSet::avx512f
                           ? cpuid(0, 0).eax >= 7 && (cpuid(7, 0).ebx & bit_AVX512F) != 0
                           : (cpuid(1, 0).ecx & (kernel.needs == InstructionSet::fma ? bit_FMA : bit_AVX)) != 0;
  if (!present) refuse_instructions(kernel, "this CPU lacks");
}

void expect_native_instructions(const Kernel& kernel) {
  if (kernel.needs == InstructionSet::sse2) return;
  const auto cpuid = [](std::uint32_t leaf, std::uint32_t subleaf) {
    CpuidLeaf found;
    __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
  };
  expect_instructions(kernel, cpuid);
  std::uint32_t xcr0 = 0;
  if ((cpuid(1, 0).ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");
  const std::uint32_t states = kernel.needs == InstructionSet::avx512f ? 0xe6 : 0x06;
  if ((xcr0 & states) != states) refuse_instructions(kernel, "the operating system has not enabled");
}

}  // namespace pmukit

#undef PMUKIT_CODE
