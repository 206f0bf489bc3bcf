#include "pmukit/tools/workloads/kernels.hpp"

#include <cpuid.h>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/workloads/kernels/family.hpp"

namespace pmukit {
namespace {

/// How CPUID tells of an instruction set, and which register states of XCR0 the operating system must save for it.
struct InstructionSetFacts {
  std::string_view name;
  std::uint32_t leaf;
  std::uint32_t CpuidLeaf::*word;
  std::uint32_t flag;
  std::uint32_t states;
};

const InstructionSetFacts& facts_of(InstructionSet set) {
  constexpr std::uint32_t ymm_states = 0x06, zmm_states = 0xe6, fp16_flag = 1 << 23;
  static constexpr InstructionSetFacts all[] = {{"SSE2", 1, &CpuidLeaf::edx, bit_SSE2, 0},
                                                {"AVX", 1, &CpuidLeaf::ecx, bit_AVX, ymm_states},
                                                {"FMA", 1, &CpuidLeaf::ecx, bit_FMA, ymm_states},
                                                {"AVX2", 7, &CpuidLeaf::ebx, bit_AVX2, ymm_states},
                                                {"AVX-512", 7, &CpuidLeaf::ebx, bit_AVX512F, zmm_states},
                                                {"AVX-512 FP16", 7, &CpuidLeaf::edx, fp16_flag, zmm_states}};
  return all[static_cast<int>(set)];
}

[[noreturn]] void refuse_instructions(const Kernel& kernel, std::string_view why) {
  refuse("{} needs {}, which {}", kernel.name, facts_of(kernel.needs).name, why);
}

}  // namespace

std::span<const Kernel> built_in_kernels() {
  static const std::vector<Kernel> all = [] {
    using namespace kernels;
    std::vector<Kernel> made;
    for (const auto family :
         {control_family, access_family, arithmetic_family, port_family, front_end_family, memory_family}) {
      for (const Kernel& kernel : family()) made.push_back(kernel);
    }
    return made;
  }();
  return all;
}

const Kernel& kernel_named(std::string_view name) {
  for (const Kernel& kernel : built_in_kernels()) {
    if (kernel.name == name) return kernel;
  }
  std::vector<std::string> names;
  for (const Kernel& kernel : built_in_kernels()) names.emplace_back(kernel.name);
  return built_in_kernels()[parse_choice(name, "a kernel", names)];
}

void expect_instructions(const Kernel& kernel, const Cpuid& cpuid) {
  if (kernel.needs == InstructionSet::sse2) return;
  const InstructionSetFacts& facts = facts_of(kernel.needs);
  if (cpuid(0, 0).eax < facts.leaf || (cpuid(facts.leaf, 0).*facts.word & facts.flag) == 0)
    refuse_instructions(kernel, "this CPU lacks");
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
  const std::uint32_t states = facts_of(kernel.needs).states;
  if ((xcr0 & states) != states) refuse_instructions(kernel, "the operating system has not enabled");
}

}  // namespace pmukit
