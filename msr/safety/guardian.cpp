#include "pmukit/msr/safety/guardian.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// Device files and the journal's lock stay. Pipes, sockets and perf events must end when their owner closes them.
void close_streams() {
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const int descriptor = static_cast<int>(to_number(name).value_or(0));
    struct stat status {};
    if (fstat(descriptor, &status) != 0) continue;
    if (descriptor <= STDERR_FILENO || !(S_ISREG(status.st_mode) || S_ISCHR(status.st_mode))) close(descriptor);
  }
}

[[noreturn]] void guard(Bus& bus, const std::string& journal_path, pid_t parent, int ready) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, "pmu-guardian");  // Not "pmukit", so that `pkill -9 pmukit` spares it.
  prctl(PR_SET_PDEATHSIG, SIGUSR1);
  close_streams();
  close(ready);
  // The signal also comes when only the thread that started us ends.
  while (getppid() == parent) sigwaitinfo(&all, nullptr);
  try {
    bus.stop_tracing();
    if (const auto changes = parse_journal(try_read_file(journal_path).value_or(""))) {
      std::ignore = close_journal(bus, journal_path, *changes);
    }
  } catch (...) {
    _exit(1);  // The journal stays for the next run.
  }
  _exit(0);
}

}  // namespace

Guardian::Guardian(Bus& bus, const std::string& journal_path) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) refuse("cannot start the guardian process: {}", error_text(errno));
  const Descriptor ready(ends[0]);
  {
    const Descriptor ready_end(ends[1]);
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ == 0) guard(bus, journal_path, parent, ready_end.get());
  }
  if (pid_ < 0) refuse("cannot start the guardian process: {}", error_text(errno));
  // Nothing may change before it has left our process group.
  std::ignore = read_to_end(ready.get());
}

Guardian::~Guardian() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

}  // namespace pmukit
