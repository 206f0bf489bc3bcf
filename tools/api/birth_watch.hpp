#pragma once

#include <cstdint>

#include "pmukit/msr/machine.hpp"

struct perf_event_mmap_page;

namespace pmukit {

/// Tells, with no system call, whether a thread has started other threads or processes.
class BirthWatch {
 public:
  BirthWatch(Machine& machine, int thread);

  /// Whether it has since the last call.
  [[nodiscard]] bool take_births();

 private:
  PerfDescriptor event_;
  volatile perf_event_mmap_page* ring_ = nullptr;
};

}  // namespace pmukit
