#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace pmukit {

inline constexpr std::size_t max_sweep_values = 4096;

/// `4,8,30`, `1..10`, `4..64:4` or `4..1024:x2`, and any of them joined by commas: ascending, each once. Bad input
/// that names `what` if a value lies outside `min` to `max`.
[[nodiscard]] std::vector<std::uint64_t> parse_value_list(std::string_view text, std::string_view what,
                                                          std::uint64_t min, std::uint64_t max);

}  // namespace pmukit
