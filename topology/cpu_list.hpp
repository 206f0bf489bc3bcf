#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// The CPUs of `0-3,8`, `0-7:2`, `all`, `apic:0x20` or likwid's `S1`, `M1:0-3` and `E:N:4`: ascending, each once, all
/// online.
[[nodiscard]] std::vector<CpuId> parse_cpu_list(std::string_view text, const Topology& topology);
/// A list as the kernel writes it, which may be empty.
[[nodiscard]] std::vector<int> parse_kernel_list(std::string_view text);
/// The number of a name such as "node3", if it starts with `prefix`.
[[nodiscard]] std::optional<int> number_after(std::string_view prefix, std::string_view name);
/// Ascending numbers as "0-3,8".
[[nodiscard]] std::string format_list(std::span<const int> numbers);

}  // namespace pmukit
