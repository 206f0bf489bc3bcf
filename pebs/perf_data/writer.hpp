#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pmukit/pebs/perf_data/records.hpp"

namespace pmukit {

/// Writes a perf.data file that can be read at any time: until finish() it looks like a recording that was killed.
class PerfWriter {
 public:
  /// `descriptor` is an empty regular file, open for reading and writing; `name` is for messages.
  PerfWriter(int descriptor, std::string name, ProfileHeader header);

  /// All but its events may change until finish().
  [[nodiscard]] ProfileHeader& header() { return header_; }
  /// Adds an event that the kernel does not know, whose samples come through write(Sample), and returns its index.
  /// All events of a file that has several must sample PERF_SAMPLE_IDENTIFIER.
  std::uint16_t add_event(std::string name, const perf_event_attr& attr);

  /// Whole records.
  void write_records(std::string_view records);
  void write(const Sample& sample);
  void write(const TaskChange& change);
  /// Promises that no later record is older than those before the last round, which lets perf sort as it reads.
  void end_round();
  /// The errno value that ended the writing, after which records are dropped; else 0.
  [[nodiscard]] int error() const { return error_; }
  /// Completes the file. If the disk is full, the last records make room for the sections that follow them.
  void finish();
  [[nodiscard]] std::uint64_t bytes() const { return size_; }

 private:
  void flush();
  [[nodiscard]] int put(std::uint64_t offset, std::string_view bytes) const;
  [[nodiscard]] std::string event_table(std::uint64_t offset);
  [[nodiscard]] std::string trailer();
  void give_up_records(std::uint64_t bytes);

  int descriptor_;
  std::string name_;
  ProfileHeader header_;
  perf_data::FileHeader head_;
  std::size_t leading_events_;  ///< Those in the table at the start of the file.
  std::string pending_;
  std::uint64_t size_ = 0;
  std::vector<std::uint64_t> boundaries_;  ///< Places where a record starts: one for each flush.
  int error_ = 0;
};

}  // namespace pmukit
