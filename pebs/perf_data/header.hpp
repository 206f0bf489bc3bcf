#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/pebs/perf_data/allocations.hpp"
#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit {

struct ProfileEvent {
  std::string name;
  perf_event_attr attr{};
  std::vector<std::uint64_t> ids;  ///< The kernel's: one for each CPU or thread that it was opened on.

  /// Whether its samples hold any of these PERF_SAMPLE_* fields.
  [[nodiscard]] bool has(std::uint64_t fields) const { return (attr.sample_type & fields) != 0; }
  [[nodiscard]] bool weighted() const { return has(PERF_SAMPLE_WEIGHT_TYPE); }
  /// Whether its period is in nanoseconds.
  [[nodiscard]] bool is_clock() const {
    return attr.type == PERF_TYPE_SOFTWARE && attr.config <= PERF_COUNT_SW_TASK_CLOCK;
  }
  [[nodiscard]] bool is_fault() const {
    return attr.type == PERF_TYPE_SOFTWARE &&
           (attr.config == PERF_COUNT_SW_PAGE_FAULTS || attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
            attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
  }
  /// Whether its samples are accesses to memory, with their addresses. A timer's are not, whatever fields they have.
  [[nodiscard]] bool samples_accesses() const {
    return has(PERF_SAMPLE_ADDR) && (attr.type != PERF_TYPE_SOFTWARE || is_fault());
  }
};

struct NumaNode {
  std::uint32_t id = 0;
  std::string cpus;  ///< As "0-3,8".
  std::uint64_t total_kib = 0;
  std::uint64_t free_kib = 0;
  std::vector<std::uint64_t> blocks;  ///< A bitmap of the blocks of physical memory that it holds.
};

/// All of a perf.data file but its records.
struct ProfileHeader {
  static constexpr std::size_t max_events = 4096;

  std::vector<ProfileEvent> events;
  std::string hostname;
  std::string os_release;
  std::string arch;
  std::string cpu_description;
  std::string cpu_id;
  std::uint32_t cpus_present = 0;
  std::uint32_t cpus_online = 0;
  std::vector<std::string> command;
  std::map<std::string, std::string> build_ids;    ///< Raw bytes, by path.
  std::map<std::string, std::uint32_t> checksums;  ///< Of the binaries that have no build ID.
  std::uint64_t memory_block_bytes = 0;
  std::vector<NumaNode> nodes;
  /// What pmukit knows beyond perf's sections, by name.
  std::map<std::string, std::string> annotations;
  std::optional<AllocationLog> allocations;

  [[nodiscard]] bool simulated() const;
  /// The NUMA node of a physical address.
  [[nodiscard]] std::optional<std::uint32_t> node_of(std::uint64_t physical) const;
};

namespace perf_data {

/// An attribute of any version: what is missing is zero, and what is newer than our headers is dropped.
[[nodiscard]] perf_event_attr read_attr(std::string_view bytes);
void add_event(ProfileHeader& header, ProfileEvent event);
/// Whether read_feature() has a use for it.
[[nodiscard]] bool is_known_feature(std::uint64_t feature);
void read_feature(ProfileHeader& header, std::uint64_t feature, std::string_view bytes);
/// Takes in a record by which the pipe format gives a part of the header; false for any other.
bool read_header_record(ProfileHeader& header, std::string_view record);
/// Gives events that the file does not name the names that perf would.
void name_events(ProfileHeader& header);

[[nodiscard]] std::string attr_bytes(const perf_event_attr& attr);
/// The sections that follow the data, by feature.
[[nodiscard]] std::map<std::uint32_t, std::string> write_features(const ProfileHeader& header);

}  // namespace perf_data
}  // namespace pmukit
