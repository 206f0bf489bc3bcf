#include "pmukit/msr/named_registers.hpp"

#include <algorithm>

#include "pmukit/msr/condition_registers.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr Field count_fields[] = {{"count", 0, 48}};
constexpr Field count32_fields[] = {{"count", 0, 32}};
constexpr Field count64_fields[] = {{"count", 0, 64}};
constexpr Field address_fields[] = {{"address", 0, 64}};
constexpr Field latency_fields[] = {latency_threshold};
constexpr Field offcore_fields[] = {{"request", 0, 16}, {"response", 16, 48}};
constexpr Field frontend_fields[] = {{"condition", 0, 8}, {"bubble_length", 8, 12}, {"bubble_width", 20, 3}};
constexpr Field global_fields[] = {{"general", 0, 10}, {"fixed", 32, 7}, {"perf_metrics", 48}};
constexpr Field status_fields[] = {{"general", 0, 10}, {"fixed", 32, 7},        {"perf_metrics", 48}, {"pt", 55},
                                   {"lbr_frozen", 58}, {"counters_frozen", 59}, {"sgx", 60},          {"uncore", 61},
                                   {"ds_buffer", 62},  {"changed", 63}};
constexpr Field in_use_fields[] = {{"general", 0, 10}, {"fixed", 32, 7}, {"interrupt", 63}};
constexpr Field pebs_fields[] = {{"general", 0, 10}, {"latency_or_fixed", 32, 7}, {"precise_store", 63}};
constexpr Field fixed_control_fields[] = {
    {"os0", 0},        {"usr0", 1},       {"any0", 2},       {"int0", 3},       {"os1", 4},        {"usr1", 5},
    {"any1", 6},       {"int1", 7},       {"os2", 8},        {"usr2", 9},       {"any2", 10},      {"int2", 11},
    {"os3", 12},       {"usr3", 13},      {"any3", 14},      {"int3", 15},      {"fixed4", 16, 4}, {"fixed5", 20, 4},
    {"fixed6", 24, 4}, {"adaptive0", 32}, {"adaptive1", 36}, {"adaptive2", 40}, {"adaptive3", 44}};
constexpr Field capability_fields[] = {
    {"lbr_format", 0, 6}, {"pebs_trap", 6},      {"pebs_registers", 7}, {"pebs_format", 8, 4}, {"smm_freeze", 12},
    {"full_width", 13},   {"pebs_baseline", 14}, {"perf_metrics", 15},  {"pebs_to_pt", 16},    {"retire_latency", 17}};
constexpr Field prefetch_fields[] = {{"no_l2_streamer", 0},  {"no_l2_adjacent", 1},       {"no_l1_next_line", 2},
                                     {"no_l1_ip_stride", 3}, {"no_l1_next_page", 4},      {"no_l2_multipath", 5},
                                     {"no_l3_page", 6},      {"no_array_of_pointers", 7}, {"no_code_streamer", 8},
                                     {"no_retuning", 12}};
constexpr Field server_prefetch_fields[] = {{"no_homeless", 14}, {"no_l3", 42}};
constexpr Field streamer_fields[] = {{"l2_distance", 20, 5}, {"l3_distance", 37, 6}, {"no_l3_streamer", 43}};
constexpr Field next_line_fields[] = {{"no_l2_next_line", 40}, {"restore_defaults", 63}};
constexpr Field metrics_fields[] = {{"retiring", 0, 8},       {"bad_speculation", 8, 8},   {"frontend_bound", 16, 8},
                                    {"backend_bound", 24, 8}, {"heavy_operations", 32, 8}, {"mispredicts", 40, 8},
                                    {"fetch_latency", 48, 8}, {"memory_bound", 56, 8}};
constexpr Field unit_fields[] = {{"power", 0, 4}, {"energy", 8, 5}, {"time", 16, 4}};
constexpr Field reload_fields[] = {{"general", 0, 10}, {"fixed", 32, 7}};
constexpr Field cfg_c_fields[] = {{"reload", 0, 32}, {"lbr", 40, 2}, {"xmm", 49},
                                  {"registers", 61}, {"memory", 62}, {"pebs", 63}};
