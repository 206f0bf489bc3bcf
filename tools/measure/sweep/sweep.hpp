#pragma once

#include <optional>
#include <string>

#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {

struct SweepRequest {
  MeasureOptions where;
  std::string thresholds;  ///< A list, or "auto". Empty, with no `over`, means 4..1024:x2.
  std::string event;       ///< With `over`, "FIELD=LIST", sweeps that field of this event instead.
  std::string over;
  Method method = Method::slice;
  int repeat = 1;
  std::optional<Nanoseconds> slice;
};

/// Tables: "points"; for load latency "bins" and "summary", and with "auto" "modes" and "levels"; "events" with the
/// encodings. The host's catalogue should count user mode by default.
[[nodiscard]] Result sweep(Host& host, const SweepRequest& request);

}  // namespace pmukit
