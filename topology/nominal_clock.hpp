#pragma once

#include <optional>
#include <string>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// The rate of the time-stamp counter, as CPUID or the brand string states it.
[[nodiscard]] std::optional<double> nominal_hertz(const Cpuid& cpuid, const std::string& brand);

}  // namespace pmukit