constexpr Field abort_fields[] = {{"rtm_force_abort", 0}};

constexpr Field platform_fields[] = {{"base_ratio", 8, 8}, {"efficient_ratio", 40, 8}};
constexpr Field idle_fields[] = {{"package_limit", 0, 4}, {"locked", 15}, {"demote_c3", 25}, {"demote_c1", 26}};
constexpr Field ratio_fields[] = {{"ratio", 8, 8}};
constexpr Field ratio_request_fields[] = {{"ratio", 8, 8}, {"no_turbo", 32}};
constexpr Field modulation_fields[] = {{"duty_cycle", 0, 4}, ia32::modulation_on};
constexpr Field thermal_fields[] = {{"thermal", 0},        {"thermal_log", 1},        {"prochot", 2},
                                    {"prochot_log", 3},    {"power_limit", 10},       {"power_limit_log", 11},
                                    {"current_limit", 12}, {"current_limit_log", 13}, {"degrees_below_limit", 16, 7},
                                    {"valid", 31}};
constexpr Field misc_fields[] = {
    {"fast_strings", 0}, {"thermal_control", 3},     {"counters", 7}, {"no_branch_trace", 11},
    {"no_pebs", 12},     {"p_states", 16},           {"monitor", 18}, {"limit_cpuid", 22},
    {"no_xtpr", 23},     {"no_execute_disable", 34}, ia32::turbo_off};
constexpr Field turbo_fields[] = {{"ratio0", 0, 8},  {"ratio1", 8, 8},  {"ratio2", 16, 8}, {"ratio3", 24, 8},
                                  {"ratio4", 32, 8}, {"ratio5", 40, 8}, {"ratio6", 48, 8}, {"ratio7", 56, 8}};
constexpr Field bias_fields[] = {{"bias", 0, 4}};
constexpr Field power_control_fields[] = {{"c1e", 1}};
constexpr Field power_limit_fields[] = {{"limit1", 0, 15},  {"enable1", 15},    {"clamp1", 16},
                                        {"window1", 17, 7}, {"limit2", 32, 15}, {"enable2", 47},
                                        {"clamp2", 48},     {"window2", 49, 7}, {"locked", 63}};
constexpr Field uncore_limit_fields[] = {ia32::uncore_max_ratio, ia32::uncore_min_ratio};
constexpr Field uncore_status_fields[] = {ia32::uncore_ratio};
constexpr Field limit_reason_fields[] = {{"prochot", 0},          {"thermal", 1},        {"residency", 4},
                                         {"mean_temperature", 5}, {"regulator_heat", 6}, {"regulator_current", 7},
                                         {"electrical", 8},       {"power_limit1", 10},  {"power_limit2", 11},
                                         {"turbo_limit", 12},     {"turbo_damping", 13}, {"logs", 16, 16}};
constexpr Field haswell_limit_reason_fields[] = {{"prochot", 0},      {"thermal", 1},        {"graphics", 4},
                                                 {"low_load", 5},     {"regulator_heat", 6}, {"current", 8},
                                                 {"core_power", 9},   {"power_limit1", 10},  {"power_limit2", 11},
                                                 {"turbo_limit", 12}, {"turbo_damping", 13}, {"logs", 16, 16}};
constexpr Field enable_fields[] = {{"enable", 0}};
constexpr Field hwp_level_fields[] = {
    {"highest", 0, 8}, {"guaranteed", 8, 8}, {"most_efficient", 16, 8}, {"lowest", 24, 8}};
constexpr Field hwp_request_fields[] = {{"minimum", 0, 8},  {"maximum", 8, 8},
                                        {"desired", 16, 8}, {"energy_preference", 24, 8},
                                        {"window", 32, 10}, {"follow_package", 42}};

/// A register, or `count` numbered ones.
struct RegisterFamily {
  std::string_view name;
  std::uint32_t first;
  std::span<const Field> fields;
  bool writable = true;
  Sharing sharing = Sharing::thread;
  std::uint32_t count = 1;
  std::uint32_t stride = 1;

