#include "pmukit/tools/sim/core_pmus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "pmukit/msr/field.hpp"
#include "pmukit/tools/sim/core_events.hpp"

// Addresses and bits are spelled out here, not taken from the product, so that a mistake there shows.
namespace pmukit::sim {
namespace {

constexpr std::uint64_t count_mask = low_bits(48);
constexpr std::uint64_t watchdog_reload = bit(48) - bit(31);

int read_write(Access& access, std::uint64_t& content, std::uint64_t valid) {
  if (!access.write) {
    access.value = content;
  } else if ((access.value & ~valid) != 0 || valid == 0) {
    return EIO;
  } else {
    content = access.value;
  }
  return 0;
}

int read_only(Access& access, std::uint64_t content) { return read_write(access, content, 0); }

constexpr std::uint64_t pebs_in_cfg_c = bit(63);

bool has_fixed(const CoreSpec& core, std::uint64_t number) {
  return number < 32 && (core.fixed_counters() >> number & 1) != 0;
}

std::uint64_t fixed_nibbles(const CoreSpec& core, std::uint64_t valid) {
  std::uint64_t bits = 0;
  for (const int n : set_bits(core.fixed_counters())) bits |= valid << 4 * n;
  return bits;
}

int access_perf_metrics(Access& access, std::array<double, 8>& classes, std::uint64_t slots) {
  if (!access.write) access.value = 0;
  for (std::size_t byte = 0; byte < classes.size(); ++byte) {
    if (access.write) {
      classes[byte] = static_cast<double>(slots * (access.value >> 8 * byte & 0xff)) / 255;
    } else if (slots > 0) {
      access.value |= std::min<std::uint64_t>(std::llround(255 * classes[byte] / static_cast<double>(slots)), 255)
                      << 8 * byte;
    }
  }
  return 0;
}

std::uint64_t all_counters(const CoreSpec& core) {
  return std::uint64_t{core.fixed_counters()} << 32 | low_bits(core.general);
}

}  // namespace

CorePmus::CorePmus(const Spec& spec) : spec_(spec), states_(spec.cpus.size()) {
  std::map<std::uint32_t, CpuId> first_of_core;
  for (const SimCpu& cpu : spec.cpus) {
    State& state = states_[cpu.id];
    state.global = all_counters(*cpu.spec);
    state.first_sibling = first_of_core.try_emplace(cpu.apic_id >> 1, cpu.id).first->second;
    if (state.first_sibling == cpu.id) continue;
    state.sibling = state.first_sibling;
    states_[state.first_sibling].sibling = cpu.id;
  }
}

std::uint64_t& CorePmus::plain(CpuId cpu, std::uint32_t address) {
  const bool per_core = address == 0x1a4 || address == 0x39c || spec_.shared_extras;
  return states_[per_core ? states_[cpu].first_sibling : cpu].plain[address];
}

/// Each counter has four registers in a row: its count, its select, CFG_B and CFG_C.
std::optional<int> CorePmus::access_version_6(Access& access, const CoreSpec& core, State& state) {
  const bool fixed = access.reg.address >= 0x1980;
  const auto n = static_cast<int>(access.reg.address % 0x80 / 4);
  if (fixed ? !has_fixed(core, n) : n >= core.general) return EIO;
  const int global_bit = fixed ? 32 + n : n;
  const bool reloadable = (core.reloadable & bit(global_bit)) != 0;
  switch (access.reg.address % 4) {
    case 0:
      return read_write(access, (fixed ? state.fixed[n] : state.general[n]).value, count_mask);
    case 1:
      return fixed ? EIO : read_write(access, state.select[n], 0xff14ffdfffff);
    case 2:
      return reloadable ? read_write(access, state.cfg_b[global_bit], core.reloadable) : EIO;
    default:
      if (!spec_.architectural_pebs)
        return reloadable ? read_write(access, state.cfg_c[global_bit], low_bits(32)) : EIO;
      return read_write(access, state.cfg_c[global_bit], 0xe0020300ffffffff);
  }
}

/// Where a count of version 6 would lie in the older rows; any other address stays.
std::uint64_t CorePmus::classic_counter_address(std::uint64_t address) const {
  if (spec_.version < 6 || address >> 8 != 0x19 || address % 4 != 0) return address;
  return (address >= 0x1980 ? 0x309 : 0xc1) + address % 0x80 / 4;
}

std::optional<int> CorePmus::access_counter(Access& access, const CoreSpec& core, State& state) {
  const std::uint64_t address = access.reg.address;
  if (spec_.version >= 6 && address >> 8 == 0x19) return access_version_6(access, core, state);
  const auto among = [&](std::uint64_t first, int count) { return address >= first && address < first + count; };
  if (among(0x186, core.general)) {
    return read_write(access, state.select[address - 0x186], spec_.version >= 5 ? 0x4ffdfffff : 0xffffffff);
  }
  if (among(0x309, core.fixed)) return read_write(access, state.fixed[address - 0x309].value, count_mask);
  if (among(0x4c1, core.general) && spec_.full_width)
    return read_write(access, state.general[address - 0x4c1].value, count_mask);
  if (!among(0xc1, core.general)) return std::nullopt;
  std::uint64_t& count = state.general[address - 0xc1].value;
  if (!access.write) return read_only(access, count);
  count = static_cast<std::uint64_t>(static_cast<std::int32_t>(access.value)) & count_mask;
  return 0;
}

/// The driver reads a counter in the kernel of its CPU, so a clock that counts there has moved, if the CPU idles or
/// not.
void CorePmus::count_the_read(CpuId cpu, std::uint64_t address) {
  State& state = states_[cpu];
  const CoreSpec& core = *spec_.cpus[cpu].spec;
  if (const auto n = static_cast<int>(address - 0xc1); n >= 0 && n < core.general) {
    const bool cycles_in_kernel = (state.select[n] & 0xff02ffff) == 0x2003c;
    if (is_running(cpu, n) && cycles_in_kernel) add(cpu, state.general[n], n, 1);
  }
  if (const auto n = static_cast<int>(address - 0x309); n >= 0 && has_fixed(core, n)) {
    if ((state.global & bit(32 + n)) != 0 && (state.fixed_control >> 4 * n & 1) != 0)
      add(cpu, state.fixed[n], 32 + n, 1);
  }
}

std::optional<int> CorePmus::access(Access& access, Nanoseconds now) {
  const auto cpu = static_cast<CpuId>(access.reg.device);
  const CoreSpec& core = *spec_.cpus[cpu].spec;
  State& state = states_[cpu];
  if (!access.write) count_the_read(cpu, classic_counter_address(access.reg.address));
  if (const auto error = access_counter(access, core, state)) return error;
  const auto address = static_cast<std::uint32_t>(access.reg.address);
  const bool recent = spec_.version >= 5;
  switch (address) {
    case 0x10:
      return read_only(access, static_cast<std::uint64_t>(static_cast<double>(now) * spec_.ghz));
    case 0x34:
      return read_only(access, static_cast<std::uint64_t>(now / core.flaws.smi_period));
    case 0xe7:
    case 0xe8:
      return read_only(access, static_cast<std::uint64_t>(state.busy_cycles));
    case 0x329:
      return has_perf_metrics(core) ? access_perf_metrics(access, state.slots_by_class, state.fixed[3].value) : EIO;
    case 0x345:
      return read_only(access, (has_perf_metrics(core) ? bit(15) : 0) | spec_.file.at("pebs_format").number() << 8 |
                                   (spec_.full_width ? bit(13) : 0));
    case 0x38d:
      return read_write(access, state.fixed_control, fixed_nibbles(core, recent ? 0xb : 0xf));
    case 0x38e:
      return read_only(access, state.overflow);
    case 0x38f:
      return read_write(access, state.global, all_counters(core) | (has_perf_metrics(core) ? bit(48) : 0));
    case 0x390: {
      std::uint64_t cleared = 0;
      const int error = read_write(access, cleared, all_counters(core) | bit(62) | bit(63));
      state.overflow &= ~cleared;
      return error;
    }
    case 0x3f4:
    case 0x3f5:
      if (!spec_.architectural_pebs) return EIO;
      if (access.write) hazards_.emplace_back("the buffer of architectural PEBS was written");
      return read_write(access, state.plain[address], ~std::uint64_t{0});
    case 0x3f1:
      if (spec_.architectural_pebs) return EIO;
      return read_write(access, state.pebs, recent ? all_counters(core) : 0xf0000000f);
    case 0x600:
      if (access.write) hazards_.emplace_back("IA32_DS_AREA was written");
      return read_write(access, state.ds_area, ~std::uint64_t{0});
    default:
      break;
  }
  const auto known = core.plain_registers.find(address);
  if (known == core.plain_registers.end()) return std::nullopt;
  for (int n = 0; access.write && address == 0x3f6 && n < core.general; ++n) {
    if (is_running(cpu, n) && tags_loads(cpu, n)) hazards_.emplace_back("the threshold changed while it was in use");
  }
  return read_write(access, plain(cpu, address), known->second);
}

bool CorePmus::is_running(CpuId cpu, int counter) const {
  return (states_[cpu].global & bit(counter)) != 0 && (states_[cpu].select[counter] & bit(22)) != 0;
}

/// Whether all of the load-latency recipe is in place for a counter.
bool CorePmus::tags_loads(CpuId cpu, int counter) {
  const CoreSpec& core = *spec_.cpus[cpu].spec;
  const State& state = states_[cpu];
  const std::uint64_t bits = bit(counter) | (core.latency_high_bit ? bit(32 + counter) : 0);
  bool aux = core.latency_aux == 0;
  for (int n = 0; n < 4; ++n) aux = aux || (is_running(cpu, n) && (state.select[n] & 0xffff) == core.latency_aux);
  const bool enabled =
      spec_.architectural_pebs ? (states_[cpu].cfg_c[counter] & pebs_in_cfg_c) != 0 : (state.pebs & bits) == bits;
  return (state.select[counter] & 0xffa4ffff) == core.latency_code && enabled && aux &&
         (core.latency_remedy == 0 || (plain(cpu, core.latency_remedy) & 1) != 0);
}

void CorePmus::add(CpuId cpu, Count& count, int global_bit, double events) {
  count.fraction += events;
  const auto whole = static_cast<std::uint64_t>(count.fraction + 1e-6);
  count.fraction -= static_cast<double>(whole);
  count.value += whole;
  if (count.value <= count_mask) return;
  count.value &= count_mask;
  State& state = states_[cpu];
  state.overflow |= bit(global_bit);
  if (((state.pebs & bit(global_bit)) != 0 && (global_bit < 32 || spec_.version >= 5)) ||
      (state.cfg_c[global_bit] & pebs_in_cfg_c) != 0) {
    hazards_.push_back(fmt::format("a counter of CPU {} overflowed with PEBS on and no buffer", cpu));
  }
}

/// `cpu` is the one that did the work, or its sibling, which sees it only through AnyThread.
void CorePmus::count_on(CpuId cpu, const Activity& activity) {
  const CoreSpec& core = *activity.cpu->spec;
  State& state = states_[cpu];
  const bool own = cpu == activity.cpu->id;
  for (int n = 0; n < core.general; ++n) {
    const std::uint64_t select = state.select[n];
    const auto code = static_cast<std::uint16_t>(select);
    if (!is_running(cpu, n) || (select & bit(activity.kernel ? 17 : 16)) == 0 || (!own && (select & bit(21)) == 0))
      continue;
    const auto allowed = core.constraints.find(code);
    if (allowed != core.constraints.end() && (allowed->second & bit(n)) == 0) continue;
    if ((core.flaws.dead_counters & bit(n)) != 0) continue;
    if (spec_.high_counters_need_kernel && n >= 4 && (select & bit(17)) == 0) continue;
    if (code == core.latency_code && !tags_loads(cpu, n)) continue;
    const double events = count_event(core, select, plain(cpu, 0x3f6), activity).value_or(0);
    add(cpu, state.general[n], n, events);
    if (spec_.leaks_to_sibling && (code & 0xfc) == 0xd0 && state.sibling && is_running(*state.sibling, n)) {
      add(*state.sibling, states_[*state.sibling].general[n], n, events / 2);
    }
  }
  for (const int n : set_bits(core.fixed_counters())) {
    const std::uint64_t nibble = state.fixed_control >> 4 * n;
    if ((state.global & bit(32 + n)) == 0 || (nibble & (activity.kernel ? 1 : 2)) == 0 || (!own && (nibble & 4) == 0))
      continue;
    add(cpu, state.fixed[n], 32 + n, count_event(core, fixed_event(n), 0, activity).value_or(0));
    for (std::size_t byte = 0; n == 3 && (state.global & bit(48)) != 0 && byte < state.slots_by_class.size(); ++byte)
      state.slots_by_class[byte] += count_event(core, 0x8000 | byte << 8, 0, activity).value_or(0);
  }
}

void CorePmus::observe(const Activity& activity) {
  State& state = states_[activity.cpu->id];
  state.busy_cycles += activity[Signal::cycles];
  count_on(activity.cpu->id, activity);
  if (state.sibling) count_on(*state.sibling, activity);
}

bool CorePmus::unmodelled(const Register& counter) const {
  if (counter.space != Space::msr) return false;
  const CoreSpec& core = *spec_.cpus.at(counter.device).spec;
  const std::uint64_t address = classic_counter_address(counter.address);
  if (has_fixed(core, address - 0x309)) return !is_modelled(core, fixed_event(static_cast<int>(address - 0x309)));
  const std::uint64_t number = address - 0xc1;
  return number < static_cast<std::uint64_t>(core.general) &&
         !is_modelled(core, states_[counter.device].select[number]);
}

void CorePmus::set_watchdog(CpuId cpu, bool on) {
  State& state = states_[cpu];
  state.fixed_control = on ? 0xb0 : 0;
  state.global = all_counters(*spec_.cpus[cpu].spec);
  if (!on) return;  // Linux frees the DS area with its last event, and leaves IA32_DS_AREA pointing there.
  state.ds_area = 0xfffffe0000001000;
  watchdog_interrupt(cpu);
}

void CorePmus::watchdog_interrupt(CpuId cpu) {
  states_[cpu].fixed[1].value = watchdog_reload;
  states_[cpu].global = all_counters(*spec_.cpus[cpu].spec);
}

}  // namespace pmukit::sim
