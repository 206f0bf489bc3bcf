#pragma once

#include <csignal>
#include <utility>
#include <vector>

#include "pmukit/msr/support/time.hpp"

namespace pmukit {

/// While one lives, a signal that would end the process ends the measurement instead, so that the machine is restored
/// before we go. They nest, also across threads. The child of a fork is free of them.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  ~InterruptGuard();

 private:
  pid_t process_;
};

struct Interruption {
  int signal = 0;  ///< 0 if none has come since the outermost guard began.
  int count = 0;
  bool from_terminal = false;  ///< The measured command has then had it too.
};

[[nodiscard]] Interruption interruption();

/// Sleeps until `descriptor` (if not -1) can be read, which it returns, or for `time`, or until a new interruption.
bool wait_for(int descriptor, Nanoseconds time);

}  // namespace pmukit
