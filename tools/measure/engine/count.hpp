#pragma once

#include <functional>
#include <optional>
#include <span>

#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {

struct CountOptions {
  std::optional<std::size_t> only_pass;  ///< Otherwise passes take turns, and their counts are scaled.
  std::optional<Nanoseconds> interval;
  std::function<void(const Measurement& interval, Nanoseconds since_start)> on_interval;
  Purpose purpose = Purpose::measurement;
};

/// Counts admitted tracks over one run of a subject.
[[nodiscard]] Measurement count_run(Engine& engine, const Selection& selection, std::span<const Track> tracks,
                                    Subject& subject, const CountOptions& options = {});

}  // namespace pmukit
