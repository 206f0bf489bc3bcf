#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pmukit {

/// Owns a file descriptor. One that has the number of a closed standard stream moves to another.
class Descriptor {
 public:
  explicit Descriptor(int number = -1);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release();
  explicit operator bool() const { return number_ >= 0; }

  /// Whether one of these owns that number, as opposed to the program whose guest the library is.
  [[nodiscard]] static bool is_ours(int number);

 private:
  int number_;
};

/// A new descriptor gets the lowest free number, so with standard output closed, whatever is printed would go to the
/// next device that is opened. While this lives, closed standard streams keep their numbers, and still act as closed.
class StandardStreamsHeld {
 public:
  StandardStreamsHeld();
  StandardStreamsHeld(const StandardStreamsHeld&) = delete;
  ~StandardStreamsHeld();

 private:
  std::vector<int> stand_ins_;
};

inline constexpr std::size_t max_text_file_bytes = std::size_t{64} << 20;

/// The rest of an open file; on failure nothing, with errno set.
[[nodiscard]] std::optional<std::string> read_to_end(int descriptor, std::size_t limit = max_text_file_bytes);
/// A whole file; on failure nothing, with errno set.
[[nodiscard]] std::optional<std::string> try_read_file(const std::string& path,
                                                       std::size_t limit = max_text_file_bytes);
/// Opens a file that the user named, as an input of the command and with their rights. Failure is bad input.
[[nodiscard]] Descriptor open_input(const std::string& path, int flags = 0);
/// All of such a file.
[[nodiscard]] std::string read_file(const std::string& path, std::size_t limit = max_text_file_bytes);
/// As read_file, for a format of lines. UTF-16 and lines that end in CR alone are refused with their cause.
[[nodiscard]] std::string read_lines_of_text(const std::string& path, std::size_t limit);
/// Returns 0 or an errno value.
[[nodiscard]] int write_all(int descriptor, std::string_view bytes);
/// A file in memory that holds `content`, to be read from its start. Programs that we start do not inherit it.
[[nodiscard]] Descriptor memory_file(std::string_view content = "");

/// As far as the hard limit.
void raise_open_file_limit();

/// The sorted names in a folder; none if it cannot be read.
[[nodiscard]] std::vector<std::string> list_folder(const std::string& path);

struct User {
  uid_t uid;
  gid_t gid;
  std::string name;
  std::string home;
};

/// The user behind sudo, when this process is root on their behalf.
[[nodiscard]] std::optional<User> invoking_user();

/// A result file. It replaces `path` only on commit(), so a run that fails destroys nothing; a path that cannot be
/// written is bad input at once. It is written with the invoking user's rights. Pipes and devices are written in place.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Puts the file under its name; or beside an earlier one, if the command's CommandFiles say that it failed.
  void commit();
  /// Puts a file that is not yet whole under its name, unless that would cost an earlier one.
  void show_early();
  /// Puts it under its name whatever happens to the run. Writing may go on afterwards.
  void replace();
  /// Whether there is an earlier file, with something in it.
  [[nodiscard]] bool has_predecessor() const { return has_predecessor_; }
  /// Renames that to PATH.old, which it returns.
  std::string set_predecessor_aside();
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  void move(const std::string& from, const std::string& to);

  std::string path_;
  bool has_predecessor_ = false;
  std::string temporary_;
  Descriptor file_;
};

}  // namespace pmukit
