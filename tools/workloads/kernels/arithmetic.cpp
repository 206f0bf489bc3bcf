// Floating point, integer vectors, divides, and what needs a microcode assist.
#include "pmukit/tools/workloads/kernels/family.hpp"

asm(R"(
  pmukit_kernels

  .macro pmukit_set_mxcsr value
    stmxcsr [rsp - 4]
    mov dword ptr [rsp - 8], \value
    ldmxcsr [rsp - 8]
  .endm
  .macro pmukit_restore_mxcsr then
    ldmxcsr [rsp - 4]
    \then
  .endm
  # Intel describes its floating-point events with DAZ and FTZ set.
  .macro pmukit_flush_denormals
    xorps xmm0, xmm0
    xorps xmm1, xmm1
    pmukit_set_mxcsr 0x9fc0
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
  pmukit_fp_kernel single_scalar, nop, addss xmm0, xmm1
  pmukit_fp_kernel single_128, nop, addps xmm0, xmm1
  pmukit_fp_kernel single_256, vzeroupper, vaddps ymm0, ymm0, ymm1
  pmukit_fp_kernel single_512, vzeroupper, vaddps zmm0, zmm0, zmm1

  # In the mixtures each kind comes a power of two times, so that a count tells which kinds it is the sum of.
  pmukit_kernel fp_mixed, pmukit_flush_denormals
    vaddsd xmm0, xmm1, xmm1
    pmukit_times 2, vaddss xmm0, xmm1, xmm1
    pmukit_times 4, vaddpd xmm0, xmm1, xmm1
    pmukit_times 8, vaddps xmm0, xmm1, xmm1
    pmukit_times 16, vaddpd ymm0, ymm1, ymm1
    pmukit_times 32, vaddps ymm0, ymm1, ymm1
  pmukit_kernel_end fp_mixed, pmukit_restore_mxcsr vzeroupper

  pmukit_kernel half_mixed, pmukit_flush_denormals
    vaddsh xmm0, xmm1, xmm1
    pmukit_times 2, vaddph xmm0, xmm1, xmm1
    pmukit_times 4, vaddph ymm0, ymm1, ymm1
    pmukit_times 8, vaddph zmm0, zmm1, zmm1
  pmukit_kernel_end half_mixed, pmukit_restore_mxcsr vzeroupper

  pmukit_kernel int_mixed
    vpaddd xmm0, xmm1, xmm1
    pmukit_times 2, vpaddd ymm0, ymm1, ymm1
    pmukit_times 4, vpmuludq ymm0, ymm1, ymm1
    pmukit_times 8, vpshufd ymm0, ymm1, 27
  pmukit_kernel_end int_mixed, vzeroupper

  .macro pmukit_two_doubles first, second
    movabs r8, \first
    movq xmm1, r8
    movabs r8, \second
    movq xmm2, r8
    pmukit_set_mxcsr 0x1f80
  .endm
  # Pi by e: a divider may finish early with rounder numbers.
  pmukit_kernel fp_divide, pmukit_two_doubles 0x400921fb54442d18, 0x4005bf0a8b145769
    movaps xmm0, xmm1
    divsd xmm0, xmm2
  pmukit_kernel_end fp_divide, pmukit_restore_mxcsr nop

  # A denormal times 1, with neither DAZ nor FTZ.
  pmukit_kernel denormal, pmukit_two_doubles 0x1000, 0x3ff0000000000000
    movaps xmm0, xmm1
    mulsd xmm0, xmm2
  pmukit_kernel_end denormal, pmukit_restore_mxcsr nop

  pmukit_kernel int_divide, mov r8d, 7
    mov eax, 0x7fffffff
    xor edx, edx
    div r8d
  pmukit_kernel_end int_divide, mov rax, rdi

  pmukit_kernel sse_avx, pmukit_flush_denormals
    vcmpps ymm2, ymm1, ymm1, 0
    addps xmm0, xmm1
  pmukit_kernel_end sse_avx, pmukit_restore_mxcsr vzeroupper

  pmukit_kernel x87, fldz
    fadd st, st(0)
  pmukit_kernel_end x87, fstp st(0)

  pmukit_kernel microcode
    fld1
    fsin
    fstp st(0)
  pmukit_kernel_end microcode

  pmukit_kernels_end
)");