  [[nodiscard]] NamedRegister member(std::uint32_t n) const {
    // Counters have one field, the count; the writable twins of the status register are commands.
    const Kind kind = fields[0].name == "count"                    ? Kind::counter
                      : writable && fields.data() == status_fields ? Kind::command
                                                                   : Kind::state;
    return {
        std::string(name) + (count > 1 ? std::to_string(n) : ""), first + n * stride, fields, writable, sharing, kind};
  }
};

// The kernel takes differences of the TSC, APERF and MPERF, and owns IA32_DS_AREA, so none of them is ours to write.
constexpr RegisterFamily register_families[] = {
    {"IA32_PERFEVTSEL", ia32::perfevtsel0, evtsel::fields, true, Sharing::thread, 8},
    {"IA32_PMC", ia32::pmc0, count_fields, true, Sharing::thread, 8},
    {"IA32_A_PMC", ia32::full_width_pmc0, count_fields, true, Sharing::thread, 8},
    {"IA32_FIXED_CTR", ia32::fixed_ctr0, count_fields, true, Sharing::thread, 7},
    {"IA32_PMC_GP_CFG", ia32::v6_perfevtsel0, evtsel::fields, true, Sharing::thread, 10, 4},
    {"IA32_PMC_GP_CTR", ia32::v6_pmc0, count_fields, true, Sharing::thread, 10, 4},
    {"IA32_PMC_FX_CTR", ia32::v6_fixed_ctr0, count_fields, true, Sharing::thread, 7, 4},
    {"IA32_PMC_GP_CFG_B", ia32::v6_pmc0 + 2, reload_fields, true, Sharing::thread, 10, 4},
    {"IA32_PMC_GP_CFG_C", ia32::v6_pmc0 + 3, cfg_c_fields, true, Sharing::thread, 10, 4},
    {"IA32_PMC_FX_CFG_B", ia32::v6_fixed_ctr0 + 2, reload_fields, true, Sharing::thread, 7, 4},
    {"IA32_PMC_FX_CFG_C", ia32::v6_fixed_ctr0 + 3, cfg_c_fields, true, Sharing::thread, 7, 4},
    {"IA32_PEBS_BASE", 0x3f4, address_fields, false},
    {"MSR_OMR_", 0x3e0, offcore_fields, true, Sharing::thread, 4},
    {"IA32_FIXED_CTR_CTRL", ia32::fixed_ctr_ctrl, fixed_control_fields},
    {"IA32_PERF_GLOBAL_STATUS", ia32::global_status, status_fields, false},
    {"IA32_PERF_GLOBAL_CTRL", ia32::global_ctrl, global_fields},
    {"IA32_PERF_GLOBAL_OVF_CTRL", ia32::global_status_reset, status_fields},
    {"IA32_PERF_GLOBAL_STATUS_SET", 0x391, status_fields},
    {"IA32_PERF_GLOBAL_INUSE", 0x392, in_use_fields, false},
    {"IA32_PERF_CAPABILITIES", ia32::perf_capabilities, capability_fields, false},
    {"IA32_PEBS_ENABLE", ia32::pebs_enable, pebs_fields},
    {"MSR_PEBS_LD_LAT", ia32::load_latency, latency_fields},
    {"MSR_PEBS_FRONTEND", ia32::frontend, frontend_fields},
    {"MSR_OFFCORE_RSP_", ia32::offcore_rsp0, offcore_fields, true, Sharing::thread, 2},
    {"MSR_PERF_METRICS", 0x329, metrics_fields},
    {"IA32_DS_AREA", ia32::ds_area, address_fields, false},
    {"MSR_PREFETCH_CONTROL", ia32::prefetch_control, prefetch_fields, true, Sharing::core},
    {"MSR_TSX_FORCE_ABORT", 0x10f, abort_fields},
    {"IA32_TIME_STAMP_COUNTER", ia32::time_stamp_counter, count64_fields, false},
    {"MSR_SMI_COUNT", ia32::smi_count, count32_fields, false},
    {"IA32_MPERF", ia32::mperf, count64_fields, false},
    {"IA32_APERF", ia32::aperf, count64_fields, false},
    {"MSR_RAPL_POWER_UNIT", 0x606, unit_fields, false, Sharing::package},
    {"MSR_PKG_ENERGY_STATUS", 0x611, count32_fields, false, Sharing::package},
    {"MSR_DRAM_ENERGY_STATUS", 0x619, count32_fields, false, Sharing::package},
    {"MSR_PP0_ENERGY_STATUS", 0x639, count32_fields, false, Sharing::package},
    {"MSR_PP1_ENERGY_STATUS", 0x641, count32_fields, false, Sharing::package},
    {"MSR_PLATFORM_ENERGY_COUNTER", 0x64d, count32_fields, false, Sharing::package},
    {"MSR_SERVER_PREFETCH_CONTROL", 0x6d, server_prefetch_fields, true, Sharing::core},
    {"MSR_L2_STREAMER_CONTROL", 0x1320, streamer_fields, true, Sharing::core},
    {"MSR_L2_NEXT_LINE_CONTROL", 0x1321, next_line_fields, true, Sharing::core},
    {"MSR_PLATFORM_INFO", 0xce, platform_fields, false, Sharing::package},
    {"MSR_PKG_CST_CONFIG_CONTROL", 0xe2, idle_fields, true, Sharing::core},
    {"IA32_PERF_STATUS", 0x198, ratio_fields, false},
    {"IA32_PERF_CTL", 0x199, ratio_request_fields},
    {"IA32_CLOCK_MODULATION", ia32::clock_modulation, modulation_fields},
    {"IA32_THERM_STATUS", 0x19c, thermal_fields, false, Sharing::core},
    {"IA32_MISC_ENABLE", ia32::misc_enable, misc_fields},
    {"MSR_TURBO_RATIO_LIMIT", 0x1ad, turbo_fields, true, Sharing::package},
    {"IA32_ENERGY_PERF_BIAS", 0x1b0, bias_fields},
    {"IA32_PACKAGE_THERM_STATUS", 0x1b1, thermal_fields, false, Sharing::package},
    {"MSR_POWER_CTL", 0x1fc, power_control_fields},
    {"MSR_PKG_POWER_LIMIT", 0x610, power_limit_fields, true, Sharing::package},
    {"MSR_PKG_PERF_STATUS", ia32::package_throttled_time, count32_fields, false, Sharing::package},
    {"MSR_DRAM_PERF_STATUS", ia32::dram_throttled_time, count32_fields, false, Sharing::package},
    {"MSR_UNCORE_RATIO_LIMIT", ia32::uncore_ratio_limit, uncore_limit_fields, true, Sharing::package},
    {"MSR_UNCORE_PERF_STATUS", ia32::uncore_status, uncore_status_fields, false, Sharing::package},
    {"MSR_PPERF", 0x64e, count64_fields, false},
    {"MSR_CORE_PERF_LIMIT_REASONS", 0x64f, limit_reason_fields, false, Sharing::package},
    // From Skylake on, this address is a branch record.
    {"MSR_HASWELL_PERF_LIMIT_REASONS", 0x690, haswell_limit_reason_fields, false, Sharing::package},
    // Once it is set, only a reset clears it.
    {"IA32_PM_ENABLE", 0x770, enable_fields, false, Sharing::package},
    {"IA32_HWP_CAPABILITIES", 0x771, hwp_level_fields, false},
    {"IA32_HWP_REQUEST_PKG", 0x772, std::span(hwp_request_fields).first(5), true, Sharing::package},
    {"IA32_HWP_REQUEST", 0x774, hwp_request_fields},
    {"MSR_CORE_C1_RESIDENCY", 0x660, count64_fields, false, Sharing::core},
    {"MSR_CORE_C3_RESIDENCY", 0x3fc, count64_fields, false, Sharing::core},
    {"MSR_CORE_C6_RESIDENCY", ia32::core_c6_residency, count64_fields, false, Sharing::core},
    {"MSR_CORE_C7_RESIDENCY", 0x3fe, count64_fields, false, Sharing::core},
    {"MSR_MODULE_C6_RESIDENCY", 0x664, count64_fields, false, Sharing::core},
    {"MSR_PKG_C2_RESIDENCY", 0x60d, count64_fields, false, Sharing::package},
    {"MSR_PKG_C3_RESIDENCY", 0x3f8, count64_fields, false, Sharing::package},
    {"MSR_PKG_C6_RESIDENCY", ia32::package_c6_residency, count64_fields, false, Sharing::package},
    {"MSR_PKG_C7_RESIDENCY", 0x3fa, count64_fields, false, Sharing::package},
    {"MSR_PKG_C8_RESIDENCY", 0x630, count64_fields, false, Sharing::package},
    {"MSR_PKG_C9_RESIDENCY", 0x631, count64_fields, false, Sharing::package},
    {"MSR_PKG_C10_RESIDENCY", 0x632, count64_fields, false, Sharing::package},
};

