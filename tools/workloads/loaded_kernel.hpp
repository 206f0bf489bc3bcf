#pragma once

#include <memory>
#include <string>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/workloads/subject.hpp"

namespace pmukit {

struct KernelOptions {
  CpuId cpu = 0;
  Nanoseconds timeout = 5 * second;  ///< For one run of a user's kernel.
};

/// The kernel crashed or hung.
class KernelFailure : public Error {
 public:
  explicit KernelFailure(const std::string& message) : Error(Fault::invalid, message) {}
};

/// A workload that is kept pinned and ready, with its memory, and whose parts are run on request.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;

  /// One run, held until it is released. Its finish() gives the time that it took, or throws a KernelFailure.
  [[nodiscard]] virtual std::unique_ptr<Subject> prepare(std::size_t part, std::uint64_t iterations) = 0;
  [[nodiscard]] virtual bool has_huge_pages() const = 0;
  /// After a KernelFailure it is of no more use.
  [[nodiscard]] virtual bool failed() const { return false; }
};

}  // namespace pmukit
