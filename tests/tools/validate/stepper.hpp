#pragma once

// Runs a kernel natively with the trap flag set, and has Zydis say what each instruction that it executed does.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pmukit/tools/workloads/kernels.hpp"

namespace pmukit::testing {

/// Counts by kind ("loads", "fp_256", "single_scalar") and by mnemonic ("nop", "vpaddd/256").
using Tally = std::map<std::string, double>;

struct Executed {
  Tally tally;
  std::set<std::uint64_t> lines, pages;            ///< Of data, but for the stack.
  std::map<std::uint64_t, int> visits;             ///< Of each instruction, by its address.
  std::set<std::uint64_t> code_lines, code_pages;  ///< Within the kernel's memory.
};

[[nodiscard]] Executed execute(const Kernel& kernel, std::uint64_t bytes, std::uint64_t iterations);
/// The difference of two runs, so that what comes before and after the loop cancels. Where this CPU lacks a kernel's
/// instructions, its loop is read instead, and must be free of other branches.
[[nodiscard]] Tally per_iteration(const Kernel& kernel);
/// The instructions of the loop, the last two being dec and jnz, in Intel's syntax.
[[nodiscard]] std::vector<std::string> loop_text(const Kernel& kernel);

}  // namespace pmukit::testing