std::string without_prefix(std::string_view name) {
  const std::string whole = upper(trim(name));
  return whole.starts_with("IA32_") || whole.starts_with("MSR_") ? whole.substr(whole.find('_') + 1) : whole;
}

}  // namespace

std::optional<NamedRegister> find_register(std::uint32_t address) {
  for (const RegisterFamily& family : register_families) {
    const std::uint32_t offset = address - family.first;
    if (offset % family.stride == 0 && offset / family.stride < family.count)
      return family.member(offset / family.stride);
  }
  return std::nullopt;
}

NamedRegister parse_register(std::string_view text) {
  if (!trim(text).empty() && (to_number(text) || std::isdigit(static_cast<unsigned char>(trim(text)[0])) != 0)) {
    const auto address = static_cast<std::uint32_t>(parse_number(text, "an MSR's address", 0, UINT32_MAX));
    return find_register(address).value_or(NamedRegister{.address = address});
  }
  const std::string wanted = without_prefix(text);
  std::vector<std::string> known;
  for (const RegisterFamily& family : register_families) {
    for (std::uint32_t n = 0; n < family.count; ++n) {
      if (without_prefix(family.member(n).name) == wanted) return family.member(n);
    }
    known.push_back(without_prefix(family.name) + (family.count > 1 ? "n" : ""));
  }
  bad_input("no register is named '{}'. Give an address such as 0x3f6, or one of:\n{}", text, join(known, " "));
}

