#include "pmukit/pebs/perf_data/input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <memory>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/shared_library.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/pebs/build_id.hpp"

namespace pmukit::perf_data {
namespace {

constexpr std::size_t window_bytes = 256 << 10;
/// Stack dumps, which compress best, shrink a few hundred times.
constexpr std::uint64_t max_expansion = 2000;
constexpr std::uint64_t free_expansion_bytes = 16 << 20;

struct Zstd {
  SharedLibrary library{"libzstd.so.1"};
  PMUKIT_IMPORT(ZSTD_createDStream);
  PMUKIT_IMPORT(ZSTD_freeDStream);
  PMUKIT_IMPORT(ZSTD_decompressStream);
  PMUKIT_IMPORT(ZSTD_isError);
  PMUKIT_IMPORT(ZSTD_getErrorName);
};

/// The payloads of all compressed records form one stream, and a record inside it may span several of them.
class Inflater {
 public:
  template <typename Visit>
  void feed(std::string_view payload, Visit visit) {
    ZSTD_inBuffer in{payload.data(), payload.size(), 0};
    for (bool full = true; full || in.pos < in.size;) {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), held_};
      const std::size_t status = zstd_.ZSTD_decompressStream(stream_.get(), &out, &in);
      if (zstd_.ZSTD_isError(status) != 0) {
        throw Damage{fmt::format("its compressed records cannot be expanded ({})", zstd_.ZSTD_getErrorName(status))};
      }
      full = out.pos == out.size;
      std::string_view rest(buffer_.data(), out.pos);
      while (rest.size() >= sizeof(perf_event_header)) {
        const auto head = load<perf_event_header>(rest.data());
        if (!is_plausible(head)) throw Damage{"its compressed records hold something else than records"};
        if (head.size > rest.size()) break;
        visit(rest.substr(0, head.size));
        rest.remove_prefix(head.size);
      }
      held_ = rest.size();
      std::memmove(buffer_.data(), rest.data(), held_);
    }
  }
  [[nodiscard]] bool inside_record() const { return held_ != 0; }

 private:
  Zstd zstd_;
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream_{zstd_.ZSTD_createDStream(),
                                                                     zstd_.ZSTD_freeDStream};
  std::vector<char> buffer_ = std::vector<char>(window_bytes);
  std::size_t held_ = 0;
};

/// The bytes that follow a record without counting towards its size.
std::uint64_t trailing_bytes(std::string_view record) {
  Cursor cursor(record, "a record of trace data");
  const std::uint32_t type = cursor.get<perf_event_header>().type;
  return type == tracing_data_record ? cursor.u32() : type == auxtrace_record ? cursor.u64() : 0;
}

/// Whether the bytes from `first` to `end` are some lines of text. No record is: its type has zeros for its upper
/// bytes.
bool is_text(const Input& input, std::uint64_t first, std::uint64_t end) {
  if (first == end || end - first > window_bytes) return false;
  std::vector<char> buffer;
  const std::string_view rest = input.read(first, end - first, buffer);
  return rest.size() > 1 && rest.find('\0') == std::string_view::npos;
}

/// The next record; none at text that ends the file.
std::string_view next_before_text(RecordWalk& walk, const Input& input, std::uint64_t end) {
  try {
    return walk.next();
  } catch (const Damage&) {
    if (is_text(input, walk.position(), end)) return {};
    throw;
  }
}

}  // namespace

Input::Input(const std::string& path) {
  const AsInvokingUser user;
  file_ = Descriptor(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0) bad_input("cannot read {}: {}", path, error_text(errno));
  if (S_ISDIR(status.st_mode)) {
    file_ = open_regular_file(path + "/data");
    if (!file_ || fstat(file_.get(), &status) != 0)
      bad_input("{} is a folder, and has no file 'data' as those of 'perf record --threads' do", path);
  }
  size_ = status.st_size;
  if (S_ISREG(status.st_mode)) return;
  if (S_ISCHR(status.st_mode)) bad_input("{} is a device or a terminal, not a profile", path);
  Input copy = temporary();
  std::vector<char> buffer(window_bytes);
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(file_.get(), buffer.data(), buffer.size()))) {
    if (count < 0) bad_input("cannot read {}: {}", path, error_text(errno));
    copy.append({buffer.data(), static_cast<std::size_t>(count)});
  }
  *this = std::move(copy);
}

