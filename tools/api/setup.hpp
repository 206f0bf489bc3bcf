#pragma once

#include "pmukit/pmukit.hpp"
#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {

[[nodiscard]] HostOptions host_options_of(const Setup& setup, bool kernel_by_default = true);
[[nodiscard]] MeasureOptions measure_options_of(const Setup& setup);
[[nodiscard]] StatRequest stat_request_of(std::string_view events, const Setup& setup);

/// Runs a measurement inside a program that is not ours. A signal ends it, as on the command line; when the machine has
/// been restored the signal is sent again, to do what it would have done. If the program lives on, this throws.
[[nodiscard]] Result passing_signals_on(const std::function<Result()>& measurement);

}  // namespace pmukit
