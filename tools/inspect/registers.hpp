#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// Registers by name or address, on `where.cpus` or on all CPUs.
[[nodiscard]] Result read_registers(Host& host, std::span<const std::string> names, const MeasureOptions& where);
/// Assignments REG=VALUE on `where.cpus`: all of them or none. They last, unless `where` has a subject, which they then
/// last for. Reserved bits and unknown or read-only registers need `force`.
[[nodiscard]] Result write_registers(Host& host, std::span<const std::string> assignments, const MeasureOptions& where,
                                     bool force);
/// The fields of each REG=VALUE.
[[nodiscard]] Result decode_registers(std::span<const std::string> assignments);

}  // namespace pmukit
