#pragma once

#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/validate/checks.hpp"
#include "pmukit/tools/validate/kernel_cpu.hpp"
#include "pmukit/tools/validate/steps.hpp"

namespace pmukit {

/// Measures and judges checks. Those of one kernel that need the same conditions are one step.
class Checking {
 public:
  /// Announces its steps. A check of every counter becomes one for each.
  Checking(KernelCpu& cpu, NamedKernels& kernels, Steps& steps, std::vector<Check> checks);
  Checking(const Checking&) = delete;

  [[nodiscard]] std::vector<Check> run() &&;

 private:
  using Batch = std::vector<Check*>;

  void try_batch(const Batch& batch);

  KernelCpu& cpu_;
  NamedKernels& kernels_;
  Steps& steps_;
  std::vector<Check> checks_;
  std::map<std::string, Batch> batches_;
};

}  // namespace pmukit
