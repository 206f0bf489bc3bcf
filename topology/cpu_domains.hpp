#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// The CPUs of one of likwid's domains: `N` is the machine, `S1` a socket, `D1` a die, `C1` a last-level cache and `M1`
/// a NUMA node. One thread of each core comes first, so that `S0:0-3` is four cores however the CPUs are numbered.
/// Nothing if the word is no such name; bad input if the machine lacks that domain.
[[nodiscard]] std::optional<std::vector<CpuId>> domain_cpus(std::string_view name, const Topology& topology);
/// The CPUs of likwid's `E:N:4:1:2`, `M:scatter` or `S:balanced:4`; nothing for any other text.
[[nodiscard]] std::optional<std::vector<CpuId>> cpus_of_expression(std::string_view text, const Topology& topology);

}  // namespace pmukit
