#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/session.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit {

/// The settings, and by Plan::set_up the writes, that make a placement's --hold and --msr so. It only reads.
[[nodiscard]] Plan plan_conditions(Host& host, const Placement& placement);
/// Bad input if --msr holds bits that another of the plans writes.
void expect_no_rival_writes(const Conditions& conditions, const Plan& held, std::span<const Plan* const> plans);

/// "/sys/devices/system/cpu/cpu2/NAME".
[[nodiscard]] std::string cpu_file(CpuId cpu, std::string_view name);

}  // namespace pmukit
