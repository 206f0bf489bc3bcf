#include "pmukit/msr/support/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {

namespace {

constexpr int most_descriptors = 1 << 20;  // Linux's usual limit.
constinit std::array<std::atomic<std::uint64_t>, most_descriptors / 64> owned_descriptors{};

void mark_owned(int number, bool owned) {
  if (number < 0 || number >= most_descriptors) return;
  const std::uint64_t mask = std::uint64_t{1} << number % 64;
  if (owned) {
    owned_descriptors[number / 64] |= mask;
  } else {
    owned_descriptors[number / 64] &= ~mask;
  }
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number >= 0 && number <= STDERR_FILENO) {
    number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(number);
  }
  mark_owned(number_, true);
}

Descriptor::~Descriptor() {
  const int saved = errno;
  if (number_ >= 0) close(release());
  errno = saved;
}

int Descriptor::release() {
  mark_owned(number_, false);
  return std::exchange(number_, -1);
}

bool Descriptor::is_ours(int number) {
  return number >= most_descriptors || (owned_descriptors[number / 64] >> number % 64 & 1) != 0;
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

}  // namespace pmukit
