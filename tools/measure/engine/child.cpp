#include "pmukit/tools/measure/engine/child.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

// The child sends this byte when it is ready, or a Fault and its message.
constexpr char child_ready = 'r';

std::optional<char> receive_byte(int socket) {
  char byte = 0;
  return TEMP_FAILURE_RETRY(read(socket, &byte, 1)) == 1 ? std::optional(byte) : std::nullopt;
}

void send_text(int socket, std::string_view text) { send(socket, text.data(), text.size(), MSG_NOSIGNAL); }

[[noreturn]] void run_child(int channel, const std::function<void(const std::function<void()>&)>& body) {
  ChildStatusesKept::undo_in_child();
  try {
    body([&] {
      send_text(channel, {&child_ready, 1});
      if (!receive_byte(channel)) _exit(1);  // pmukit has given up, or died.
    });
    _exit(0);
  } catch (const Error& error) {
    send_text(channel, static_cast<char>(error.fault()) + std::string(error.what()));
  } catch (const std::exception& error) {
    send_text(channel, static_cast<char>(Fault::refused) + std::string(error.what()));
  }
  _exit(127);
}

void become(const User& user) {
  const int groups = user.name.empty() ? setgroups(0, nullptr) : initgroups(user.name.c_str(), user.gid);
  if (groups != 0 || setgid(user.gid) != 0 || setuid(user.uid) != 0) {
    refuse("cannot run the command as user {}: {}.\nUse --as-root to run it as root.", user.uid, error_text(errno));
  }
  if (user.name.empty()) return;
  setenv("HOME", user.home.c_str(), 1);
  setenv("USER", user.name.c_str(), 1);
  setenv("LOGNAME", user.name.c_str(), 1);
}

}  // namespace

Child::Child(const std::function<void(const std::function<void()>&)>& body) : ended_(eventfd(0, EFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!ended_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    refuse("cannot start a process: {}", error_text(errno));
  }
  channel_ = Descriptor(ends[0]);
  {
    const Descriptor far_end(ends[1]);
    pid_ = fork();
    if (pid_ == 0) {
      close(channel_.get());
      run_child(far_end.get(), body);
    }
  }
  if (pid_ < 0) refuse("cannot start a process: {}", error_text(errno));
  const auto first = receive_byte(channel_.get());
  if (first != child_ready) {
    throw_reported(first ? *first + read_to_end(channel_.get()).value_or("")
                         : static_cast<char>(Fault::refused) + std::string("the process ended before it was ready"));
  }
  // A thread can wait for one child beside a timer and signals on any kernel, and leaves SIGCHLD to the program.
  watcher_ = std::thread([pid = pid_, seen = seen_, ended = Descriptor(fcntl(ended_.get(), F_DUPFD_CLOEXEC, 0))] {
    watch(pid, *seen);
    eventfd_write(ended.get(), 1);
  });
}

void Child::watch(int pid, Seen& seen) {
  // If we were stopped with it, only its going on is left to see.
  constexpr int pauses = WSTOPPED | WCONTINUED;
  for (siginfo_t info{}; TEMP_FAILURE_RETRY(waitid(P_PID, pid, &info, WEXITED | pauses | WNOWAIT)) == 0;) {
    if (info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED) {
      seen.status = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
      return;
    }
    seen.paused = true;
    waitid(P_PID, pid, &info, pauses | WNOHANG);
  }
}

Child::~Child() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  std::ignore = reap();
}

void Child::throw_reported(const std::string& report) {
  std::ignore = reap();
  throw Error(static_cast<Fault>(report[0]), report.substr(1));
}

void Child::release(bool until_exec) {
  send_text(channel_.get(), {&child_ready, 1});
  const std::string report = until_exec ? read_to_end(channel_.get()).value_or("") : "";
  if (!report.empty()) throw_reported(report);
}

Outcome Child::reap() {
  if (watcher_.joinable()) watcher_.join();
  rusage usage{};
  const pid_t pid = std::exchange(pid_, -1);
  Outcome outcome{seen_->status.value_or(0)};
  if (TEMP_FAILURE_RETRY(wait4(pid, nullptr, 0, &usage)) == pid) {
    const auto time = [](timeval used) { return used.tv_sec * second + used.tv_usec * 1000; };
    outcome.cpu_time = time(usage.ru_utime) + time(usage.ru_stime);
  }
  if (!seen_->status)
    outcome.flaw = "this program's own handler of SIGCHLD took the command's exit status, so it may have failed";
  if (seen_->paused)
    outcome.flaw = "the command was paused, as by Ctrl-Z, so its counts and times are not those of one whole run";
  return outcome;
}

void Child::abandon() {
  watcher_.detach();
  pid_ = -1;
}

void pin_to(std::span<const CpuId> cpus) {
  if (cpus.empty()) return;
  const std::vector<CpuId> granted = set_affinity(cpus) == 0 ? affinity() : std::vector<CpuId>();
  if (!std::equal(cpus.begin(), cpus.end(), granted.begin(), granted.end())) {
    refuse("cannot run on CPU {}: it is offline or outside this cpuset", format_list(cpus));
  }
}

void drop_privileges(const SubjectSpec& spec) {
  if (const auto user = spec.as_root ? std::nullopt : invoking_user()) become(*user);
}

void exec_command(const SubjectSpec& spec, const std::function<void()>& gate) {
  if (spec.output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  drop_privileges(spec);
  for (const auto& [name, value] : spec.environment) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments;
  for (const std::string& word : spec.command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  gate();
  execvp(arguments[0], arguments.data());
  bad_input("cannot run '{}': {}", spec.command[0], error_text(errno));
}

void run_workload(const Workload& workload, std::span<const CpuId> cpus, const ReportBoard& reports,
                  const std::function<void()>& gate) {
  if (workload.assembly) drop_privileges({.as_root = workload.as_root});
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Memory is first touched from the CPU that will use it. Threads start after the gate, so that they inherit events.
  std::deque<NativeWorkload> copies;
  for (std::size_t i = cpus.size(); i-- > 0;) {
    pin_to(cpus.subspan(i, 1));
    reports[i].set_place(copies.emplace_front(workload).place());
  }
  gate();
  if (workload.assembly) closefrom(STDERR_FILENO + 1);  // A user's code gets none of our open devices.
  std::vector<std::thread> threads;
  for (std::size_t i = 1; i < cpus.size(); ++i) {
    threads.emplace_back([&, i] {
      set_affinity(cpus.subspan(i, 1));
      copies[i].run(reports[i]);
    });
  }
  copies.front().run(reports[0]);
  for (std::thread& thread : threads) thread.join();
  _exit(0);
}

}  // namespace pmukit
