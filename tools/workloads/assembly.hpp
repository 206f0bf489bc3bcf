#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit {

inline constexpr std::uint64_t max_unroll = 1024;

/// A user's kernel, in the Intel syntax of GNU as. r14 points to its memory, and rsi, rdi and rbp each to the middle of
/// another MiB. r15 is the loop's.
struct AssemblyText {
  std::string body;
  std::string init;  ///< Runs once before the loop of each run.
  std::uint64_t bytes = 1 << 20;
  std::uint64_t unroll = 32;
};

/// The text as two loops: of `unroll` copies of the body, and of twice as many. Their difference is free of the loop.
class AssembledKernel {
 public:
  /// Gives the ELF object of a source, which it calls `what` in an error.
  using Assembler = std::function<std::string(std::string_view source, std::string_view what)>;

  /// A workload with a part for each loop, the shorter first. Bad input if the text cannot be a kernel.
  [[nodiscard]] static Workload workload_of(const AssemblyText& text, const Assembler& assembler);

  AssembledKernel(const AssemblyText& text, const Assembler& assembler);
  AssembledKernel(const AssembledKernel&) = delete;

  /// Of the body, in one iteration of the shorter loop.
  [[nodiscard]] std::uint64_t copies() const { return copies_; }

 private:
  std::uint64_t copies_;
  std::array<Kernel, 2> loops_;
  std::shared_ptr<char> code_;
};

/// Whether an instruction of the text has r15, or a part of it, as an operand that it writes.
[[nodiscard]] bool writes_r15(std::string_view text);

}  // namespace pmukit
