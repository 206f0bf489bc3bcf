#pragma once

#include <memory>

#include "pmukit/eventdb/box_encoder.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// Encodes uncore and energy events. It reads the model's boxes when the first event needs them.
[[nodiscard]] std::unique_ptr<BoxEncoder> box_encoder(const CpuModel& model);

}  // namespace pmukit
