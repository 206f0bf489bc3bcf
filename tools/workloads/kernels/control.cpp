// Branches, and instructions that do no work.
#include "pmukit/tools/workloads/kernels/family.hpp"

asm(R"(
  pmukit_kernels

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

  pmukit_kernel indirect_jump
    lea r8, [rip + 2f]
    jmp r8
    ud2
    2:
  pmukit_kernel_end indirect_jump

  # The generator's top bit chooses between two functions, which lie in different lines.
  .macro pmukit_two_callees
    pmukit_seed 6364136223846793005
    lea r10, [rip + 2f]
    lea r11, [rip + 3f]
    jmp 1f
    2: ret
    .p2align 6
    3: ret
  .endm
  pmukit_kernel random_call, pmukit_two_callees
    mov rdx, r10
    imul r8, r9
    add r8, 1
    cmovs rdx, r11
    call rdx
  pmukit_kernel_end random_call

  # The callee returns past the instruction that the return stack predicts.
  .macro pmukit_straying_callee
    lea r8, [rip + 3f]
    jmp 1f
    2: mov [rsp], r8
    ret
  .endm
  pmukit_kernel wrong_return, pmukit_straying_callee
    call 2b
    ud2
    3:
  pmukit_kernel_end wrong_return

  pmukit_kernel add_chain
    .rept 64
      add r8, r9
      add r9, r8
    .endr
  pmukit_kernel_end add_chain

  pmukit_kernel nops
    pmukit_times 8, nop
  pmukit_kernel_end nops

  pmukit_kernel pause
    pause
  pmukit_kernel_end pause

  pmukit_kernel load_fence
    lfence
  pmukit_kernel_end load_fence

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

  pmukit_kernels_end
)");

namespace pmukit::kernels {
namespace {

/// A call and its return, among so many instructions.
Signals calling(double all_instructions, double wrong_guesses = 0, double own_stores = 0) {
  using enum Signal;
  return {{instructions, all_instructions}, {branches, 2}, {taken_branches, 2},     {calls, 1}, {returns, 1},
          {mispredicts, wrong_guesses},     {loads, 1},    {stores, 1 + own_stores}};
}

}  // namespace

std::vector<Kernel> control_family() {
  using enum Signal;
  return {
      make_kernel("loop", "dec and jnz alone, as every kernel has them", PMUKIT_CODE(loop), in_page({})),
      make_kernel(
          "branches", "a jump, and a branch that is not taken", PMUKIT_CODE(branches),
          in_page(
              {{instructions, 3}, {branches, 2}, {conditional_branches, 1}, {taken_branches, 1}, {untaken_branches, 1}},
              3)),
      make_kernel("call", "call and ret", PMUKIT_CODE(call), in_page(calling(2), 5)),
      make_kernel("random-branch", "a branch on a random bit", PMUKIT_CODE(random_branch),
                  {.shape = {{{instructions, 3.5},
                              {branches, 1},
                              {conditional_branches, 1},
                              {taken_branches, 0.5},
                              {untaken_branches, 0.5},
                              {mispredicts, 0.5}},
                             12},
                   .iterations = slow_iterations}),
      make_kernel("steady-branch", "the same branch on a constant bit", PMUKIT_CODE(steady_branch),
                  in_page({{instructions, 4}, {branches, 1}, {conditional_branches, 1}, {untaken_branches, 1}}, 4)),
      make_kernel("indirect-jump", "a jump through a register, always to one place", PMUKIT_CODE(indirect_jump),
                  in_page({{instructions, 2}, {branches, 1}, {taken_branches, 1}}, 4)),
      make_kernel("random-call", "a call through a register to one of two functions, at random",
                  PMUKIT_CODE(random_call), in_page(calling(6, /*wrong_guesses=*/0.5), 20)),
      make_kernel("wrong-return", "a call that returns to another place than it came from", PMUKIT_CODE(wrong_return),
                  in_page(calling(3, /*wrong_guesses=*/1, /*own_stores=*/1), 30)),
      make_kernel("add-chain", "128 dependent additions of registers", PMUKIT_CODE(add_chain),
                  in_page({{instructions, 128}}, 128)),
      make_kernel("nops", "8 nops", PMUKIT_CODE(nops), in_page({{instructions, 8}}, 3)),
      make_kernel("pause", "pause", PMUKIT_CODE(pause), in_page({{instructions, 1}}, 140)),
      make_kernel("load-fence", "lfence", PMUKIT_CODE(load_fence), in_page({{instructions, 1}}, 14)),
      make_kernel("page-fault", "gives a page back and touches it", PMUKIT_CODE(page_fault),
                  {.shape = {{{instructions, 7}, {stores, 1}}, 500}, .iterations = 4096, .pages = Pages::small}),
  };
}

}  // namespace pmukit::kernels
