#include "pmukit/tools/measure/engine/conditions/conditions.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t lowest_load_rate = 1'000'000, highest_load_rate = 20'000'000'000'000;

bool means_none(std::string_view text) { return trim(text).empty() || equal_ignoring_case(trim(text), "none"); }

double parse_clock(std::string_view text, std::string_view name) {
  std::string number = lower(text);
  if (number.ends_with("hz")) number.resize(number.size() - 2);
  const double unit = number.ends_with('g') ? 1e9 : number.ends_with('m') ? 1e6 : 0;
  if (unit == 0) bad_input("--hold {} takes a clock such as 2.4GHz or 2400MHz, not '{}'", name, text);
  number.pop_back();
  return std::round(parse_real(trim(number), fmt::format("--hold {}", name), 1e8 / unit, 1e10 / unit) * unit);
}

/// The register must be one that keeps a value and is ours to write. Naming bits says that they are meant.
void expect_holdable(const Assignment& assignment, std::string_view text) {
  const NamedRegister& reg = assignment.reg;
  if (!reg.writable) bad_input("--msr {}: {} is read-only, or the kernel's", text, reg.name);
  if (reg.kind != Kind::state) bad_input("--msr {}: {} keeps no value that could be held", text, reg.name);
  if (!reg.name.empty() && assignment.is_whole() && assignment.reserved_bits() != 0) {
    bad_input("--msr {} sets reserved bits of {} ({:#x}). If they are meant, name them as REG[HIGH:LOW]=VALUE", text,
              reg.name, assignment.reserved_bits());
  }
}

std::vector<Assignment> parse_held_registers(std::span<const std::string> texts) {
  std::vector<Assignment> held;
  for (const std::string& text : texts) {
    if (means_none(text)) continue;
    const Assignment assignment = parse_assignment(text);
    expect_holdable(assignment, text);
    for (const Assignment& earlier : held) {
      if (earlier.reg.address == assignment.reg.address && (earlier.mask & assignment.mask) != 0)
        bad_input("--msr {} sets bits that an earlier --msr sets too", text);
    }
    held.push_back(assignment);
  }
  return held;
}

/// One thread of each core that shares a socket, but no core, with the measured CPUs.
std::vector<CpuId> other_cores(const Topology& topology, std::span<const CpuId> measured,
                               std::span<const CpuId> usable) {
  if (measured.empty()) bad_input("--load others takes the cores beside the measured CPUs, so it needs -C");
  std::set<int> packages;
  std::set<std::pair<int, int>> taken;
  for (const CpuId id : measured) {
    packages.insert(topology.cpu(id).package);
    taken.emplace(topology.cpu(id).package, topology.cpu(id).core);
  }
  std::vector<CpuId> others;
  for (const CpuId id : usable) {
    const Cpu& cpu = topology.cpu(id);
    if (packages.contains(cpu.package) && taken.emplace(cpu.package, cpu.core).second) others.push_back(id);
  }
  if (others.empty()) refuse("--load others: no other core of this socket is online and in our cpuset");
  return others;
}

std::vector<CpuId> without(std::vector<CpuId> cpus, std::span<const CpuId> ascending) {
  std::erase_if(cpus, [&](CpuId cpu) { return std::binary_search(ascending.begin(), ascending.end(), cpu); });
  return cpus;
}

std::vector<CpuId> choose_load_cpus(Host& host, std::string_view text, const Placement& placement) {
  const std::vector<CpuId> usable = without(host.machine().runnable_cpus(), placement.isolation.offline);
  if (equal_ignoring_case(trim(text), "others")) return other_cores(host.topology(), placement.measured(), usable);
  std::vector<CpuId> cpus = parse_cpu_list(text, host.topology());
  if (without(cpus, placement.pinned) != cpus) {
    bad_input("--load {} would share a CPU with what is measured, which runs on {}. Choose others, with --load or -C",
              text, format_list(placement.pinned));
  }
  if (without(cpus, placement.isolation.offline) != cpus)
    bad_input("--load {} needs CPUs that --isolate takes offline", text);
  if (const auto outside = without(cpus, usable); !outside.empty() && !host.bus().dry_run())
    refuse("--load cannot run on CPU {}: it is outside this cpuset", format_list(outside));
  return cpus;
}

}  // namespace

std::string gigahertz(double hz) { return fmt::format("{:.2f} GHz", hz / 1e9); }

Hold parse_hold(std::string_view text) {
  Hold hold;
  for (const std::string_view term : means_none(text) ? std::vector<std::string_view>() : split(text, ',')) {
    const auto sides = split(term, '=');
    const std::string name = lower(sides[0]);
    if (sides.size() == 2 && (name == "core" || name == "uncore")) {
      std::optional<double>& clock = name == "core" ? hold.core_hz : hold.uncore_hz;
      if (clock) bad_input("--hold has {} twice", name);
      clock = parse_clock(sides[1], name);
    } else if (sides.size() == 1 && (name == "no-turbo" || name == "no-sleep")) {
      (name == "no-turbo" ? hold.no_turbo : hold.no_sleep) = true;
    } else {
      bad_input("--hold takes core=2.0GHz, uncore=2.4GHz, no-turbo and no-sleep, not '{}'", term);
    }
  }
  return hold;
}

void place_conditions(Host& host, const MeasureOptions& measured, Placement& placement) {
  const ConditionOptions& options = measured.conditions;
  Conditions& conditions = placement.conditions;
  conditions.hold = parse_hold(options.hold);
  conditions.registers = parse_held_registers(options.msr);
  if (means_none(options.load)) {
    if (options.load.empty() && !options.load_rate.empty()) bad_input("--load-rate needs --load CPUS");
    return;
  }
  std::vector<CpuId> cpus = choose_load_cpus(host, options.load, placement);
  if (placement.pinned.empty() && measured.subject.is_process() && measured.subject.pids.empty()) {
    placement.pinned = without(host.machine().bound_cpus(), cpus);
    if (placement.pinned.empty()) bad_input("--load {} leaves no CPU for what is measured", options.load);
  }
  const std::string rate = lower(trim(options.load_rate));
  if (rate == "0") return;  // The idle end of a curve.
  if (!rate.empty() && rate != "max") {
    conditions.load_rate = parse_size(rate.substr(0, rate.size() - (rate.ends_with("/s") ? 2 : 0)), "--load-rate",
                                      lowest_load_rate, highest_load_rate, Kilo::decimal);
  }
  conditions.load = std::move(cpus);
}

}  // namespace pmukit
