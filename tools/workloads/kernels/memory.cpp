// Walks through memory that is sized for one level of the caches or TLBs.
#include "pmukit/tools/workloads/kernels/family.hpp"

asm(R"(
  pmukit_kernels

  .macro pmukit_advance bytes
    add rax, \bytes
    cmp rax, rcx
    cmovae rax, rdx
  .endm

  pmukit_kernel chase
    mov rax, [rax]
  pmukit_kernel_end chase

  pmukit_kernel stream
    mov r8, [rax]
    pmukit_advance 64
  pmukit_kernel_end stream

  pmukit_kernel stream_store
    mov [rax], rsi
    pmukit_advance 64
  pmukit_kernel_end stream_store

  pmukit_kernel stream_nt
    .irp at, 0, 16, 32, 48
      movntdq [rax + \at], xmm0
    .endr
    pmukit_advance 64
  pmukit_kernel_end stream_nt, sfence

  pmukit_kernel stream_prefetch
    prefetcht0 [rax]
    pmukit_advance 64
  pmukit_kernel_end stream_prefetch

  # Every third page, since a core may walk to the page after the one in use before it is asked to.
  pmukit_kernel page_store
    mov [rax], rsi
    pmukit_advance 12288
  pmukit_kernel_end page_store

  pmukit_kernels_end
)");

namespace pmukit::kernels {
namespace {

Kernel chasing(Footprint footprint, Pages pages, std::uint64_t iterations, std::uint64_t stride = 64) {
  using enum Signal;
  return {.shape = {.code = {{instructions, 1}, {loads, 1}}, .pattern = Pattern::chase, .stride = stride},
          .iterations = iterations,
          .footprint = footprint,
          .pages = pages};
}

/// `accesses` are the body's instructions beside the three that advance.
Kernel streaming(Signals accesses, Footprint footprint = Footprint::far_beyond_l3) {
  accesses[Signal::instructions] += 3;
  return {.shape = {.code = accesses, .cycles = 3, .pattern = Pattern::stream},
          .iterations = quick_iterations,
          .footprint = footprint,
          .pages = Pages::huge};
}

Kernel by_small_pages(Kernel kernel) {
  kernel.shape.stride = small_page;
  kernel.pages = Pages::small;
  kernel.iterations = slow_iterations / 2;
  return kernel;
}

Kernel sized(std::uint64_t bytes, Kernel kernel) {
  kernel.bytes = bytes;
  return kernel;
}

Kernel on_another_socket(Kernel kernel) {
  kernel.remote = true;
  return kernel;
}

}  // namespace

std::vector<Kernel> memory_family() {
  using enum Signal;
  using enum Footprint;
  const MachineCode chase = PMUKIT_CODE(chase), stream = PMUKIT_CODE(stream), stream_store = PMUKIT_CODE(stream_store),
                    stream_nt = PMUKIT_CODE(stream_nt), prefetch = PMUKIT_CODE(stream_prefetch),
                    page_store = PMUKIT_CODE(page_store);
  const Signals one_load{{instructions, 1}, {loads, 1}}, one_store{{instructions, 1}, {stores, 1}};
  const Signals one_prefetch{{instructions, 1}};
  const Kernel far_chase = chasing(far_beyond_l3, Pages::huge, slow_iterations / 2);
  Kernel non_temporal = streaming({{instructions, 4}, {stores, 4}});
  non_temporal.shape.non_temporal = true;
  return {
      make_kernel("chase", "dependent loads in a random cycle, one a line", chase,
                  chasing(beyond_l3, Pages::any, quick_iterations)),
      make_kernel("stream", "one load a line, in order, once", stream,
                  {.shape = streaming(one_load).shape, .footprint = beyond_l3}),
      make_kernel("l1-chase", "chase within one page", chase, chasing(page, Pages::any, quick_iterations)),
      make_kernel("l2-chase", "chase over 4 times L1, at most half of L2", chase,
                  chasing(l2, Pages::huge, quick_iterations / 2)),
      make_kernel("l3-chase", "chase over 4 times L2", chase, chasing(l3, Pages::huge, slow_iterations / 2)),
      make_kernel("dram-chase", "chase over 8 times L3", chase, far_chase),
      make_kernel("remote-chase", "the same in the memory of another socket", chase, on_another_socket(far_chase)),
      make_kernel("stlb-chase", "chase with one load a page, over 512 small pages", chase,
                  sized(pages_within_stlb * small_page, chasing(page, Pages::small, slow_iterations, small_page))),
      make_kernel("tlb-4k", "chase with one load a page, over 32768 small pages", chase,
                  chasing(beyond_tlb, Pages::small, slow_iterations / 4, small_page)),
      make_kernel("tlb-2m", "chase with one load in 4K, over 16 huge pages", chase,
                  chasing(within_huge_tlb, Pages::huge, slow_iterations / 4, small_page)),
      make_kernel("stlb-store", "one store to every third of 1536 small pages", page_store,
                  sized(3 * pages_within_stlb * small_page, by_small_pages(streaming(one_store, page)))),
      make_kernel("tlb-4k-store", "one store to every third of 32768 small pages", page_store,
                  by_small_pages(streaming(one_store, beyond_tlb))),
      make_kernel("l2-store", "one store a line, in order, over 4 times L1", stream_store, streaming(one_store, l2)),
      make_kernel("l3-store", "one store a line, in order, over 4 times L2", stream_store, streaming(one_store, l3)),
      make_kernel("l2-prefetch", "one prefetcht0 a line, in order, over 4 times L1", prefetch,
                  streaming(one_prefetch, l2)),
      make_kernel("l3-prefetch", "one prefetcht0 a line, in order, over 4 times L2", prefetch,
                  streaming(one_prefetch, l3)),
      make_kernel("stream-load", "one load a line, in order, over 8 times L3", stream, streaming(one_load)),
      make_kernel("stream-store", "one store a line, likewise", stream_store, streaming(one_store)),
      make_kernel("stream-nt", "4 non-temporal stores that fill a line, likewise", stream_nt, non_temporal),
      make_kernel("remote-nt", "the same in the memory of another socket", stream_nt, on_another_socket(non_temporal)),
  };
}

}  // namespace pmukit::kernels
