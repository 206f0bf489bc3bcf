#pragma once

#include <memory>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/workloads/assembly.hpp"
#include "pmukit/tools/workloads/loaded_kernel.hpp"

namespace pmukit {

/// A kernel, or the two loops of a user's, loaded, warm and timed. In a dry run nothing is started.
class KernelRunner {
 public:
  /// Refuses, with the reason, if this machine cannot run it.
  KernelRunner(Host& host, Workload workload, const KernelOptions& options);

  [[nodiscard]] const Workload& workload() const { return workload_; }
  /// The iterations of the shortest run that is worth counting.
  [[nodiscard]] std::uint64_t step() const { return step_; }
  /// How many iterations of its last part take about so long.
  [[nodiscard]] std::uint64_t iterations_in(Nanoseconds time) const;
  [[nodiscard]] bool has_huge_pages() const { return !loaded_ || loaded_->has_huge_pages(); }
  [[nodiscard]] bool failed() const { return loaded_ && loaded_->failed(); }
  /// As LoadedKernel::prepare().
  [[nodiscard]] std::unique_ptr<Subject> prepare(std::size_t part, std::uint64_t iterations);

 private:
  Nanoseconds run_uncounted(std::size_t part, std::uint64_t iterations);
  void time_an_iteration();
  void warm_up();

  Host& host_;
  Workload workload_;
  std::unique_ptr<LoadedKernel> loaded_;
  double iteration_time_ = 1;  ///< In nanoseconds.
  std::uint64_t step_ = 1;
};

}  // namespace pmukit
