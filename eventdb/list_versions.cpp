#include "pmukit/eventdb/list_versions.hpp"

#include <fstream>

#include "pmukit/eventdb/perfmon.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

/// The header comes first, so the megabytes after it stay unread.
std::string version_in_header(std::ifstream& list) {
  std::string header(2048, '\0');
  list.read(header.data(), std::ssize(header));
  const std::size_t key = header.find("\"Version\"");
  if (key == std::string::npos) return "";
  const auto pieces = split(std::string_view(header).substr(key + 1), '"');
  return pieces.size() > 3 && pieces[1] == ":" ? std::string(pieces[2]) : "";
}

}  // namespace

std::map<std::string, std::string> intel_list_versions(const std::string& given_folder, const CpuModel& model) {
  const std::string folder = perfmon_folder(given_folder) + "/";
  const std::string path = folder + std::string(mapfile_name);
  const auto mapfile = try_read_file(path);
  std::map<std::string, std::string> versions;
  for (const EventList& list : mapfile ? event_lists(*mapfile, path, model) : std::vector<EventList>()) {
    if (std::ifstream file(folder + list.path); file)
      versions[list.path.substr(list.path.rfind('/') + 1)] = version_in_header(file);
  }
  return versions;
}

}  // namespace pmukit
