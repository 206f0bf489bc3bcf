#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "pmukit/tools/measure/engine/subject.hpp"

namespace pmukit {

inline constexpr std::uint64_t max_unroll = 1024;

/// A user's kernel, in the Intel syntax of GNU as. r14 points to its memory, and r15 is the loop's.
struct AssemblyText {
  std::string body;
  std::string init;  ///< Runs once before the loop of each run.
  std::uint64_t bytes = 1 << 20;
  std::uint64_t unroll = 32;
};

/// The text as two loops: of `unroll` copies of the body, and of twice as many. Their difference is free of the loop.
class AssembledKernel {
 public:
  /// Runs the system's assembler as `user` says. Bad input, with its messages, if the text does not assemble.
  AssembledKernel(const AssemblyText& text, const SubjectSpec& user);
  AssembledKernel(const AssembledKernel&) = delete;

  /// A part for each loop.
  [[nodiscard]] Workload workload() const { return {{{&loops_[0], bytes_}, {&loops_[1], bytes_}}}; }

 private:
  std::uint64_t bytes_;
  std::array<Kernel, 2> loops_;
  std::shared_ptr<char> code_;
};

}  // namespace pmukit
