#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/event.hpp"

namespace pmukit {

inline constexpr std::string_view free_running_unit = "msr";  ///< config is the MSR's address.

/// An MSR that counts by itself, and so needs no counter and no write.
struct FreeRunningMsr {
  /// Of what there is one.
  enum class Domain : std::uint8_t { thread, core, module, package, system };

  std::string_view pmu;  ///< Linux's, and its name there; empty if only its address was given.
  std::string_view name;
  std::uint64_t perf_code = 0;
  std::uint32_t address = 0;
  Domain domain = Domain::thread;
  int width = 64;
  std::string_view description;

  /// Whether the kernel can count it for a process.
  [[nodiscard]] bool follows_process() const { return domain == Domain::thread && !pmu.empty(); }
};

/// `msr/tsc/`, `cstate_core/c6-residency/`, `msr/addr=0x611,scope=package,bits=32/`; nothing for any other PMU's text.
[[nodiscard]] std::optional<Event> free_running_event(std::string_view text);
[[nodiscard]] std::vector<std::string> free_running_event_names();
/// The register behind an event of that unit.
[[nodiscard]] FreeRunningMsr free_running_msr(const Event& event);

}  // namespace pmukit
