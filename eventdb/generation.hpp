#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/core_pmu.hpp"
#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// The model of `haswell-ep` or `GenuineIntel-6-3F[-STEPPING]`.
[[nodiscard]] CpuModel parse_model(std::string_view text);
/// The types of core that a model has, the fastest first.
[[nodiscard]] std::vector<CoreType> core_types(const CpuModel& model);
/// Describes one type of core. Without `counters` from CPUID, the generation's usual ones are assumed, with SMT on.
/// It never fails for an unknown model: that gets what is architectural.
[[nodiscard]] CorePmu describe_core(const CpuModel& model, CoreType type,
                                    const std::optional<CoreCounters>& counters = std::nullopt);
/// The name of the file that describes a model, as parse_model takes it: "haswell-ep", "alderlake".
[[nodiscard]] std::string model_name(const CpuModel& model);
/// Every name that parse_model takes, without the aliases.
[[nodiscard]] std::vector<std::string> model_names();
/// The type of core of `p`, `e` or `lp` (a second kind of E core); the fastest if `text` is empty.
[[nodiscard]] CoreType parse_core_type(std::string_view text, const CpuModel& model);

}  // namespace pmukit
