#include "pmukit/tools/sim/spec.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "pmukit/eventdb/cpu_index.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit::sim {
namespace {

constexpr std::string_view signal_names[] = {
    "instructions",   "uops",         "branches",         "conditional_branches",
    "taken_branches", "calls",        "returns",          "mispredicts",
    "loads",          "stores",       "untaken_branches", "split_loads",
    "split_stores",   "locked_loads", "blocked_loads",    "modified_hits",
    "fences",         "fp_scalar",    "fp_128",           "fp_256",
    "fp_512",         "cycles",       "stall_cycles",     "l1_hits",
    "l1_misses",      "l2_hits",      "l2_misses",        "l3_hits",
    "l3_misses",      "l1_fills",     "l2_fills",         "dram_reads",
    "dram_writes",    "walks",        "walk_cycles"};
static_assert(std::size(signal_names) == static_cast<std::size_t>(Signal::count));

int whole(const Toml& table, std::string_view key) { return static_cast<int>(table.at(key).number(INT32_MAX)); }

Signal signal_named(std::string_view name, std::string_view what) {
  return Signal(parse_choice(name, what, {std::begin(signal_names), std::end(signal_names)}));
}

CoreSpec read_core(const Toml& table) {
  CoreSpec core{.perf_name = table.text_or("perf_name", "cpu"),
                .perf_type = static_cast<std::uint32_t>(table.number_or("perf_type", 4)),
                .leaf_1a = static_cast<std::uint32_t>(table.number_or("leaf_1a", 0)),
                .cores = whole(table, "cores"),
                .threads = whole(table, "threads"),
                .general = whole(table, "general"),
                .fixed = whole(table, "fixed"),
                .topdown_counters = table.flag_or("topdown_counters", false),
                .reloadable = table.number_or("reloadable", 0),
                .tlb_entries = whole(table, "tlb_entries")};
  for (const Toml& cache : table.items("caches")) {
    core.caches.push_back({cache.at("kib").number() << 10, whole(cache, "ways"), whole(cache, "latency")});
  }
  for (const Toml& reg : table.members("registers"))
    core.plain_registers[parse_number(reg.key(), "MSR")] = reg.number();
  for (const Toml& rule : table.members("constraints"))
    core.constraints[parse_number(rule.key(), "code")] = rule.number();
  for (const Toml& event : table.members("events")) {
    if (event.is_text() && event.text() == "unmodelled") continue;
    auto& signals = core.events[parse_number(event.key(), "code")];
    for (const Toml& signal : event.items()) signals.push_back(signal_named(signal.text(), signal.place()));
  }
  const Toml& latency = table.at("latency");
  core.latency_code = latency.at("code").number();
  core.latency_high_bit = latency.flag_or("high_bit", false);
  core.latency_aux = latency.number_or("aux", 0);
  core.latency_remedy = latency.number_or("remedy", 0);
  return core;
}

void plant_event_fault(CoreSpec& core, std::string_view fault, std::string_view value) {
  const auto parts = split(value, ':');
  const auto number = to_number(parts[0].substr(parts[0].starts_with('r') ? 1 : 0), 16);
  const bool has_detail = fault == "also" || fault == "only" || fault == "scale";
  if (!number || *number > 0xffff || parts.size() != (has_detail ? 2U : 1U)) {
    bad_input("{} takes a code such as r81d0{}, not '{}'", fault,
              has_detail ? ", a colon and a signal, counter or factor" : "", value);
  }
  const auto code = static_cast<std::uint16_t>(*number);
  std::vector<Signal>& signals = core.events[code];
  if (fault == "double") std::copy_n(std::vector(signals).begin(), signals.size(), std::back_inserter(signals));
  if (fault == "dead") signals.clear();
  if (fault == "noisy") core.flaws.noisy.insert(code);
  if (fault == "offset") core.flaws.offset.insert(code);
  if (fault == "scale") core.flaws.factors[code] = parse_real(parts[1], "a factor", 0, 1000);
  if (fault == "also") signals.push_back(signal_named(parts[1], "a signal"));
  if (fault == "only") core.constraints[code] = bit(static_cast<int>(parse_number(parts[1], "a counter", 0, 7)));
}

void plant_fault(CoreSpec& core, std::string_view fault, std::string_view value) {
  if (fault == "dead-counter") {
    core.flaws.dead_counters |= bit(static_cast<int>(parse_number(value, fault, 0, 7)));
  } else if (fault == "disturb") {
    core.flaws.disturbances = parse_number(value, fault);
  } else if (fault == "smi") {
    core.flaws.smi_period = static_cast<Nanoseconds>(parse_real(value, fault, 0.001, 1e6) * millisecond);
  } else {
    plant_event_fault(core, fault, value);
  }
}

void apply_option(Spec& spec, std::string_view option) {
  const auto parts = split(option, '=');
  const std::string_view value = parts.size() == 2 ? parts[1] : "";
  const auto is_on = [&] { return parse_choice(value, parts[0], {"off", "on"}) == 1; };
  CoreSpec& first = spec.core_types[0];
  switch (parse_choice(parts[0], "an option of a simulated machine",
                       {"smt", "sockets", "cores", "watchdog", "root", "paranoid", "throttle", "double", "dead",
                        "noisy", "offset", "also", "only", "dead-counter", "disturb", "smi", "scale"})) {
    case 0:
      if (is_on()) break;
      first.threads = 1;
      first.general = static_cast<int>(spec.file.number_or("general_without_smt", first.general));
      break;
    case 1:
      spec.sockets = static_cast<int>(parse_number(value, "sockets", 1, 64));
      break;
    case 2:
      first.cores = static_cast<int>(parse_number(value, "cores", 1, 1024));
      break;
    case 3:
      spec.watchdog = is_on();
      break;
    case 4:
      spec.root = is_on();
      break;
    case 5:
      spec.paranoid = static_cast<int>(parse_number(value, "paranoid", 0, 4));
      break;
    case 6:
      spec.throttled_ghz = parse_real(value, "throttle", 0.1, 10);
      break;
    default:
      plant_fault(first, lower(parts[0]), value);
  }
}

/// Servers number all first threads, then their siblings; hybrid parts keep siblings together.
void number_cpus(Spec& spec) {
  int cores = 0;
  for (const CoreSpec& type : spec.core_types) cores += type.cores;
  spec.package_shift = 1 + std::bit_width(static_cast<unsigned>(cores - 1));
  for (int package = 0; package < spec.sockets; ++package) {
    int core = 0;
    for (const CoreSpec& type : spec.core_types) {
      for (int n = 0; n < type.cores; ++n, ++core) {
        for (int thread = 0; thread < type.threads; ++thread) {
          const auto apic_id = static_cast<std::uint32_t>(package << spec.package_shift | core << 1 | thread);
          spec.cpus.push_back({0, package, core, thread, apic_id, &type});
        }
      }
    }
  }
  if (spec.cpus.size() > max_cpus) bad_input("a machine has at most {} CPUs, not {}", max_cpus, spec.cpus.size());
  if (spec.core_types.size() == 1) {
    std::stable_sort(spec.cpus.begin(), spec.cpus.end(), [](auto& a, auto& b) { return a.thread < b.thread; });
  }
  for (CpuId id = 0; id < std::ssize(spec.cpus); ++id) spec.cpus[id].id = id;
}

CpuidLeaf cache_leaf(const Spec& spec, const CoreSpec& core, std::uint32_t subleaf) {
  if (subleaf > 3) return {};
  const std::uint32_t level = std::max(subleaf, 1U);
  const CacheSpec& cache = core.caches[level - 1];
  const std::uint32_t sharing = level == 3 ? low_bits(spec.package_shift) : 1;
  return {std::min(subleaf + 1, 3U) | level << 5 | sharing << 14, static_cast<std::uint32_t>(cache.ways - 1) << 22 | 63,
          static_cast<std::uint32_t>(cache.bytes / 64 / cache.ways - 1), 0};
}

/// Hybrid parts report what their cores have in common.
CpuidLeaf pmu_leaf(const Spec& spec) {
  if (spec.version == 0) return {};
  const auto general = static_cast<std::uint32_t>(spec.core_types.back().general);
  const auto fixed = static_cast<std::uint32_t>(spec.core_types.back().fixed);
  const bool recent = spec.version >= 5;
  return {7 << 24 | 48 << 16 | general << 8 | spec.version, 0, recent ? (1U << fixed) - 1 : 0,
          (recent ? 0x8000 : 0) | 48 << 5 | fixed};
}

/// Leaf 0x23 tells of the core itself. `leaf_23` is the bitmap of its subleaves.
CpuidLeaf own_pmu_leaf(const Spec& spec, const CoreSpec& core, std::uint32_t subleaf) {
  const auto subleaves =
      static_cast<std::uint32_t>(spec.file.number_or("leaf_23", 0) | (core.reloadable != 0 ? bit(2) : 0));
  const auto general = static_cast<std::uint32_t>(low_bits(core.general));
  if (subleaf >= 32 || (subleaves >> subleaf & 1) == 0) return {};
  switch (subleaf) {
    case 0:
      return {subleaves, spec.version >= 6 ? 3U : 0U};
    case 1:
      return {general, core.fixed_counters()};
    case 2:
      return {static_cast<std::uint32_t>(core.reloadable), static_cast<std::uint32_t>(core.reloadable >> 32)};
    case 5:
      return {general, 0, core.fixed_counters()};
    default:
      return {};
  }
}

/// The vendor's name runs through EBX, EDX and ECX.
CpuidLeaf vendor_leaf(const Spec& spec, std::uint32_t highest) {
  std::array<std::uint32_t, 3> text{};
  std::memcpy(text.data(), spec.vendor.data(), std::min(spec.vendor.size(), sizeof text));
  return {highest, text[0], text[2], text[1]};
}

/// Another type of core takes what it does not state from the core of the machine that it is `like`.
CoreSpec read_other_core(Toml table) {
  table.inherit(DataFolder(sim_data(), "machines").load(table.text_or("like", "common")).at("core"));
  return read_core(table);
}

}  // namespace

