#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

inline constexpr std::string_view perfmon_url = "https://raw.githubusercontent.com/intel/perfmon/main";
inline constexpr std::string_view mapfile_name = "mapfile.csv";

/// `given`, else $PMUKIT_PERFMON, else pmukit's folder in the data of the invoking user.
[[nodiscard]] std::string perfmon_folder(const std::string& given);

enum class ListKind { core_events, box_events, metrics, retire_latencies };

/// One of Intel's lists, as a row of mapfile.csv names it.
struct EventList {
  std::string path;  ///< Below the folder of the mapfile.
  ListKind kind = ListKind::core_events;
  CoreType type;  ///< Zero unless it is for one type of core of a hybrid part.
};

/// The lists of a model, the experimental ones last.
[[nodiscard]] std::vector<EventList> event_lists(std::string_view mapfile, const std::string& origin,
                                                 const CpuModel& model);
/// Those for one type of core in perfmon_folder(), with that folder in their paths, whether they are there or not.
/// Nothing if no lists have been fetched.
[[nodiscard]] std::optional<std::vector<EventList>> lists_of_core(const std::string& given_folder,
                                                                  const CpuModel& model, CoreType type);
/// The number of events in a list; bad input that names `origin` if the text is not one.
[[nodiscard]] std::size_t count_listed_events(const std::string& text, const std::string& origin);

struct FetchedList {
  std::string path;
  std::size_t events = 0;  ///< Or metrics, or latencies.
  std::size_t bytes = 0;   ///< 0 for a file of metrics that the source lacks.
};

/// Copies a model's lists and the mapfile from a folder or URL into `folder`. Nothing is written until all have
/// arrived whole.
std::vector<FetchedList> fetch_event_lists(const CpuModel& model, const std::string& from, const std::string& folder);

}  // namespace pmukit