Input Input::temporary() {
  const char* set = getenv("TMPDIR");
  const std::string folder = set != nullptr && *set != '\0' ? set : "/tmp";
  std::string path = folder + "/pmukit-XXXXXX";
  Input input;
  input.file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (!input.file_) refuse("cannot make a temporary file in {}: {}. Set TMPDIR", folder, error_text(errno));
  unlink(path.c_str());
  return input;
}

std::int64_t Input::written_at() const { return modification_time(fmt::format("/proc/self/fd/{}", file_.get())); }

std::string_view Input::read(std::uint64_t offset, std::uint64_t count, std::vector<char>& buffer) const {
  count = offset < size_ ? std::min(count, size_ - offset) : 0;
  if (buffer.size() < count) buffer.resize(count);
  for (std::uint64_t done = 0; done < count;) {
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t got = TEMP_FAILURE_RETRY(pread(file_.get(), buffer.data() + done, count - done, at));
    if (got <= 0) throw Damage{got == 0 ? "it shrank while it was read" : error_text(errno)};
    done += got;
  }
  return {buffer.data(), count};
}

void Input::append(std::string_view bytes) {
  if (const int error = write_all(file_.get(), bytes)) {
    refuse("cannot write a temporary copy of the profile: {}. Set TMPDIR to a folder with room", error_text(error));
  }
  size_ += bytes.size();
}

bool is_plausible(const perf_event_header& head) {
  return head.size >= sizeof head && head.type != 0 && head.type <= last_plausible_record;
}

std::string_view RecordWalk::next_slowly() {
  if (next_ >= end_) return {};
  if (window_.size() < sizeof(perf_event_header) || load<perf_event_header>(window_.data()).size > window_.size()) {
    window_ = input_.read(next_, std::min<std::uint64_t>(window_bytes, end_ - next_), buffer_);
  }
  if (window_.size() < sizeof(perf_event_header)) return {};
  const auto head = load<perf_event_header>(window_.data());
  if (!is_plausible(head)) {
    throw Damage{fmt::format("the record at byte {} has type {} and size {}", next_, head.type, head.size)};
  }
  if (head.size > window_.size()) return {};
  const std::uint64_t trailing = trailing_bytes(window_.substr(0, head.size));
  if (trailing > end_ - next_ - head.size) return {};
  const std::string_view record = take(head.size);
  next_ += trailing;
  window_.remove_prefix(std::min<std::uint64_t>(trailing, window_.size()));
  return record;
}

void expand(const Input& input, Section data, ProfileHeader& header, Expansion& result) {
  const std::uint64_t end = data.offset + data.size;
  const std::uint64_t earlier_bytes = result.records.size();
  std::string pending;
  std::optional<Inflater> inflater;
  RecordWalk walk(input, data.offset, end);
  const auto keep = [&](std::string_view record) {
    const std::uint32_t type = load<perf_event_header>(record.data()).type;
    if (type < attr_record) {
      pending += record;
    } else {
      read_header_record(header, record);
    }
    if (pending.size() < window_bytes) return;
    result.records.append(pending);
    pending.clear();
    if (result.records.size() - earlier_bytes > walk.position() * max_expansion + free_expansion_bytes) {
      throw Damage{fmt::format("its records expand more than the limit of {} times", max_expansion)};
    }
  };
  for (std::string_view record; !(record = next_before_text(walk, input, end)).empty();) {
    Cursor cursor(record, "a compressed record");
    const std::uint32_t type = cursor.get<perf_event_header>().type;
    if (type != compressed_record && type != compressed2_record) {
      keep(record);
      continue;
    }
    if (!inflater) inflater.emplace();
    inflater->feed(cursor.take(type == compressed2_record ? cursor.u64() : cursor.left()), keep);
  }
  result.records.append(pending);
  const std::uint64_t text_bytes = is_text(input, walk.position(), end) ? end - walk.position() : 0;
  result.text_bytes += text_bytes;
  result.complete = result.complete && walk.position() + text_bytes == end && !(inflater && inflater->inside_record());
}

}  // namespace pmukit::perf_data
