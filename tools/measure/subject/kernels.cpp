#include "pmukit/tools/measure/subject/kernels.hpp"

#include <algorithm>
#include <vector>

// The cursor is in rax, the iterations left in rsi, and the memory lies from rdx to rcx.
asm(R"(
  .pushsection .text
  .intel_syntax noprefix
  .macro pmukit_kernel name
    .p2align 6
    .globl pmukit_\name, pmukit_\name\()_end
    .hidden pmukit_\name, pmukit_\name\()_end
    .type pmukit_\name, @function
    pmukit_\name:
    mov rax, rdi
    1:
  .endm
  .macro pmukit_kernel_end name
    dec rsi
    jnz 1b
    ret
    pmukit_\name\()_end:
    .size pmukit_\name, . - pmukit_\name
  .endm

  pmukit_kernel chase
    mov rax, [rax]
  pmukit_kernel_end chase

  pmukit_kernel stream
    mov r8, [rax]
    add rax, 64
    cmp rax, rcx
    cmovae rax, rdx
  pmukit_kernel_end stream

  .att_syntax
  .popsection
)");

extern "C" {
char* pmukit_chase(char*, std::uint64_t, char*, char*);
char* pmukit_stream(char*, std::uint64_t, char*, char*);
extern const char pmukit_chase_end[], pmukit_stream_end[];
}

namespace pmukit {
namespace {

Kernel make_kernel(std::string_view name, Kernel::Code code, const char* end, sim::Loop shape) {
  using enum sim::Signal;
  // The loop's own dec and jnz, which fuse into one uop.
  shape.code[instructions] += 2;
  shape.code[uops] = shape.code[instructions] - 1;
  for (const sim::Signal signal : {branches, conditional_branches, taken_branches}) shape.code[signal] += 1;
  shape.code_address = reinterpret_cast<std::uint64_t>(code);
  shape.code_bytes = reinterpret_cast<std::uint64_t>(end) - shape.code_address;
  return {name, code, shape};
}

}  // namespace

const Kernel& kernel_named(std::string_view name) {
  using enum sim::Signal;
  static const std::vector<Kernel> all{
      make_kernel("chase", pmukit_chase, pmukit_chase_end, {{{instructions, 1}, {loads, 1}}, 1, sim::Pattern::chase}),
      make_kernel("stream", pmukit_stream, pmukit_stream_end,
                  {{{instructions, 4}, {loads, 1}}, 3, sim::Pattern::stream}),
  };
  return all.at(std::find_if(all.begin(), all.end(), [&](const Kernel& kernel) { return kernel.name == name; }) -
                all.begin());
}

}  // namespace pmukit
