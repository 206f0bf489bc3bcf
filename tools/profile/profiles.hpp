#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/perf_data/reader.hpp"
#include "pmukit/pebs/raw_dump.hpp"
#include "pmukit/tools/profile/address_spaces.hpp"
#include "pmukit/tools/profile/symbols/binary.hpp"
#include "pmukit/tools/profile/task_names.hpp"
#include "pmukit/tools/results/value.hpp"

namespace pmukit {

class Stacks;
class Vocabulary;

[[nodiscard]] inline bool in_kernel_half(std::uint64_t address) { return static_cast<std::int64_t>(address) < 0; }

/// A binary, and an offset or address in it, in one word. The address keeps its lower 48 bits, which tell the rest.
struct CodePlace {
  std::uint64_t word = 0;

  static CodePlace of(BinaryId binary, std::uint64_t address) {
    return {std::uint64_t{binary} << 48 | address << 16 >> 16};
  }
  [[nodiscard]] BinaryId binary() const { return word >> 48; }
  [[nodiscard]] std::uint64_t address() const { return static_cast<std::int64_t>(word << 16) >> 16; }
};

/// One file, with what its addresses meant.
class Profile {
 public:
  /// Instruction addresses that lie in one binary, for some stretch of time.
  struct CodeRange {
    AddressSpaces::Extent extent;
    std::uint64_t shift = 0;  ///< An address minus this is its place in the binary.
    std::uint32_t pid = 0;
    BinaryId binary = Binaries::unknown;
  };

  Profile(const std::string& path, const std::optional<RawDump>& raw, Binaries& binaries, std::size_t first_event);

  [[nodiscard]] const PerfFile& file() const { return file_; }
  [[nodiscard]] const AddressSpaces& spaces() const { return spaces_; }
  [[nodiscard]] const TaskNames& task_names() const { return task_names_; }
  /// The number of its first event among those of all files.
  [[nodiscard]] std::size_t first_event() const { return first_event_; }
  /// `pid` is perf_data::no_id for code that ran in the kernel.
  [[nodiscard]] CodeRange code_at(std::uint32_t pid, std::uint64_t ip, std::uint64_t moment) const;
  [[nodiscard]] CodeRange code_of(const AddressSpaces::Extent& extent) const;
  /// The index among the file's sites of the one that made the object at an address.
  [[nodiscard]] std::optional<std::uint32_t> site_at(std::uint32_t pid, std::uint64_t address,
                                                     std::uint64_t moment) const;
  /// The binary that each of the file's changes maps.
  [[nodiscard]] const std::vector<BinaryId>& binaries() const { return binaries_; }
  [[nodiscard]] BinaryId kernel() const { return kernel_; }

 private:
  [[nodiscard]] BinaryIdentity identify(const TaskChange& mapping, const BinaryIdentity& kernel) const;

  PerfFile file_;
  AddressSpaces spaces_;
  TaskNames task_names_;
  std::unordered_map<std::uint32_t, ExtentIndex<AllocationLog::Object>> objects_;  ///< By process.
  std::size_t first_event_;
  std::vector<BinaryId> binaries_;
  BinaryId kernel_ = Binaries::unknown;
};

/// The files of one report.
class Profiles {
 public:
  struct Event {
    std::string name;  ///< With its file's name, if another file has one of the same name.
    const ProfileEvent* recorded;
    const Profile* profile;
  };

  /// A path may be "-". `binary_folders` are searched for binaries and debug files that have moved. With `raw`, the
  /// files are dumps of PEBS records.
  explicit Profiles(const std::vector<std::string>& paths, const std::vector<std::string>& binary_folders = {},
                    const std::optional<RawDump>& raw = std::nullopt);
  ~Profiles();

  [[nodiscard]] const std::deque<Profile>& files() const { return files_; }
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }
  [[nodiscard]] bool simulated() const;
  /// Whether a recording found its own counts to be unsound; notes() says why.
  [[nodiscard]] bool invalid() const;
  // Threads hold lock() while they use these three.
  [[nodiscard]] Binaries& binaries() { return binaries_; }
  [[nodiscard]] Stacks& stacks() { return *stacks_; }
  [[nodiscard]] Vocabulary& vocabulary() { return *vocabulary_; }
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  /// A line for each file: its machine and command.
  [[nodiscard]] std::vector<std::string> heading() const;
  [[nodiscard]] Value::Map facts() const;
  /// Losses, truncation, and the binaries that were asked for so far and could not be used.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void name_events();

  Binaries binaries_;
  std::mutex mutex_;
  std::deque<Profile> files_;
  std::vector<Event> events_;
  std::unique_ptr<Stacks> stacks_;
  std::unique_ptr<Vocabulary> vocabulary_;
};

}  // namespace pmukit
