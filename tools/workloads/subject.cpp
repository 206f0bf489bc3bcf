#include "pmukit/tools/workloads/subject.hpp"

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"

namespace pmukit {

int interrupted_status() { return interruption().signal != 0 ? 128 + interruption().signal : 0; }

bool TimedSubject::wait_until(Nanoseconds deadline) {
  while (interruption().signal == 0) {
    if (ended_by(std::min(deadline, end_)) || machine_.now() >= end_) return true;
    if (machine_.now() >= deadline) return false;
  }
  return true;
}

Outcome TimedSubject::finish() { return {interrupted_status()}; }

}  // namespace pmukit
