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
  std::uint64_t seed = 1;  ///< Of the order of turns.
  /// For a run that adapts, in place of `interval`. Called after each round with what was counted since it last
  /// answered. An answer names the events whose passes take turns from then on.
  std::function<std::optional<std::vector<std::size_t>>(const Measurement& stage)> on_round;
  /// Gets a way to read the counters without stopping them, for use from within the subject's wait_until().
  std::function<void(const std::function<Measurement()>& so_far)> on_counting;
};

/// For how long the counters ran by their own reads, which a busy machine cannot make late; else `otherwise`.
[[nodiscard]] Nanoseconds time_counted(std::span<const Reading> readings, Nanoseconds otherwise);

/// Counts admitted tracks over one run of a subject.
[[nodiscard]] Measurement count_run(Engine& engine, const Selection& selection, std::span<const Track> tracks,
                                    Subject& subject, const CountOptions& options = {});

}  // namespace pmukit