CpuidLeaf Spec::cpuid(const SimCpu& cpu, std::uint32_t leaf, std::uint32_t subleaf) const {
  const bool hybrid = core_types.size() > 1;
  const auto signature = static_cast<std::uint32_t>(std::max(family - 0xf, 0) << 20 | model >> 4 << 16 |
                                                    std::min(family, 0xf) << 8 | (model & 0xf) << 4 | stepping);
  const bool has_leaf_23 = file.find("leaf_23") != nullptr;
  const bool amd = vendor == "AuthenticAMD";
  if (leaf >= 0x80000002 && leaf <= 0x80000004) {
    std::string brand = "Simulated " + name;
    brand.resize(48);
    std::array<std::uint32_t, 4> text{};
    std::memcpy(text.data(), brand.data() + (leaf - 0x80000002) * sizeof text, sizeof text);
    return {text[0], text[1], text[2], text[3]};
  }
  const auto features = [&](std::string_view key) { return static_cast<std::uint32_t>(file.number_or(key, 0)); };
  switch (leaf) {
    case 0:
      return vendor_leaf(*this, has_leaf_23 ? 0x23 : hybrid ? 0x1a : 0x16);
    case 1:
      return {signature, cpu.apic_id << 24, 1U << 15 | 1U << 2 | features("leaf_1_ecx"), 1U << 28 | 1U << 21};
    case 4:
    case 0x8000001d:
      return cache_leaf(*this, *cpu.spec, subleaf);
    case 7:
      if (subleaf != 0) return {has_leaf_23 && subleaf == 1 ? 1U << 8 : 0};
      return {has_leaf_23 ? 1U : 0U, features("leaf_7_ebx"), 0, hybrid ? 1U << 15 : 0};
    case 0xa:
      return pmu_leaf(*this);
    case 0xb:
      if (subleaf > 1) return {0, 0, subleaf, cpu.apic_id};
      return {subleaf == 0 ? 1U : package_shift, subleaf == 0 ? 2U : 1U << package_shift, (subleaf + 1) << 8 | subleaf,
              cpu.apic_id};
    case 0x16:
      return {static_cast<std::uint32_t>(std::lround(ghz * 1000))};
    case 0x1a:
      return {cpu.spec->leaf_1a};
    case 0x23:
      return own_pmu_leaf(*this, *cpu.spec, subleaf);
    case 0x80000000:
      return {amd ? 0x8000001e : 0x80000004};
    case 0x80000001:
      return {0, 0, amd ? 1U << 22 : 0};
    default:
      return {};
  }
}

