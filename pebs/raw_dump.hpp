#pragma once

#include <optional>
#include <string>

#include "pmukit/pebs/pebs_record.hpp"
#include "pmukit/pebs/perf_data/input.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// What a dump of PEBS records does not say about itself.
struct RawDump {
  CpuModel model;
  CoreType type;
  std::optional<int> format;  ///< If it is not the generation's usual one.
  PebsEvent event = PebsEvent::loads;
  std::string maps;  ///< The text of the program's /proc/PID/maps, without which there are no symbols.
};

/// Turns a file of records, back to back as they lay in the PEBS buffer, into a temporary perf.data file.
[[nodiscard]] perf_data::Input convert_raw_dump(const std::string& path, const RawDump& dump);

}  // namespace pmukit
