#pragma once

#include <cstdint>

#include "pmukit/msr/field.hpp"

/// The registers of clocks, idle states and throttling that pmukit itself uses.
namespace pmukit::ia32 {

inline constexpr std::uint32_t time_stamp_counter = 0x10;
inline constexpr std::uint32_t clock_modulation = 0x19a;
inline constexpr std::uint32_t misc_enable = 0x1a0;
inline constexpr std::uint32_t package_c6_residency = 0x3f9;
inline constexpr std::uint32_t core_c6_residency = 0x3fd;
inline constexpr std::uint32_t package_throttled_time = 0x613;
inline constexpr std::uint32_t dram_throttled_time = 0x61b;
inline constexpr std::uint32_t uncore_ratio_limit = 0x620;
inline constexpr std::uint32_t uncore_status = 0x621;

inline constexpr Field modulation_on{"enable", 4};
inline constexpr Field turbo_off{"no_turbo", 38};
inline constexpr Field uncore_max_ratio{"max_ratio", 0, 7};
inline constexpr Field uncore_min_ratio{"min_ratio", 8, 7};
inline constexpr Field uncore_ratio{"ratio", 0, 7};
inline constexpr double hz_per_ratio = 1e8;

}  // namespace pmukit::ia32
