#include "pmukit/msr/support/user_files.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constinit thread_local CommandFiles* current_files = nullptr;
constinit thread_local bool acts_as_user = false;

/// The C library's would change all threads.
void set_thread_groups(const std::vector<gid_t>& groups) { syscall(SYS_setgroups, groups.size(), groups.data()); }

std::vector<gid_t> groups_of(const User& user) {
  std::vector<gid_t> groups(1, user.gid);
  for (int count = 1; !user.name.empty() && getgrouplist(user.name.c_str(), user.gid, groups.data(), &count) < 0;)
    groups.resize(count);
  return groups;
}

/// The same for all names of one file. Nothing for a pipe or a device, which writing does not destroy.
std::optional<std::string> identity_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    return S_ISREG(status.st_mode) ? std::optional(fmt::format("{}:{}", status.st_dev, status.st_ino)) : std::nullopt;
  }
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

bool is_standard_stream(const std::string& path) {
  return path == "/dev/stdin" || path == "/dev/stdout" || path == "/dev/stderr";
}

/// Our own streams are ours to use, whoever owns the terminal behind them.
Descriptor open_for_user(const std::string& path, int flags, mode_t mode = 0) {
  std::optional<AsInvokingUser> user;
  if (!is_standard_stream(path)) user.emplace();
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC, mode));
}

std::string why_not(int error) {
  const auto user = error == EACCES ? invoking_user() : std::nullopt;
  if (!user) return error_text(error);
  return fmt::format(
      "{}.\nUnder sudo, files are read and written with the rights of the invoking user ({}). To use root's, unset "
      "SUDO_UID.",
      error_text(error), user->name.empty() ? std::to_string(user->uid) : user->name);
}

}  // namespace

AsInvokingUser::AsInvokingUser() {
  const auto user = acts_as_user ? std::nullopt : invoking_user();
  if (!user) return;
  own_groups_.resize(getgroups(0, nullptr));
  own_groups_.resize(getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()));
  set_thread_groups(groups_of(*user));
  setfsgid(user->gid);
  setfsuid(user->uid);
  active_ = acts_as_user = true;
}

AsInvokingUser::~AsInvokingUser() {
  if (!active_) return;
  const int saved = errno;
  setfsuid(geteuid());
  setfsgid(getegid());
  set_thread_groups(own_groups_);
  acts_as_user = false;
  errno = saved;
}

CommandFiles::CommandFiles() {
  if (current_files == nullptr) current_files = this;
}

CommandFiles::~CommandFiles() {
  if (current_files == this) current_files = nullptr;
}

void CommandFiles::declare(const std::string& path, Use use) {
  const auto identity = current_files != nullptr ? identity_of(path) : std::nullopt;
  if (!identity) return;
  for (const File& other : current_files->files_) {
    if (other.identity != *identity) continue;
    if (use == Use::input && other.use != Use::output) return;
    current_files->clashed_ = true;
    if (use == Use::input || other.use == Use::input) {
      bad_input("writing '{}' would overwrite the input '{}'. Give the output another name",
                use == Use::input ? other.path : path, use == Use::input ? path : other.path);
    }
    bad_input("two outputs would both be written to '{}'. Give each its own name", path);
  }
  current_files->files_.push_back({*identity, path, use});
}

void CommandFiles::mark_failed() {
  if (current_files != nullptr) current_files->failed_ = true;
}

Descriptor open_input(const std::string& path, int flags) {
  Descriptor file = open_for_user(path, O_RDONLY | flags);
  if (!file) bad_input("cannot read {}: {}", path, why_not(errno));
  CommandFiles::declare(path, CommandFiles::Use::input);
  return file;
}

std::string read_file(const std::string& path, std::size_t limit) {
  const Descriptor file = open_input(path);
  struct stat status {};
  fstat(file.get(), &status);
  if (S_ISBLK(status.st_mode) || (S_ISCHR(status.st_mode) && isatty(file.get()) == 0)) limit = 0;
  auto text = static_cast<std::size_t>(status.st_size) <= limit ? read_to_end(file.get(), limit) : std::nullopt;
  if (text) return std::move(*text);
  if (limit == 0) bad_input("cannot read {}: it is a device, which has no end or limit, not a file", path);
  if (errno == EFBIG || static_cast<std::size_t>(status.st_size) > limit)
    bad_input("cannot read {}: it is larger than the limit of {} bytes", path, limit);
  bad_input("cannot read {}: {}", path, error_text(errno));
}

std::string read_lines_of_text(const std::string& path, std::size_t limit) {
  std::string text = read_file(path, limit);
  if (text.find('\0') != std::string::npos) bad_input("{} is not UTF-8 text; save it as UTF-8, not UTF-16", path);
  const std::string_view inner = trim(text);
  if (inner.find('\r') != std::string_view::npos && inner.find('\n') == std::string_view::npos)
    bad_input("{} ends its lines with CR alone; save it with LF or CRLF", path);
  return text;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  const bool stream = is_standard_stream(path_) || path_.starts_with("/dev/fd/") || path_.starts_with("/proc/");
  if (!is_standard_stream(path_)) CommandFiles::declare(path_, CommandFiles::Use::output);
  if (exists && (stream || !S_ISREG(old.st_mode))) {
    file_ = open_for_user(path_, O_WRONLY | O_APPEND);
  } else if (!path_.empty() && (!exists || open_for_user(path_, O_WRONLY))) {
    if (exists) path_ = std::filesystem::canonical(path_);
    has_predecessor_ = exists && old.st_size > 0;
    const std::string name = fmt::format("{}.{}.part", path_, getpid());
    file_ = open_for_user(name, O_RDWR | O_CREAT | O_EXCL, exists ? old.st_mode & 0777 : 0666);
    if (file_) temporary_ = name;
  }
  if (!file_) bad_input("cannot write '{}': {}", path_, why_not(path_.empty() ? ENOENT : errno));
}

OutputFile::~OutputFile() {
  if (temporary_.empty()) return;
  const AsInvokingUser user;
  unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (const int error = write_all(file_.get(), bytes)) refuse("cannot write {}: {}", path_, error_text(error));
}

void OutputFile::move(const std::string& from, const std::string& to) {
  const AsInvokingUser user;
  if (rename(from.c_str(), to.c_str()) != 0) refuse("cannot write {}: {}", to, error_text(errno));
  has_predecessor_ = false;
}

void OutputFile::replace() {
  if (temporary_.empty()) return;
  move(temporary_, path_);
  temporary_.clear();
}

void OutputFile::show_early() {
  if (!has_predecessor_) replace();
}

void OutputFile::commit() {
  if (current_files != nullptr && current_files->clashed_) return;
  if (has_predecessor_ && current_files != nullptr && current_files->failed_) {
    const std::string earlier = std::exchange(path_, path_ + ".failed");
    current_files->notes_.push_back(fmt::format(
        "this result is not whole and valid, so {} is kept as it was, and this one is in {}", earlier, path_));
  }
  replace();
}

std::string OutputFile::set_predecessor_aside() {
  std::string aside = path_ + ".old";
  move(path_, aside);
  return aside;
}

}  // namespace pmukit
