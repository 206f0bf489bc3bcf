#pragma once

#include <span>

#include "pmukit/tools/measure/engine/count.hpp"
#include "pmukit/tools/measure/engine/kernel_runner.hpp"

namespace pmukit {

/// Counts one copy of a user's assembly: the difference between its two loops, over the copies by which they differ.
class PerCopyCounter {
 public:
  /// For a subject that is assembly, on the engine's one CPU.
  PerCopyCounter(Engine& engine, const SubjectSpec& subject);

  /// One pass of admitted tracks. The readings are those of one copy, and the time is that of copies() of them.
  [[nodiscard]] Measurement count(const Selection& selection, std::span<const Track> tracks, std::size_t pass);
  [[nodiscard]] double copies() const;
  /// Says that the counts are per copy, and gives the result "assembly".
  void describe(Result& result, Nanoseconds elapsed) const;

 private:
  Engine& engine_;
  KernelRunner runner_;
  std::uint64_t iterations_;
};

/// Bad input if there is another subject too. Otherwise assembles the text, so that its mistakes show first.
void check_assembly(Host& host, const SubjectSpec& subject);
/// The longer loop alone, to run for as long as a sweep or a profile needs it.
[[nodiscard]] Workload repeated_assembly(Host& host, const SubjectSpec& subject);

}  // namespace pmukit