Field field_named(const NamedRegister& reg, std::string_view name) {
  if (reg.fields.empty())
    bad_input("pmukit knows no fields of MSR {0:#x}; name its bits, as in {0:#x}[7:0]", reg.address);
  std::vector<std::string> names;
  for (const Field& field : reg.fields) names.emplace_back(field.name);
  return reg.fields[parse_choice(name, "a field of " + reg.name, names)];
}

std::uint64_t parse_register_value(const NamedRegister& reg, std::string_view text) {
  text = trim(text);
  if (reg.fields.empty() || text.empty() || to_number(text) || std::isdigit(static_cast<unsigned char>(text[0])) != 0) {
    return parse_number(text, "a register's value");
  }
  std::uint64_t value = 0;
  std::uint64_t given = 0;
  for (const std::string_view term : split(text, ',')) {
    const std::size_t equals = term.find('=');
    const Field field = field_named(reg, term.substr(0, equals));
    if ((given & field.mask()) != 0) bad_input("{} is given twice", field.name);
    if (equals == std::string_view::npos && field.width > 1) bad_input("{} needs a value", field.name);
    given |= field.mask();
    value = field.set(value, equals == std::string_view::npos
                                 ? 1
                                 : parse_number(term.substr(equals + 1), field.name, 0, field.max()));
  }
  return value;
}

std::string register_name(std::uint32_t address) { return find_register(address).value_or(NamedRegister{}).name; }

std::string describe_value(std::uint32_t address, std::uint64_t value) {
  const auto reg = find_register(address);
  return reg ? describe_fields(reg->fields, value) : "";
}

}  // namespace pmukit
