#pragma once

#include <array>
#include <cstdint>

#include "pmukit/msr/field.hpp"

namespace pmukit {

/// IA32_PERFEVTSELx. The names are perf's.
namespace evtsel {
inline constexpr Field event{"event", 0, 8};
inline constexpr Field umask{"umask", 8, 8};
inline constexpr Field user{"usr", 16};
inline constexpr Field kernel{"os", 17};
inline constexpr Field edge{"edge", 18};
inline constexpr Field pin_control{"pc", 19};
inline constexpr Field interrupt{"int", 20};
inline constexpr Field any_thread{"any", 21};
inline constexpr Field enable{"enable", 22};
inline constexpr Field invert{"inv", 23};
inline constexpr Field counter_mask{"cmask", 24, 8};
inline constexpr Field in_tx{"in_tx", 32};
inline constexpr Field in_tx_checkpointed{"in_tx_cp", 33};
inline constexpr Field adaptive_record{"adaptive", 34};
inline constexpr Field lbr_logging{"lbr_log", 35};
inline constexpr Field equal{"eq", 36};
inline constexpr Field umask2{"umask2", 40, 8};
inline constexpr std::array fields{
    event,       umask,  user,   kernel,       edge,  pin_control,        interrupt,
    any_thread,  enable, invert, counter_mask, in_tx, in_tx_checkpointed, adaptive_record,
    lbr_logging, equal,  umask2};
/// umask << 8 | event, by which constraints and errata name events.
inline constexpr Field code{"code", 0, 16};
}  // namespace evtsel

/// IA32_FIXED_CTR_CTRL, with a nibble for each counter.
namespace fixed_ctrl {
inline constexpr int bits_per_counter = 4;
inline constexpr std::uint64_t kernel = 1, user = 2, any_thread = 4, interrupt = 8, nibble = 0xf;
inline constexpr std::uint64_t all_rings = 0x3333333333333333;
[[nodiscard]] constexpr std::uint64_t of_counter(int number, std::uint64_t bits) {
  return bits << bits_per_counter * number;
}
}  // namespace fixed_ctrl

/// Addresses of the core's MSRs.
namespace ia32 {
inline constexpr std::uint32_t smi_count = 0x34;
inline constexpr std::uint32_t pmc0 = 0xc1;
inline constexpr std::uint32_t mperf = 0xe7;
inline constexpr std::uint32_t aperf = 0xe8;
inline constexpr std::uint32_t perfevtsel0 = 0x186;
inline constexpr std::uint32_t prefetch_control = 0x1a4;
inline constexpr std::uint32_t offcore_rsp0 = 0x1a6;
inline constexpr std::uint32_t fixed_ctr0 = 0x309;
inline constexpr std::uint32_t perf_capabilities = 0x345;
inline constexpr std::uint32_t fixed_ctr_ctrl = 0x38d;
inline constexpr std::uint32_t global_status = 0x38e;
inline constexpr std::uint32_t global_ctrl = 0x38f;
inline constexpr std::uint32_t global_status_reset = 0x390;
inline constexpr std::uint32_t pebs_enable = 0x3f1;
inline constexpr std::uint32_t load_latency = 0x3f6;
inline constexpr std::uint32_t frontend = 0x3f7;
inline constexpr std::uint32_t full_width_pmc0 = 0x4c1;
inline constexpr std::uint32_t ds_area = 0x600;
// From version 6.
inline constexpr std::uint32_t v6_stride = 4;
inline constexpr std::uint32_t v6_pmc0 = 0x1900;
inline constexpr std::uint32_t v6_perfevtsel0 = 0x1901;
inline constexpr std::uint32_t v6_fixed_ctr0 = 0x1980;
}  // namespace ia32

inline constexpr Field latency_threshold{"threshold", 0, 16};
inline constexpr std::uint64_t min_latency_threshold = 3;

/// In IA32_PERF_GLOBAL_CTRL and its kin, fixed counter n is bit 32 + n.
inline constexpr int first_fixed_bit = 32;

}  // namespace pmukit
