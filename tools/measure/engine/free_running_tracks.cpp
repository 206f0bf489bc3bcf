#include "pmukit/tools/measure/engine/free_running_tracks.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

Scope scope_of_copy(const Topology& topology, CpuId id, FreeRunningMsr::Domain domain) {
  using enum FreeRunningMsr::Domain;
  const Cpu& cpu = topology.cpu(id);
  if (domain == core) return Scope::core(cpu.package, cpu.core);
  if (domain == module) return Scope::box(cpu.package, fmt::format("module{}", first_of_module(topology, id)));
  return domain == package ? Scope::socket(cpu.package) : Scope::cpu(id);
}

/// Each copy of the register, with a CPU that reads it.
std::vector<std::pair<Scope, CpuId>> copies_of(Host& host, const Placement& placement, FreeRunningMsr::Domain domain) {
  std::vector<CpuId> cpus = placement.is_process() ? placement.staying_online(host.topology()) : placement.counted;
  if (domain == FreeRunningMsr::Domain::system) cpus.resize(1);
  std::set<Scope> seen;
  std::vector<std::pair<Scope, CpuId>> copies;
  for (const CpuId cpu : cpus) {
    Scope scope = scope_of_copy(host.topology(), cpu, domain);
    if (seen.insert(scope).second) copies.emplace_back(std::move(scope), cpu);
  }
  return copies;
}

void read_directly(Plan& plan, Host& host, const Placement& placement, const Event& event, std::size_t index) {
  constexpr double fastest_narrow_count = 1e9;  // Nothing that ticks with a clock is given only 32 bits.
  const FreeRunningMsr source = free_running_msr(event);
  const std::string name = register_name(source.address);
  for (const auto& [scope, cpu] : copies_of(host, placement, source.domain)) {
    Counter counter{
        .event = index, .scope = scope, .name = name, .reg = msr(cpu, source.address), .width = source.width};
    if (source.width == 32) counter.max_per_second = fastest_narrow_count;
    if (host.bus().read_unless_absent(counter.reg, name)) {
      plan.counters.push_back(std::move(counter));
    } else {
      plan.known.push_back({index, scope, 0, Status::absent});
    }
  }
}

void read_through_perf(Plan& plan, Host& host, const Placement& placement, const Event& event, std::size_t index) {
  const FreeRunningMsr source = free_running_msr(event);
  const auto type = source.pmu.empty() ? std::nullopt : find_perf_pmu(host.machine(), source.pmu);
  if (!type || !host.machine().read_file(fmt::format("{}/{}/events/{}", perf_pmu_folder, source.pmu, source.name))) {
    refuse(
        "the kernel does not offer {} here.\nIf the CPU has the register, root can read it with -C and --access msr.",
        event.name);
  }
  const PerfEvent counted{.event = index, .name = event.name, .type = *type, .config = source.perf_code};
  if (source.follows_process()) return plan.add_perf({.events = {counted}}, placement.counted);
  for (const auto& [scope, cpu] : copies_of(host, placement, source.domain))
    plan.perf.push_back({scope, cpu, {counted}});
}

}  // namespace

Track free_running_track(Host& host, const Placement& placement, Route route, std::span<const Event> events) {
  Track track(1);
  for (std::size_t i = 0; i < events.size(); ++i) {
    const bool through_perf =
        route == Route::perf || (placement.is_process() && free_running_msr(events[i]).follows_process());
    (through_perf ? read_through_perf : read_directly)(track[0], host, placement, events[i], i);
  }
  return track;
}

}  // namespace pmukit
