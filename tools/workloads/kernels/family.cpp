#include "pmukit/tools/workloads/kernels/family.hpp"

namespace pmukit::kernels {

Kernel make_kernel(std::string_view name, std::string_view summary, MachineCode code, Kernel kernel) {
  using enum Signal;
  Loop& shape = kernel.shape;
  // The loop's own dec and jnz, which fuse into one uop.
  shape.code[instructions] += 2;
  shape.code[uops] = shape.code[instructions] - 1;
  for (const Signal signal : {branches, conditional_branches, taken_branches}) shape.code[signal] += 1;
  shape.code_address = reinterpret_cast<std::uint64_t>(code.begin);
  shape.code_bytes = reinterpret_cast<std::uint64_t>(code.end) - shape.code_address;
  kernel.name = name;
  kernel.summary = summary;
  kernel.code = code.begin;
  return kernel;
}

Kernel in_page(const Signals& body, double cycles, InstructionSet needs) {
  constexpr double most_cycles_of_a_run = 1 << 25;
  std::uint64_t iterations = quick_iterations;
  while (static_cast<double>(iterations) * cycles > most_cycles_of_a_run) iterations /= 2;
  return {.shape = {body, cycles}, .iterations = iterations, .needs = needs};
}

}  // namespace pmukit::kernels
