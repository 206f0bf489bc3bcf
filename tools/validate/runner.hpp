#pragma once

#include <memory>
#include <string>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/validate/assembly.hpp"

namespace pmukit {

/// A kernel with its size.
struct Specimen {
  std::string name;
  Workload workload;  ///< One part, or the two loops of `assembled`.
  std::shared_ptr<const AssembledKernel> assembled;
  std::uint64_t unroll = 0;
};

/// The kernel crashed or hung.
class KernelFailure : public Error {
 public:
  explicit KernelFailure(const std::string& message) : Error(Fault::invalid, message) {}
};

struct RunnerOptions {
  CpuId cpu = 0;
  SubjectSpec user;                  ///< Says as whom a user's kernel runs.
  Nanoseconds timeout = 5 * second;  ///< For one run of a user's kernel.
};

/// Keeps a kernel pinned and warm, with its memory, in a process of its own, and runs it on request.
class KernelRunner {
 public:
  /// Refuses, with the reason, if this machine cannot run it.
  KernelRunner(Host& host, Specimen specimen, const RunnerOptions& options);
  KernelRunner(const KernelRunner&) = delete;
  ~KernelRunner();

  [[nodiscard]] const Specimen& specimen() const { return specimen_; }
  /// The iterations of the shortest run.
  [[nodiscard]] std::uint64_t step() const { return step_; }
  [[nodiscard]] bool has_huge_pages() const;
  /// After a KernelFailure it is of no more use.
  [[nodiscard]] bool failed() const;
  /// One run, held until it is released. Its finish() throws a KernelFailure.
  [[nodiscard]] std::unique_ptr<Subject> prepare(std::size_t part, std::uint64_t iterations);

 private:
  class Process;
  class Turn;

  void expect_room() const;
  Nanoseconds run_uncounted(std::size_t part, std::uint64_t iterations);
  void warm_up();
  void calibrate();

  Host& host_;
  Specimen specimen_;
  CpuId cpu_;
  std::unique_ptr<Process> process_;  ///< None on a simulator or in a dry run.
  std::uint64_t step_ = 1;
};

}  // namespace pmukit
