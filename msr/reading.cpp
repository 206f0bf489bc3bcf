#include "pmukit/msr/reading.hpp"

#include <array>
#include <cerrno>

namespace pmukit {

std::string_view to_string(Status status) {
  constexpr std::array names{
      "ok",          "estimated",    "absent",     "unmodelled",    "not-counted", "too-short",     "does-not-count",
      "not-running", "subject-lost", "incomplete", "write-ignored", "disturbed",   "wrap-possible", "access-failed",
      "cpu-offline"};
  static_assert(names.size() == static_cast<std::size_t>(Status::cpu_offline) + 1);
  return names.at(static_cast<std::size_t>(status));
}

Status status_of_error(int error) { return error == ENXIO ? Status::cpu_offline : Status::access_failed; }

}  // namespace pmukit
