#include "pmukit/msr/safety/guardian.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>

#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/safety/overflow_guard.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Our device files and the journal's lock stay. Pipes, sockets and perf events must end when their owner closes them,
/// and so must the locks of a program that uses the library.
void close_all_but_our_files(int lifeline) {
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const int descriptor = static_cast<int>(to_number(name).value_or(0));
    struct stat status {};
    if (descriptor == lifeline || fstat(descriptor, &status) != 0) continue;
    if (!Descriptor::is_ours(descriptor) || !(S_ISREG(status.st_mode) || S_ISCHR(status.st_mode))) close(descriptor);
  }
}

bool is_stopped(pid_t process) {
  const std::string status = try_read_file(fmt::format("/proc/{}/stat", process)).value_or("");
  const std::size_t after_name = status.rfind(") ");
  return after_name != std::string::npos && lower(status.substr(after_name + 2, 1)) == "t";
}

/// A run that is not stopped reads its counters every second, unless it is a library's caller who never reads. Then an
/// hourly look is enough: half the range lasts for seven hours at the very least.
void wait_for_death(Bus& bus, const std::string& journal_path, pid_t parent, int lifeline, const sigset_t& signals) {
  constexpr timespec one_second{1, 0};
  constexpr unsigned seconds_per_hour = 3600;
  char byte = 0;
  // The parent's death is signalled too, but also the end of only the thread that started us.
  for (unsigned seconds = 1; getppid() == parent && recv(lifeline, &byte, 1, 0) != 0; ++seconds) {
    if (sigtimedwait(&signals, nullptr, &one_second) >= 0) continue;
    if (seconds % seconds_per_hour != 0 && !is_stopped(parent)) continue;
    if (const auto changes = parse_journal(try_read_file(journal_path).value_or("")))
      disarm_neglected_counters(bus, *changes);
  }
}

[[noreturn]] void guard(Bus& bus, const std::string& journal_path, pid_t parent, int lifeline) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, "pmu-guardian");  // Not "pmukit", so that `pkill -9 pmukit` spares it.
  prctl(PR_SET_PDEATHSIG, SIGUSR1);
  close_all_but_our_files(lifeline);
  fcntl(lifeline, F_SETOWN, getpid());
  fcntl(lifeline, F_SETFL, O_ASYNC | O_NONBLOCK);
  send(lifeline, "", 1, MSG_NOSIGNAL);
  try {
    bus.stop_tracing();
    wait_for_death(bus, journal_path, parent, lifeline, all);
    if (const auto changes = parse_journal(try_read_file(journal_path).value_or(""))) {
      std::ignore = close_journal(bus, journal_path, *changes);
    }
  } catch (...) {
    _exit(1);  // The journal stays for the next run.
  }
  _exit(0);
}

/// The children that the program forks must not hold a lifeline, or its exec would go unnoticed.
class Lifelines {
 public:
  static void add(int descriptor) {
    [[maybe_unused]] static const int watches_forks =
        pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, cut_in_child);
    const std::lock_guard lock(all().mutex);
    all().descriptors.push_back(descriptor);
  }

  static void remove(int descriptor) {
    const std::lock_guard lock(all().mutex);
    std::erase(all().descriptors, descriptor);
  }

 private:
  static Lifelines& all() {
    static Lifelines lifelines;
    return lifelines;
  }

  static void cut_in_child() {
    for (const int descriptor : std::exchange(all().descriptors, {})) close(descriptor);
    all().mutex.unlock();
  }

  std::mutex mutex;
  std::vector<int> descriptors;
};

}  // namespace

Guardian::Guardian(Bus& bus, const std::string& journal_path) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    refuse("cannot start the guardian process: {}", error_text(errno));
  lifeline_ = Descriptor(ends[0]);
  {
    const Descriptor far_end(ends[1]);
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ == 0) guard(bus, journal_path, parent, far_end.get());
  }
  if (pid_ < 0) refuse("cannot start the guardian process: {}", error_text(errno));
  Lifelines::add(lifeline_.get());
  // Nothing may change before it has left our process group.
  char ready = 0;
  TEMP_FAILURE_RETRY(recv(lifeline_.get(), &ready, 1, 0));
}

bool Guardian::is_alive() const {
  siginfo_t ended{};
  return waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
}

Guardian::~Guardian() {
  Lifelines::remove(lifeline_.get());
  if (is_alive()) kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

}  // namespace pmukit
