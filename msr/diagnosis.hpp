#pragma once

#include <optional>
#include <string>

#include "pmukit/msr/machine.hpp"

namespace pmukit {

/// "MSR 0x189 (IA32_PERFEVTSEL3) on CPU 2". The name is the start of a trace comment, up to its first field.
[[nodiscard]] std::string describe_register(const Register& reg, std::string_view name);
inline constexpr const char* lockdown_cause =
    "the kernel is in lockdown (Secure Boot).\nCount through the kernel with --access perf, or boot without lockdown.";
inline constexpr const char* writes_off_cause =
    "the msr module has allow_writes=off.\nWrite 'on' to /sys/module/msr/parameters/allow_writes, or use --access "
    "perf.";

/// Begins the remark of a dry run that goes on where this user could not.
inline constexpr std::string_view real_run_refused = "a real run would be refused here: ";

/// The file that takes a CPU offline. One that cannot go offline has none.
[[nodiscard]] std::string online_path(CpuId cpu);

/// The lockdown mode, if it is not "none".
[[nodiscard]] std::optional<std::string> lockdown_mode(Machine& machine);
[[nodiscard]] bool msr_writes_switched_off(Machine& machine);

/// The error with which the kernel's settings would answer a write, or 0.
[[nodiscard]] int foreseen_write_error(Machine& machine, MsrDriver driver, const Register& reg);

/// Why an access failed, and on a second line what to do.
[[nodiscard]] std::string access_cause(Machine& machine, MsrDriver driver, const Access& failed);
/// What was tried, then access_cause().
[[nodiscard]] std::string diagnose_access(Machine& machine, MsrDriver driver, const Access& failed);
/// Whether we may open a perf event of our own process, or of a whole CPU: 0 or an errno value.
[[nodiscard]] int try_perf(Machine& machine, CpuId cpu, bool kernel_mode);
/// Why perf_event_open gave `error` for an event on `cpu` (-1: of a process), and on a second line what to do.
[[nodiscard]] std::string perf_cause(Machine& machine, int error, CpuId cpu);
/// The same, after asking the kernel which part of `attr` it objects to.
[[nodiscard]] std::string perf_cause(Machine& machine, const perf_event_attr& attr, int error, CpuId cpu);

}  // namespace pmukit
