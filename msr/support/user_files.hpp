#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace pmukit {

/// Under sudo, this thread reaches files with the invoking user's rights while this lives. Otherwise a link or a folder
/// of root's would lend root's rights to whoever may run pmukit.
class AsInvokingUser {
 public:
  AsInvokingUser();
  AsInvokingUser(const AsInvokingUser&) = delete;
  ~AsInvokingUser();

 private:
  bool active_ = false;
  std::vector<gid_t> own_groups_;
};

/// The files that one command, on this thread, reads and writes. While it lives no output may be an input or another
/// output, whichever is opened first. One that is made inside another does nothing.
class CommandFiles {
 public:
  enum class Use {
    input,
    output,
    log,  ///< An output that the command adds to, and reads back.
  };

  CommandFiles();
  CommandFiles(const CommandFiles&) = delete;
  ~CommandFiles();

  /// Bad input if the file already has a use that does not go with this one.
  static void declare(const std::string& path, Use use);
  /// Says that the results are not whole and valid, so that they must not replace earlier files.
  static void mark_failed();
  /// Where results went instead, for the user.
  [[nodiscard]] std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  friend class OutputFile;
  struct File {
    std::string identity, path;
    Use use;
  };

  std::vector<File> files_;
  std::vector<std::string> notes_;
  bool failed_ = false;
  bool clashed_ = false;  // Nothing at all is then written.
};

}  // namespace pmukit
