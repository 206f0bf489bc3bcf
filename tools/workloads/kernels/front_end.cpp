// Code that fits the uop cache or not, and code as large as a cache or a TLB, which is written at run time.
#include <sys/mman.h>

#include <cstring>
#include <numeric>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/workloads/kernels/family.hpp"

asm(R"(
  pmukit_kernels

  # Too long for the loop stream detector, and sparse enough for the uop cache's 18 uops in 32 bytes.
  pmukit_kernel uop_cache, .p2align 6
    .rept 128
      .irp flipped, r8, r9, r10, r11
        not \flipped
      .endr
    .endr
  pmukit_kernel_end uop_cache

  # Twice the largest uop cache, in half of the smallest instruction cache.
  pmukit_kernel decoders, .p2align 6
    .rept 2048
      .irp flipped, eax, ecx, edx, eax
        not \flipped
      .endr
    .endr
  pmukit_kernel_end decoders, mov rax, rdi

  pmukit_kernel long_prefix, .p2align 6
    .rept 1024
      add cx, 0x1234
      .irp flipped, eax, edx, eax, ecx, edx, eax, edx
        not \flipped
      .endr
    .endr
  pmukit_kernel_end long_prefix, mov rax, rdi

  # Enters the code that the memory holds, at the cursor.
  .p2align 6
  .globl pmukit_enter, pmukit_enter_end
  .hidden pmukit_enter, pmukit_enter_end
  pmukit_enter:
    jmp rdi
  pmukit_enter_end:

  # One link of a chain. Its last four bytes become the distance to the next link.
  .globl pmukit_link, pmukit_link_end
  .hidden pmukit_link, pmukit_link_end
  pmukit_link:
  1: dec rsi
    .byte 0x74, 5
    .byte 0xe9
    .long 0
  pmukit_link_end:

  # What follows each link, for the iteration that is the last: it returns the link's address as the cursor.
  .globl pmukit_leave, pmukit_leave_end
  .hidden pmukit_leave, pmukit_leave_end
  pmukit_leave:
    lea rax, [rip + 1b]
    ret
  pmukit_leave_end:

  # It runs from a copy in its memory, and writes the operand of its own next instruction.
  pmukit_kernel self_modifying
    mov byte ptr [rip + 2f + 1], sil
    2: mov cl, 0
  pmukit_kernel_end self_modifying

  pmukit_kernels_end
)");

namespace pmukit::kernels {
namespace {

/// Returns the end of the copy.
char* copy_code(MachineCode code, char* to) {
  const auto* const from = reinterpret_cast<const char*>(code.begin);
  return std::copy(from, code.end, to);
}

void make_executable(char* begin, std::uint64_t bytes, int also) {
  if (mprotect(begin, bytes, PROT_READ | PROT_EXEC | also) != 0)
    refuse("this kernel writes its own code, and the system does not let it run: {}", error_text(errno));
}

/// Puts a link every `stride` bytes, each of which jumps about `hop` links ahead, in one cycle through all.
template <std::uint64_t stride, std::uint64_t hop>
void write_chain(char* begin, std::uint64_t bytes) {
  if (bytes > INT32_MAX) refuse("a jump reaches 2G at most, so code cannot be larger");
  const std::uint64_t links = bytes / stride;
  std::uint64_t ahead = hop;
  while (std::gcd(ahead, links) != 1) ++ahead;
  for (std::uint64_t link = 0; link < links; ++link) {
    char* const after_jump = copy_code(PMUKIT_CODE(link), begin + link * stride);
    const auto distance = static_cast<std::int32_t>(begin + (link + ahead) % links * stride - after_jump);
    std::memcpy(after_jump - sizeof distance, &distance, sizeof distance);
    copy_code(PMUKIT_CODE(leave), after_jump);
  }
  make_executable(begin, bytes, PROT_NONE);
}

void write_self_modifying(char* begin, std::uint64_t bytes) {
  copy_code(PMUKIT_CODE(self_modifying), begin);
  make_executable(begin, bytes, PROT_WRITE);
}

/// A link's jz is not taken and its jmp is, where other kernels have a jnz that is taken.
Kernel chained(void (*write)(char*, std::uint64_t), double duration, Footprint footprint, std::uint64_t bytes = 0) {
  using enum Signal;
  Kernel kernel = in_page({{instructions, 1}, {branches, 1}, {untaken_branches, 1}}, duration);
  kernel.footprint = footprint;
  kernel.bytes = bytes;
  kernel.pages = Pages::small;
  kernel.prepare = write;
  return kernel;
}

}  // namespace

std::vector<Kernel> front_end_family() {
  using enum Signal;
  using enum Footprint;
  const MachineCode enter = PMUKIT_CODE(enter);
  // Lines follow one another, so that what is prefetched is also run. Pages do not, so that no walk is made early.
  const auto by_line = write_chain<64, 1>, by_page = write_chain<small_page, 17>;
  constexpr std::uint64_t four_times_the_largest_l1 = 256 << 10;
  Kernel self_modifying = in_page({{instructions, 2}, {stores, 1}}, 500);
  self_modifying.prepare = write_self_modifying;
  return {
      make_kernel("uop-cache", "512 instructions of one uop", PMUKIT_CODE(uop_cache),
                  in_page({{instructions, 512}}, 130)),
      make_kernel("decoders", "8192 instructions of one uop and two bytes", PMUKIT_CODE(decoders),
                  in_page({{instructions, 8192}}, 4096)),
      make_kernel("long-prefix", "8192 instructions, every eighth with a prefix that changes its length",
                  PMUKIT_CODE(long_prefix), in_page({{instructions, 8192}}, 6000)),
      make_kernel("l2-code", "a jump to the next line, over 256K of code", enter,
                  chained(by_line, 10, page, four_times_the_largest_l1)),
      make_kernel("l3-code", "the same over 4 times L2", enter, chained(by_line, 30, l3)),
      make_kernel("stlb-code", "a jump to another page, over 512 small pages", enter,
                  chained(by_page, 60, page, pages_within_stlb * small_page)),
      make_kernel("tlb-4k-code", "the same over 32768 small pages", enter, chained(by_page, 120, beyond_tlb)),
      make_kernel("self-modifying", "a store into the next instruction", enter, self_modifying),
  };
}

}  // namespace pmukit::kernels
