#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/data_source.hpp"
#include "pmukit/pebs/perf_data/header.hpp"

namespace pmukit {

/// A field that its event does not sample is 0, or perf_data::no_id.
struct Sample {
  std::uint64_t ip = 0;
  std::uint64_t time = 0;
  std::uint64_t moment = 0;  ///< Orders it among TaskChanges: its time, or in a file without times its place.
  std::uint64_t address = 0;
  std::uint64_t physical = 0;
  std::uint64_t period = 0;
  std::uint64_t weight = 0;  ///< For a load, its latency in core cycles.
  DataSource source;
  std::uint32_t pid = perf_data::no_id;
  std::uint32_t tid = perf_data::no_id;
  std::uint32_t cpu = perf_data::no_id;
  std::uint16_t event = 0;  ///< Its index in ProfileHeader::events.
  std::uint16_t instruction_latency = 0;
  std::uint16_t misc = PERF_RECORD_MISC_USER;
  std::uint32_t callers = 0;  ///< For a reader that follows stacks: its number for this one's.

  [[nodiscard]] int mode() const { return misc & PERF_RECORD_MISC_CPUMODE_MASK; }
};

/// The fields of a sample that tell of its callers, as its record holds them. Those that it lacks are empty.
struct SampleStack {
  std::string_view chain;     ///< Words: addresses, and the markers of their contexts.
  std::string_view branches;  ///< perf_branch_entry, the newest first.
  std::uint64_t abi = PERF_SAMPLE_REGS_ABI_NONE;
  std::string_view registers;  ///< Of user mode: a word for each bit of sample_regs_user.
  std::string_view memory;     ///< From its stack pointer up.
};

/// A record that changes what an address or a thread's number means.
struct TaskChange {
  enum class Kind { map, fork, exec, rename };

  Kind kind = Kind::map;
  std::uint64_t moment = 0;
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  std::uint32_t parent_pid = 0;
  std::uint32_t parent_tid = 0;
  bool inherits = true;  ///< False for a fork that only describes a process that was running already.
  bool kernel = false;
  bool executable = true;
  std::uint64_t start = 0;
  std::uint64_t length = 0;
  std::uint64_t offset = 0;
  std::string name;  ///< Of the file, or of the thread.
  std::string build_id;
};

/// What the kernel says that it did not deliver.
struct Losses {
  std::uint64_t overrun = 0;  ///< Records for which the ring had no room.
  std::uint64_t dropped = 0;  ///< Samples that the hardware lost.
  std::uint64_t throttles = 0;

  void count(std::string_view record);
  Losses& operator+=(const Losses& other);
};

namespace perf_data {

/// Where an event's samples hold their fields, in bytes from the start of the record; 0 for one that they lack.
struct SampleLayout {
  explicit SampleLayout(const perf_event_attr& event);

  const perf_event_attr* attr;
  std::uint16_t id = 0, ip = 0, task = 0, time = 0, address = 0, cpu = 0, period = 0;
  std::uint16_t weight = 0, source = 0, physical = 0;  ///< Only if the record is not `variable`.
  std::uint16_t fixed_bytes = sizeof(perf_event_header);
  bool variable = false;
  std::uint64_t default_period;
};

/// Decodes the records of a file's events. `events` must outlive it.
class RecordDecoder {
 public:
  /// The last value of each counter that samples read, by ID and thread.
  using Counters = std::map<std::pair<std::uint64_t, std::uint32_t>, std::uint64_t>;

  /// An `unfinished` file may have samples of events that were to be described at its end. They are skipped.
  explicit RecordDecoder(std::span<const ProfileEvent> events, bool unfinished = false);

  /// Where every sample holds its time; 0 if records cannot be ordered by time.
  [[nodiscard]] std::size_t time_offset() const { return time_offset_; }
  /// Whether a sample's period is the growth of a counter since the last, so that samples must be decoded in order.
  [[nodiscard]] bool reads_counters() const { return reads_counters_; }
  [[nodiscard]] std::optional<TaskChange> task_change(std::string_view record, std::uint64_t position) const;
  /// Replaces `samples` with those of whole records that start at `position` of their file. If `stacks` is given, it
  /// gets an entry for each, which points into `records`.
  void decode(std::string_view records, std::uint64_t position, Counters& counters, std::vector<Sample>& samples,
              std::vector<SampleStack>* stacks = nullptr) const;

 private:
  [[nodiscard]] std::uint16_t event_of(std::uint64_t id) const;
  [[nodiscard]] std::uint64_t moment_of(std::string_view record, std::uint64_t position) const;
  SampleStack decode_variable(std::string_view rest, Counters& counters, std::vector<Sample>& samples) const;
  void split_by_counter(std::string_view values, Counters& counters, std::vector<Sample>& samples) const;

  std::vector<SampleLayout> layouts_;
  std::uint64_t first_id_ = 0;
  std::vector<std::uint16_t> near_ids_;  ///< The kernel numbers events in a row, so most IDs need no hashing.
  std::unordered_map<std::uint64_t, std::uint16_t> ids_;
  std::size_t time_offset_ = 0;
  bool reads_counters_ = false;
  bool unfinished_;
};

/// A sample's record, with no registers and no callers.
[[nodiscard]] std::string sample_record(const perf_event_attr& attr, std::uint64_t id, const Sample& sample);
/// What ends any other record of such an event.
void append_sample_id(Builder& record, const perf_event_attr& attr, std::uint64_t id, const Sample& sample);
[[nodiscard]] std::string task_record(const perf_event_attr& attr, std::uint64_t id, const TaskChange& change);

}  // namespace perf_data
}  // namespace pmukit
