// Loads, stores and prefetches that stay in L1, or move between two cores.
#include "pmukit/tools/workloads/kernels/family.hpp"

asm(R"(
  pmukit_kernels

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

  # The load is from the last page of the memory, at the store's offset within the first.
  .macro pmukit_last_page
    lea r9, [rcx - 4096]
    and r9, -4096
  .endm
  pmukit_kernel alias, pmukit_last_page
    mov [rax], r8
    mov r8, [r9]
  pmukit_kernel_end alias

  # Each kind comes a different number of times, so that one kernel tells them apart.
  pmukit_kernel prefetches
    prefetchnta [rax]
    pmukit_times 2, prefetcht0 [rax]
    pmukit_times 3, prefetcht1 [rax]
    pmukit_times 5, prefetcht2 [rax]
    pmukit_times 4, prefetchw [rax]
  pmukit_kernel_end prefetches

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

  pmukit_kernels_end
)");

namespace pmukit::kernels {
namespace {

Kernel partnered(Kernel kernel) {
  kernel.has_partner = true;
  kernel.iterations = slow_iterations / 8;
  return kernel;
}

}  // namespace

std::vector<Kernel> access_family() {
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
      make_kernel("alias-4k", "a store, and a load from 4K above it", PMUKIT_CODE(alias),
                  {.shape = {store_and_load, 6}, .iterations = quick_iterations, .bytes = 2 * small_page}),
      make_kernel("prefetches", "1 prefetchnta, 2 prefetcht0, 3 prefetcht1, 5 prefetcht2 and 4 prefetchw of one line",
                  PMUKIT_CODE(prefetches), in_page({{instructions, 15}}, 10)),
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

}  // namespace pmukit::kernels
