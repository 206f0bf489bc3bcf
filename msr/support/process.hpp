#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pmukit {

/// Where SIGCHLD is ignored, the kernel throws away how a child ended. While one of these lives, it does not.
class ChildStatusesKept {
 public:
  ChildStatusesKept();
  ChildStatusesKept(const ChildStatusesKept&) = delete;
  ~ChildStatusesKept();

  /// For a child that is about to become a program, which inherits what we did.
  static void undo_in_child();
};

struct ProgramRun {
  int start_error = 0;  ///< An errno value, if it could not be started.
  bool succeeded = false;
  std::string output;
  std::string complaint;  ///< Why it did not succeed: usually its standard error.
};

/// Runs a program from PATH to its end, with no shell.
[[nodiscard]] ProgramRun run_program(std::vector<const char*> arguments, std::string_view input = "");

}  // namespace pmukit
