#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/eventdb/scheduler.hpp"
#include "pmukit/msr/core_usage.hpp"
#include "pmukit/msr/pci.hpp"
#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit {

/// Refuses, with the cause and what to try, if the core has no counters at all.
void expect_pmu(Host& host, const Core& core);

/// Plans core events around whoever else is counting. Each CPU is probed once, before anything is written to it.
class CoreTracks {
 public:
  CoreTracks(Host& host, Session& session, bool keep_watchdog, std::span<const CpuId> going_offline)
      : host_(host), session_(session), keep_watchdog_(keep_watchdog), going_offline_(going_offline) {}

  /// The plans' event numbers index `events`.
  [[nodiscard]] PlannedTracks through_registers(const Core& core, std::span<const CpuId> cpus,
                                                std::span<const Event> events);
  /// Whether a fixed counter is ours to program on all of these CPUs.
  [[nodiscard]] bool is_fixed_counter_free(const Core& core, std::span<const CpuId> cpus, int number);
  /// With no CPUs, for the measured process.
  [[nodiscard]] PlannedTracks through_perf(const Core& core, std::span<const CpuId> cpus,
                                           std::span<const Event> events);

 private:
  struct Probed {
    CoreUsage usage;
    std::optional<CoreReach> reach;
  };
  struct Room {
    Resources resources;
    bool general_in_use = false;
    bool fixed_interrupts = false;
    bool limited_by_allowlist = false;
    std::vector<std::string> owners;
    std::vector<Control> locks;
  };

  [[nodiscard]] Watchdog watchdog();
  [[nodiscard]] Probed& probed(const Core& core, CpuId cpu);
  [[nodiscard]] const CoreReach& reach(const Core& core, std::span<const CpuId> cpus, CpuId cpu);
  [[nodiscard]] Room find_room(const Core& core, std::span<const CpuId> cpus, bool corrupts);
  void expect_safe_for_load_latency(const Room& room);
  [[nodiscard]] Plan remedies_for(const Core& core, const Pass& pass);

  Host& host_;
  Session& session_;
  bool keep_watchdog_;
  std::span<const CpuId> going_offline_;
  std::optional<Watchdog> watchdog_;
  std::map<CpuId, Probed> probed_;
  std::optional<std::vector<PciFunction>> pci_functions_;
};

}  // namespace pmukit