namespace pmukit::kernels {

std::vector<Kernel> arithmetic_family() {
  using enum Signal;
  using enum InstructionSet;
  const auto of_doubles = [](Signal width, double operations, InstructionSet needs) {
    return in_page({{instructions, 1}, {width, operations}}, 4, needs);
  };
  const auto of_singles = [](InstructionSet needs) { return in_page({{instructions, 1}}, 4, needs); };
  return {
      make_kernel("fp-scalar", "addsd", PMUKIT_CODE(fp_scalar), of_doubles(fp_scalar, 1, sse2)),
      make_kernel("fp-128", "addpd", PMUKIT_CODE(fp_128), of_doubles(fp_128, 1, sse2)),
      make_kernel("fp-256", "256-bit vaddpd", PMUKIT_CODE(fp_256), of_doubles(fp_256, 1, avx)),
      make_kernel("fp-fma", "256-bit vfmadd231pd", PMUKIT_CODE(fp_fma), of_doubles(fp_256, 2, fma)),
      make_kernel("fp-512", "512-bit vaddpd", PMUKIT_CODE(fp_512), of_doubles(fp_512, 1, avx512f)),
      make_kernel("single-scalar", "addss", PMUKIT_CODE(single_scalar), of_singles(sse2)),
      make_kernel("single-128", "addps", PMUKIT_CODE(single_128), of_singles(sse2)),
      make_kernel("single-256", "256-bit vaddps", PMUKIT_CODE(single_256), of_singles(avx)),
      make_kernel("single-512", "512-bit vaddps", PMUKIT_CODE(single_512), of_singles(avx512f)),
      make_kernel("fp-mixed", "additions of doubles and singles: 1 and 2 scalar, 4 and 8 of 128 bits, 16 and 32 of 256",
                  PMUKIT_CODE(fp_mixed),
                  in_page({{instructions, 63}, {fp_scalar, 1}, {fp_128, 4}, {fp_256, 16}}, 32, avx)),
      make_kernel("half-mixed", "additions of halves: 1 scalar, 2 of 128 bits, 4 of 256 and 8 of 512",
                  PMUKIT_CODE(half_mixed), in_page({{instructions, 15}}, 15, avx512fp16)),
      make_kernel("int-mixed", "1 vpaddd of 128 bits; of 256 bits, 2 vpaddd, 4 vpmuludq and 8 vpshufd",
                  PMUKIT_CODE(int_mixed), in_page({{instructions, 15}}, 8, avx2)),
      make_kernel("fp-divide", "divsd, after a copy of its operand", PMUKIT_CODE(fp_divide),
                  in_page({{instructions, 2}, {fp_scalar, 1}}, 5)),
      make_kernel("int-divide", "a 32-bit div, after setting its operands", PMUKIT_CODE(int_divide),
                  in_page({{instructions, 3}}, 10)),
      make_kernel("denormal", "mulsd of a denormal, after a copy of it", PMUKIT_CODE(denormal),
                  in_page({{instructions, 2}, {fp_scalar, 1}}, 160)),
      make_kernel("sse-avx", "a 256-bit AVX instruction, then an SSE one with no vzeroupper between",
                  PMUKIT_CODE(sse_avx), in_page({{instructions, 2}}, 200, avx)),
      make_kernel("x87", "fadd", PMUKIT_CODE(x87), in_page({{instructions, 1}}, 3)),
      make_kernel("microcode", "fsin, between a push and a pop", PMUKIT_CODE(microcode),
                  in_page({{instructions, 3}}, 100)),
  };
}

}  // namespace pmukit::kernels
