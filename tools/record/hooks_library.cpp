#include "pmukit/tools/record/hooks_library.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"

asm(".pushsection .rodata\n"
    "pmukit_hooks_start: .incbin \"" PMUKIT_HOOKS_FILE
    "\"\n"
    "pmukit_hooks_end: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char pmukit_hooks_start[], pmukit_hooks_end[];

namespace pmukit {
namespace {

/// Under sudo the command runs as another user, who must be able to load from it.
constexpr mode_t readable_by_all = 0755;

std::string own_folder() {
  const char* set = getenv("TMPDIR");
  const std::string parent = std::filesystem::absolute(set != nullptr && *set != '\0' ? set : "/tmp");
  std::string folder = fmt::format("{}/pmukit-hooks-{}", parent, geteuid());
  if (mkdir(folder.c_str(), readable_by_all) == 0) chmod(folder.c_str(), readable_by_all);
  struct stat status {};
  struct statvfs mount {};
  std::string trouble;
  if (lstat(folder.c_str(), &status) != 0 || statvfs(folder.c_str(), &mount) != 0) {
    trouble = "cannot be made";
  } else if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    trouble = "is open to other users";
  } else if ((mount.f_flag & ST_NOEXEC) != 0) {
    trouble = "lies where no code may run";
  } else if (folder.find_first_of(" :") != std::string::npos) {
    trouble = "has a space or colon, which LD_PRELOAD cannot take";
  }
  if (!trouble.empty())
    refuse("--allocations loads a library into the command, and its folder {} {}. Set TMPDIR", folder, trouble);
  return folder;
}

}  // namespace

std::string install_hooks_library() {
  const std::string_view bytes(pmukit_hooks_start, pmukit_hooks_end - pmukit_hooks_start);
  std::string path = fmt::format("{}/pmukit-hooks-{:x}.so", own_folder(), std::hash<std::string_view>()(bytes));
  if (try_read_file(path) == bytes) return path;
  std::string part = path + ".XXXXXX";
  const Descriptor file(mkstemp(part.data()));
  int error = file ? write_all(file.get(), bytes) : errno;
  if (error == 0 && (fchmod(file.get(), readable_by_all) != 0 || rename(part.c_str(), path.c_str()) != 0))
    error = errno;
  if (error == 0) return path;
  unlink(part.c_str());
  refuse("--allocations cannot write its library {}: {}. Set TMPDIR", path, error_text(error));
}

}  // namespace pmukit
