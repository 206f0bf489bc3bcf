#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/pebs/perf_data/header.hpp"

namespace pmukit::perf_data {

/// Bytes that several threads can read at any place. They are copied, not mapped: a mapping would count as our memory,
/// and would end the process if the file shrank.
class Input {
 public:
  /// A file, the header of a folder of `perf record --threads`, or "-" for standard input. What comes through a pipe is
  /// first copied to a temporary file.
  explicit Input(const std::string& path);
  /// An empty file in $TMPDIR that has no name.
  [[nodiscard]] static Input temporary();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// When it was last written, in nanoseconds since 1970.
  [[nodiscard]] std::int64_t written_at() const;
  /// Up to `count` bytes, which stay valid until `buffer` is used again.
  std::string_view read(std::uint64_t offset, std::uint64_t count, std::vector<char>& buffer) const;
  void append(std::string_view bytes);
  /// For a writer of its own, which then tells the size.
  [[nodiscard]] int descriptor() const { return file_.get(); }
  void grown_to(std::uint64_t size) { size_ = size; }

 private:
  Input() = default;

  Descriptor file_;
  std::uint64_t size_ = 0;
};

/// Walks over the whole records of a part of a file.
class RecordWalk {
 public:
  RecordWalk(const Input& input, std::uint64_t begin, std::uint64_t end) : input_(input), next_(begin), end_(end) {}

  /// The next record; empty at the end, or at one that is cut short. Trace data behind a record is skipped.
  std::string_view next() {
    if (window_.size() >= sizeof(perf_event_header)) {
      const auto head = load<perf_event_header>(window_.data());
      if (head.type == PERF_RECORD_SAMPLE && head.size >= sizeof head && head.size <= window_.size()) {
        return take(head.size);
      }
    }
    return next_slowly();
  }
  /// Where the next record starts.
  [[nodiscard]] std::uint64_t position() const { return next_; }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view record(window_.data(), size);
    window_.remove_prefix(size);
    next_ += size;
    return record;
  }
  std::string_view next_slowly();

  const Input& input_;
  std::uint64_t next_;
  std::uint64_t end_;
  std::vector<char> buffer_;
  std::string_view window_;
};

[[nodiscard]] bool is_plausible(const perf_event_header& head);

struct Expansion {
  Input records = Input::temporary();
  bool complete = true;
  std::uint64_t text_bytes = 0;  ///< What a program printed into the pipe after the last record.
};

/// Appends the records of the pipe format, or compressed ones, to a file of plain records. Those that describe the
/// file go into `header` instead.
void expand(const Input& input, Section data, ProfileHeader& header, Expansion& result);

}  // namespace pmukit::perf_data
