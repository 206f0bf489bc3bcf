// Instructions of one uop that only some execution ports take, the same ones from Haswell to Redwood Cove.
#include "pmukit/tools/workloads/kernels/family.hpp"

// A body of 32 copies that starts a line also ends at a multiple of 32 bytes. So dec and jnz never straddle such a
// boundary, where Skylake would neither fuse nor cache them.
asm(R"(
  pmukit_kernels

  .macro pmukit_port_kernel name, instruction:vararg
    pmukit_kernel \name, .p2align 6
      pmukit_times 32, \instruction
    pmukit_kernel_end \name
  .endm
  pmukit_port_kernel port_0, pmovmskb r8d, xmm0
  pmukit_port_kernel port_1, imul r8, r9, 3
  pmukit_port_kernel port_5, movq xmm0, r8

  pmukit_kernel ports_0_6, .p2align 6
    .rept 8
      .irp shifted, r8, r9, r10, r11
        sar \shifted, 3
      .endr
    .endr
  pmukit_kernel_end ports_0_6

  pmukit_kernels_end
)");

namespace pmukit::kernels {

std::vector<Kernel> port_family() {
  const Signals body{{Signal::instructions, 32}};
  return {
      make_kernel("port-0", "32 pmovmskb", PMUKIT_CODE(port_0), in_page(body, 32)),
      make_kernel("port-1", "32 independent imul", PMUKIT_CODE(port_1), in_page(body, 32)),
      make_kernel("port-5", "32 movq to a vector register", PMUKIT_CODE(port_5), in_page(body, 32)),
      make_kernel("ports-0-6", "32 shifts of 4 registers", PMUKIT_CODE(ports_0_6), in_page(body, 17)),
  };
}

}  // namespace pmukit::kernels
