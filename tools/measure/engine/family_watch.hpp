#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// Follows a command and all that it starts, by software events that need no counter, to tell afterwards whether the
/// run was the whole of its work. Where perf is closed to us, only the command itself is seen.
class FamilyWatch {
 public:
  /// The command is still held, and pinned to `cpus` if there are any.
  FamilyWatch(Machine& machine, int pid, std::span<const CpuId> cpus);

  /// Once it has ended and before it is reaped: why it ran elsewhere, or nothing.
  [[nodiscard]] std::optional<std::string> strayed() const;
  /// The same, or why its work went on after an end that we did not bring about.
  [[nodiscard]] std::optional<std::string> flaw() const;

 private:
  Machine& machine_;
  int pid_;
  std::vector<CpuId> cpus_;
  PerfDescriptor anywhere_;
  std::vector<PerfDescriptor> on_each_cpu_;
  bool sees_end_ = false;
};

}  // namespace pmukit
