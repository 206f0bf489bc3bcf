#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

inline constexpr std::string_view perfmon_url = "https://raw.githubusercontent.com/intel/perfmon/main";
inline constexpr std::string_view mapfile_name = "mapfile.csv";

/// `given`, else $PMUKIT_PERFMON, else pmukit's folder in the data of the invoking user.
[[nodiscard]] std::string perfmon_folder(const std::string& given);

/// One of Intel's event lists, as a row of mapfile.csv names it.
struct EventList {
  std::string path;  ///< Below the folder of the mapfile.
  bool for_boxes = false;
  CoreType type;  ///< Zero unless it is for one type of core of a hybrid part.
};

/// The core and uncore lists of a model, the experimental ones last.
[[nodiscard]] std::vector<EventList> event_lists(std::string_view mapfile, const std::string& origin,
                                                 const CpuModel& model);
/// The number of events in a list; bad input that names `origin` if the text is not one.
[[nodiscard]] std::size_t count_listed_events(const std::string& text, const std::string& origin);

struct FetchedList {
  std::string path;
  std::size_t events = 0;
  std::size_t bytes = 0;
};

/// Copies a model's lists and the mapfile from a folder or URL into `folder`. Nothing is written until all have
/// arrived whole.
std::vector<FetchedList> fetch_event_lists(const CpuModel& model, const std::string& from, const std::string& folder);

}  // namespace pmukit
