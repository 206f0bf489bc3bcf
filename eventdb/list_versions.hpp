#pragma once

#include <map>
#include <string>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// By file name, the version that each of Intel's installed lists for this model states; empty if it states none.
/// `given_folder` is as for perfmon_folder().
[[nodiscard]] std::map<std::string, std::string> intel_list_versions(const std::string& given_folder,
                                                                     const CpuModel& model);

}  // namespace pmukit
