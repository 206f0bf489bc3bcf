#pragma once

#include <span>
#include <string>

#include "pmukit/tools/record/record.hpp"

namespace pmukit {

/// As record(), and also polls uncore events and shares each interval's counts among that interval's samples. A box
/// cannot tell who caused an event, so this is sound only while one thread is active in the package; otherwise the
/// result is invalid. `where.access` is the route to the boxes.
[[nodiscard]] Result record_with_uncore(Host& host, RecordRequest request, std::span<const std::string> uncore_events);

}  // namespace pmukit
