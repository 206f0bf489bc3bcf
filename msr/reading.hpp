#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/register.hpp"
#include "pmukit/msr/scope.hpp"

namespace pmukit {

/// Anything past `estimated` says why there is no value.
enum class Status {
  ok,
  estimated,       ///< Counted for part of the time, and scaled.
  absent,          ///< The box or domain does not exist, or firmware hides it. It stays out of sums.
  unmodelled,      ///< The simulator has no model for the event.
  not_counted,     ///< It never had its turn on a counter.
  too_short,       ///< The run gave too few rounds.
  does_not_count,  ///< The event failed its self-check.
  not_running,     ///< The counter stood still while it should have counted.
  subject_lost,    ///< What was to be measured ran elsewhere, went on afterwards, failed, or could not be followed.
  incomplete,      ///< A part of the sum cannot be reached.
  write_ignored,   ///< A control did not hold what was written to it.
  disturbed,       ///< Someone else changed a control or the counter.
  wrap_possible,   ///< Two reads lay so far apart that a wrap may have been missed.
  access_failed,
  cpu_offline,
};

[[nodiscard]] std::string_view to_string(Status status);
/// The status of a reading whose access gave this errno value.
[[nodiscard]] Status status_of_error(int error);
[[nodiscard]] constexpr bool has_value(Status status) { return status <= Status::estimated; }
/// Whether a measurement went wrong, as opposed to there being nothing to measure.
[[nodiscard]] constexpr bool is_invalid(Status status) { return status > Status::unmodelled; }
[[nodiscard]] constexpr Status worse(Status a, Status b) { return a > b ? a : b; }

/// Marks a counter that serves no event of the user's, such as the auxiliary event of load latency.
inline constexpr std::size_t no_event = SIZE_MAX;

/// What one counter counted over some stretch of time.
struct Reading {
  std::size_t event = no_event;  ///< Its index in the list that was scheduled.
  Scope scope;
  long double value = 0;  ///< Meaningful only if has_value(status). Exact for any 64-bit count.
  Status status = Status::ok;
  Nanoseconds counted = 0;  ///< For how long.
  double time_share = 1;    ///< For an estimate, the share of the time that it rests on.
  /// For an estimate, what it would be with each batch of rounds left out in turn. Their spread gives its interval.
  std::vector<double> replicates;
};

}  // namespace pmukit