std::vector<std::string> machine_names() {
  std::vector<std::string> names = DataFolder(sim_data(), "machines").names();
  std::erase(names, "common");
  return names;
}

Spec load_spec(std::string_view text) {
  const auto parts = split(text, ',');
  const auto names = machine_names();
  Spec spec;
  std::string name = lower(parts[0]);
  if (std::count(names.begin(), names.end(), name) == 0) {
    const CpuIndex cpus;
    if (const CpuEntry* aliased = cpus.find(name); aliased != nullptr && !aliased->models.empty()) name = aliased->name;
  }
  spec.name = names[parse_choice(name, "a simulated machine", names)];
  spec.file = DataFolder(sim_data(), "machines").load(spec.name);
  const Toml& file = spec.file;
  spec.vendor = file.text_or("vendor", "GenuineIntel");
  spec.family = static_cast<int>(file.number_or("family", 6));
  spec.model = whole(file, "model");
  spec.stepping = whole(file, "stepping");
  spec.sockets = whole(file, "sockets");
  spec.ghz = file.at("ghz").real();
  spec.version = whole(file, "version");
  spec.full_width = file.flag_or("full_width", false);
  spec.architectural_pebs = file.at("pebs_format").number() == 0xf;
  spec.shared_extras = file.flag_or("shared_extras", false);
  spec.leaks_to_sibling = file.flag_or("leaks_to_sibling", false);
  spec.high_counters_need_kernel = file.flag_or("high_counters_need_kernel", false);
  spec.dram_latency = whole(file, "dram_latency");
  spec.remote_latency = whole(file, "remote_latency");
  spec.core_types.push_back(read_core(file.at("core")));
  for (const char* key : {"efficient", "low_power"}) {
    if (const Toml* table = file.find(key); table != nullptr && table->is_table())
      spec.core_types.push_back(read_other_core(*table));
  }
  for (const std::string_view option : std::span(parts).subspan(1)) apply_option(spec, option);
  number_cpus(spec);
  return spec;
}

}  // namespace pmukit::sim
