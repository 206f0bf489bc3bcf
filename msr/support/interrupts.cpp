#include "pmukit/msr/support/interrupts.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <memory>
#include <mutex>

#include "pmukit/msr/support/file.hpp"

namespace pmukit {
namespace {

constexpr std::array ending_signals{SIGINT,  SIGTERM, SIGHUP,    SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGXCPU, SIGVTALRM, SIGXFSZ, SIGPROF, SIGPWR,  SIGIO};

struct SignalState {
  std::mutex mutex;
  int guards = 0;
  std::array<struct sigaction, ending_signals.size()> previous{};
  std::atomic<pid_t> process = 0;
  std::atomic<int> wake = -1;
  std::atomic<int> signal = 0;
  std::atomic<int> count = 0;
  std::atomic<bool> from_terminal = false;
};
constinit SignalState signal_state;

void restore_dispositions();

void on_ending_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  if (getpid() != signal_state.process) {  // A child of the program, so young that it still has our handlers.
    restore_dispositions();
    raise(signal);
  } else {
    signal_state.from_terminal = info->si_code == SI_KERNEL && signal != SIGHUP;
    signal_state.signal = signal;
    ++signal_state.count;
    eventfd_write(signal_state.wake, 1);
  }
  errno = saved;
}

/// A handler that the program has installed since is its own, and stays.
void restore_dispositions() {
  for (std::size_t i = 0; i < ending_signals.size(); ++i) {
    struct sigaction current {};
    sigaction(ending_signals[i], nullptr, &current);
    if (current.sa_sigaction == on_ending_signal) sigaction(ending_signals[i], &signal_state.previous[i], nullptr);
  }
}

/// The child of a fork has no part in its parent's measurements.
void start_afresh_in_child() {
  if (signal_state.guards > 0) restore_dispositions();
  if (signal_state.wake >= 0) close(signal_state.wake.exchange(-1));
  std::construct_at(&signal_state.mutex);
  signal_state.guards = signal_state.signal = signal_state.count = 0;
}

}  // namespace

InterruptGuard::InterruptGuard() : process_(getpid()) {
  [[maybe_unused]] static const int watches_forks = pthread_atfork(nullptr, nullptr, start_afresh_in_child);
  const std::lock_guard lock(signal_state.mutex);
  if (signal_state.guards++ > 0) return;
  const StandardStreamsHeld streams;
  if (signal_state.wake < 0) signal_state.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  signal_state.process = process_;
  signal_state.signal = signal_state.count = 0;
  struct sigaction action {};
  action.sa_sigaction = on_ending_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (std::size_t i = 0; i < ending_signals.size(); ++i) {
    struct sigaction& previous = signal_state.previous[i];
    sigaction(ending_signals[i], nullptr, &previous);
    // What a program ignores or handles stays its own; but Python's handler of Ctrl-C would run only after us.
    if (previous.sa_handler == SIG_DFL || (ending_signals[i] == SIGINT && previous.sa_handler != SIG_IGN)) {
      sigaction(ending_signals[i], &action, nullptr);
    }
  }
}

InterruptGuard::~InterruptGuard() {
  if (getpid() != process_) return;
  const std::lock_guard lock(signal_state.mutex);
  if (--signal_state.guards == 0) restore_dispositions();
}

Interruption interruption() { return {signal_state.signal, signal_state.count, signal_state.from_terminal}; }

bool wait_for(int descriptor, Nanoseconds time) {
  std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {signal_state.wake, POLLIN, 0}}};
  time = std::max<Nanoseconds>(time, 0);
  const timespec timeout{time / second, time % second};
  if (ppoll(watched.data(), watched.size(), &timeout, nullptr) <= 0) return false;
  eventfd_t ignored = 0;
  if (watched[1].revents != 0) eventfd_read(signal_state.wake, &ignored);
  return watched[0].revents != 0;
}

}  // namespace pmukit
