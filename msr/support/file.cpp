#include "pmukit/msr/support/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <tuple>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0 || number > STDERR_FILENO) return;
  number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(number);
}

StandardStreamsHeld::StandardStreamsHeld() {
  std::array<pollfd, 3> streams{{{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}}};
  TEMP_FAILURE_RETRY(poll(streams.data(), streams.size(), 0));
  for (const pollfd& stream : streams) {
    // Reads and writes of an O_PATH descriptor fail as those of a closed one do.
    if ((stream.revents & POLLNVAL) != 0) stand_ins_.push_back(open("/", O_PATH | O_CLOEXEC));
  }
}

StandardStreamsHeld::~StandardStreamsHeld() {
  const int saved = errno;
  for (const int stand_in : stand_ins_) close(stand_in);
  errno = saved;
}

Descriptor::~Descriptor() {
  const int saved = errno;
  if (number_ >= 0) close(number_);
  errno = saved;
}

std::optional<std::string> read_to_end(int descriptor, std::size_t limit) {
  std::string text;
  std::array<char, 1 << 16> buffer;
  for (;;) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
    if (size < 0) return std::nullopt;
    if (size == 0) return text;
    text.append(buffer.data(), size);
    if (text.size() > limit) {
      errno = EFBIG;
      return std::nullopt;
    }
  }
}

std::optional<std::string> try_read_file(const std::string& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_to_end(file.get(), limit) : std::nullopt;
}

std::string read_file(const std::string& path, std::size_t limit) {
  auto text = try_read_file(path, limit);
  if (!text && errno == EFBIG) bad_input("cannot read {}: it is larger than the limit of {} bytes", path, limit);
  if (!text) bad_input("cannot read {}: {}", path, error_text(errno));
  return std::move(*text);
}

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (size < 0) return errno;
    bytes.remove_prefix(size);
  }
  return 0;
}

Descriptor memory_file(std::string_view content) {
  Descriptor file(memfd_create("pmukit", MFD_CLOEXEC));
  if (const int error = file ? write_all(file.get(), content) : errno)
    refuse("cannot make a file in memory: {}", error_text(error));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(folder);
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<User> invoking_user() {
  const char* uid_text = getenv("SUDO_UID");
  const char* gid_text = getenv("SUDO_GID");
  if (geteuid() != 0 || uid_text == nullptr || gid_text == nullptr) return std::nullopt;
  const auto uid = static_cast<uid_t>(parse_number(uid_text, "SUDO_UID", 0, UINT_MAX - 1));
  const auto gid = static_cast<gid_t>(parse_number(gid_text, "SUDO_GID", 0, UINT_MAX - 1));
  if (uid == 0) return std::nullopt;
  const passwd* entry = getpwuid(uid);
  return entry != nullptr ? User{uid, gid, entry->pw_name, entry->pw_dir} : User{uid, gid, "", ""};
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  const bool stream = path_.starts_with("/dev/std") || path_.starts_with("/dev/fd/") || path_.starts_with("/proc/");
  if (exists && (stream || !S_ISREG(old.st_mode))) {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  } else if (!path_.empty() && (!exists || access(path_.c_str(), W_OK) == 0)) {
    std::array<char, PATH_MAX> target;
    if (exists && realpath(path_.c_str(), target.data()) != nullptr) path_ = target.data();
    const std::string name = fmt::format("{}.{}.part", path_, getpid());
    file_ = Descriptor(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666));
    if (file_) temporary_ = name;
  }
  if (!file_) bad_input("cannot write '{}': {}", path_, error_text(errno));
  // Some file systems have no owners; the result is worth more than its owner.
  if (const auto user = invoking_user(); user && !temporary_.empty()) {
    std::ignore = fchown(file_.get(), user->uid, user->gid);
  }
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (const int error = write_all(file_.get(), bytes)) refuse("cannot write {}: {}", path_, error_text(error));
}

void OutputFile::commit() {
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) refuse("cannot write {}: {}", path_, error_text(errno));
  temporary_.clear();
}

}  // namespace pmukit
