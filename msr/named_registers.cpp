#include "pmukit/msr/named_registers.hpp"

#include <algorithm>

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
constexpr Field prefetch_fields[] = {
    {"no_l2_streamer", 0}, {"no_l2_adjacent", 1}, {"no_l1_next_line", 2}, {"no_l1_ip_stride", 3}};
constexpr Field metrics_fields[] = {{"retiring", 0, 8},       {"bad_speculation", 8, 8},   {"frontend_bound", 16, 8},
                                    {"backend_bound", 24, 8}, {"heavy_operations", 32, 8}, {"mispredicts", 40, 8},
                                    {"fetch_latency", 48, 8}, {"memory_bound", 56, 8}};
constexpr Field unit_fields[] = {{"power", 0, 4}, {"energy", 8, 5}, {"time", 16, 4}};
constexpr Field abort_fields[] = {{"rtm_force_abort", 0}};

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
    {"IA32_TIME_STAMP_COUNTER", 0x10, count64_fields, false},
    {"MSR_SMI_COUNT", ia32::smi_count, count32_fields, false},
    {"IA32_MPERF", ia32::mperf, count64_fields, false},
    {"IA32_APERF", ia32::aperf, count64_fields, false},
    {"MSR_RAPL_POWER_UNIT", 0x606, unit_fields, false, Sharing::package},
    {"MSR_PKG_ENERGY_STATUS", 0x611, count32_fields, false, Sharing::package},
    {"MSR_DRAM_ENERGY_STATUS", 0x619, count32_fields, false, Sharing::package},
    {"MSR_PP0_ENERGY_STATUS", 0x639, count32_fields, false, Sharing::package},
    {"MSR_PP1_ENERGY_STATUS", 0x641, count32_fields, false, Sharing::package},
    {"MSR_PLATFORM_ENERGY_COUNTER", 0x64d, count32_fields, false, Sharing::package},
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

std::uint64_t parse_register_value(const NamedRegister& reg, std::string_view text) {
  text = trim(text);
  if (reg.fields.empty() || text.empty() || to_number(text) || std::isdigit(static_cast<unsigned char>(text[0])) != 0) {
    return parse_number(text, "a register's value");
  }
  std::vector<std::string> names;
  for (const Field& field : reg.fields) names.emplace_back(field.name);
  std::uint64_t value = 0;
  std::uint64_t given = 0;
  for (const std::string_view term : split(text, ',')) {
    const std::size_t equals = term.find('=');
    const Field& field = reg.fields[parse_choice(term.substr(0, equals), "a field of " + reg.name, names)];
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
