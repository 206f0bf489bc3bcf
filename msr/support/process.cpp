#include "pmukit/msr/support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <optional>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

namespace {

struct ChildSignal {
  std::mutex mutex;
  int keepers = 0;
  std::optional<struct sigaction> discarding;
};
constinit ChildSignal child_signal;

}  // namespace

ChildStatusesKept::ChildStatusesKept() {
  const std::lock_guard lock(child_signal.mutex);
  if (child_signal.keepers++ > 0) return;
  struct sigaction action {};
  sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler != SIG_IGN && (action.sa_flags & SA_NOCLDWAIT) == 0) return;
  child_signal.discarding = action;
  if (action.sa_handler == SIG_IGN) action.sa_handler = SIG_DFL;
  action.sa_flags &= ~SA_NOCLDWAIT;
  sigaction(SIGCHLD, &action, nullptr);
}

ChildStatusesKept::~ChildStatusesKept() {
  const std::lock_guard lock(child_signal.mutex);
  if (--child_signal.keepers > 0 || !child_signal.discarding) return;
  sigaction(SIGCHLD, &*child_signal.discarding, nullptr);
  child_signal.discarding.reset();
  // The program's own children that ended meanwhile, which it expects to be gone.
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
}

void ChildStatusesKept::undo_in_child() {
  if (child_signal.discarding) sigaction(SIGCHLD, &*child_signal.discarding, nullptr);
}

// Only the output is a pipe, so neither side can wait for the other, and endless output ends at read_to_end's limit.
ProgramRun run_program(std::vector<const char*> arguments, std::string_view input) {
  const ChildStatusesKept statuses;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {.start_error = errno};
  Descriptor output_pipe(ends[0]);
  Descriptor far_end(ends[1]);
  const Descriptor given = memory_file(input);
  const Descriptor said = memory_file();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, given.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, said.get(), STDERR_FILENO);
  arguments.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.start_error = error};

  far_end = Descriptor();
  std::optional<std::string> output = read_to_end(output_pipe.get());
  const int read_error = errno;
  output_pipe = Descriptor();
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  if (!output) return {.complaint = error_text(read_error)};
  if (status == 0) return {.succeeded = true, .output = std::move(*output)};
  lseek(said.get(), 0, SEEK_SET);
  return {.complaint = std::string(trim(read_to_end(said.get()).value_or("")))};
}

}  // namespace pmukit
