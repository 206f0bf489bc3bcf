#include "pmukit/msr/diagnosis.hpp"

#include <cerrno>

#include "pmukit/msr/linux_machine.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

std::string msr_safe_cause(Machine& machine, const Access& failed) {
  if (failed.error == ENOENT) {
    return "the msr-safe module is not loaded.\nAsk the administrator to load it, or use --access perf.";
  }
  if (!machine.can_write(device_path(failed.reg, MsrDriver::msr_safe))) {
    return fmt::format("{} is closed to this user.\nAsk the administrator for access to it.",
                       device_path(failed.reg, MsrDriver::msr_safe));
  }
  return fmt::format(
      "msr-safe's allowlist does not allow it.\n'pmukit doctor --allowlist' prints the list that is needed.");
}

/// securityfs may not be mounted; but with the module's switch on, nothing else refuses a write that far.
bool is_locked_down(Machine& machine, const Access& failed) {
  if (lockdown_mode(machine)) return failed.write || failed.reg.space == Space::mmio;
  // A register is read before it is written, so its device has opened.
  return failed.write && (failed.reg.space != Space::msr || !msr_writes_switched_off(machine));
}

std::string permission_cause(Machine& machine, const Access& failed) {
  const Space space = failed.reg.space;
  if (failed.error == EPERM && is_locked_down(machine, failed)) return lockdown_cause;
  if (failed.error == EPERM && failed.write && space == Space::msr && msr_writes_switched_off(machine))
    return writes_off_cause;
  if (space == Space::pci) return "configuration space needs CAP_SYS_ADMIN.\nRun as root, or use --access perf.";
  if (failed.error == EPERM && space == Space::mmio) {
    return "/dev/mem needs CAP_SYS_RAWIO, and is closed for ranges that a driver holds.\nRun as root, boot with "
           "iomem=relaxed, or use --access perf.";
  }
  const std::string path = device_path(failed.reg, MsrDriver::msr);
  return (failed.error == EPERM ? fmt::format("{} needs the capability CAP_SYS_RAWIO, whatever its mode", path)
                                : fmt::format("permission denied for {}", path)) +
         ".\nRun as root (sudo), or use --access msr-safe or --access perf.";
}

}  // namespace

std::string describe_register(const Register& reg, std::string_view name) {
  if (const std::size_t field = name.find('='); field != std::string_view::npos) {
    name = name.substr(0, name.rfind(' ', field));
  }
  const std::string label = name.empty() ? "" : fmt::format(" ({})", name);
  if (reg.space == Space::msr) return fmt::format("MSR {:#x}{} on CPU {}", reg.address, label, reg.device);
  if (reg.space == Space::pci) return fmt::format("offset {:#x}{} of PCI {}", reg.address, label, pci_name(reg.device));
  return fmt::format("physical address {:#x}{}", reg.address, label);
}

std::string online_path(CpuId cpu) { return fmt::format("/sys/devices/system/cpu/cpu{}/online", cpu); }

std::optional<std::string> lockdown_mode(Machine& machine) {
  const std::string modes = machine.read_file("/sys/kernel/security/lockdown").value_or("");
  for (const char* mode : {"integrity", "confidentiality"}) {
    if (modes.find(fmt::format("[{}]", mode)) != std::string::npos) return mode;
  }
  return std::nullopt;
}

bool msr_writes_switched_off(Machine& machine) {
  return machine.read_file("/sys/module/msr/parameters/allow_writes") == "off";
}

int foreseen_write_error(Machine& machine, MsrDriver driver, const Register& reg) {
  const bool is_msr = reg.space == Space::msr;
  if (is_msr && driver == MsrDriver::msr_safe) return 0;
  return lockdown_mode(machine) || (is_msr && msr_writes_switched_off(machine)) ? EPERM : 0;
}

std::string access_cause(Machine& machine, MsrDriver driver, const Access& failed) {
  const int error = failed.error;
  const bool is_msr = failed.reg.space == Space::msr;
  const std::string online = online_path(static_cast<CpuId>(failed.reg.device));
  if (is_msr && (error == ENXIO || (error == ENOENT && machine.read_file(online) == "0"))) {
    return fmt::format("the CPU is offline.\nWrite 1 to {}, or choose another CPU.", online);
  }
  if (is_msr && driver == MsrDriver::msr_safe && (error == ENOENT || error == EACCES || error == EROFS)) {
    return msr_safe_cause(machine, failed);
  }
  if (error == EPERM || error == EACCES) return permission_cause(machine, failed);
  if (error == ENOENT && is_msr) {
    return fmt::format(
        "{} does not exist: the msr module is not loaded, or this container lacks the device.\n"
        "Run 'sudo modprobe msr', or use --access perf.",
        device_path(failed.reg, driver));
  }
  if (error == EIO && is_msr) {
    return failed.write ? fmt::format(
                              "the CPU faulted on the value {:#x}.\nThe register is absent or read-only, the value "
                              "has reserved bits, or a hypervisor forbids it.",
                              failed.value)
                        : "the CPU faulted.\nThis model lacks the register, or a hypervisor hides it.";
  }
  return fmt::format("{}: {}.", device_path(failed.reg, driver), error_text(error));
}

std::string diagnose_access(Machine& machine, MsrDriver driver, const Access& failed) {
  return fmt::format("cannot {} {}: {}", failed.write ? "write" : "read", describe_register(failed.reg, failed.comment),
                     access_cause(machine, driver, failed));
}

int try_perf(Machine& machine, CpuId cpu, bool kernel_mode) {
  PerfEvent event = dummy_event();
  event.kernel = kernel_mode;
  return try_perf_attr(machine, attr_of(event), cpu);
}

std::string perf_cause(Machine& machine, int error, CpuId cpu) {
  const std::string level = machine.read_file("/proc/sys/kernel/perf_event_paranoid").value_or("unknown");
  switch (error) {
    case EACCES:
      return fmt::format(
          "perf_event_paranoid is {}, which forbids it.\nRun as root, or set the sysctl "
          "kernel.perf_event_paranoid to {}.",
          level, cpu >= 0 ? "0; without -C a command is counted as a process, which needs only 2" : "2 or less");
    case EPERM:
    case ENOSYS:
      return "this kernel or container does not allow perf_event_open.\nA container needs CAP_PERFMON.";
    case ENOENT:
      return "the kernel has no counter for it.\nA virtual machine often has no PMU; 'pmukit doctor' tells.";
    case ENODEV:
      return "the CPU is offline, or lacks this feature.";
    case EOPNOTSUPP:
      return "precise events (PEBS) are not available.\nVirtual machines lack them, as does old Sandy Bridge "
             "microcode.";
    case ENXIO:
      return "the kernel cannot reach the event's extra register.\nHypervisors hide those.";
    case ENODATA:
      return "the kernel wants the auxiliary load-latency event beside it.";
    case EINVAL:
      return "the kernel rejects its encoding, or has no legal counter for it in this group.";
    case EMFILE:
      return "there are too many open files.\nRaise the hard limit (ulimit -Hn), or count fewer events or CPUs.";
    default:
      return error_text(error) + ".";
  }
}

std::string perf_cause(Machine& machine, const perf_event_attr& attr, int error, CpuId cpu) {
  if (error != EOPNOTSUPP && error != EINVAL) return perf_cause(machine, error, cpu);
  // Perhaps only its group is at fault.
  if (try_perf_attr(machine, attr, cpu) != error) return perf_cause(machine, error, cpu);
  for (perf_event_attr less = attr; less.precise_ip > 1;) {
    less.precise_ip = less.precise_ip - 1;
    if (try_perf_attr(machine, less, cpu) != 0) continue;
    return fmt::format(
        "the kernel has no precision of level {} for it on this CPU.\nAsk for :{} or, for the most "
        "that there is, :P.",
        +attr.precise_ip, std::string(less.precise_ip, 'p'));
  }
  perf_event_attr without_extra = attr;
  without_extra.config1 = 0;
  if (attr.config1 != 0 && try_perf_attr(machine, without_extra, cpu) == 0) {
    return fmt::format(
        "the kernel does not allow {:#x} in the event's extra register.\nCount it as root with -C and "
        "--access msr.",
        attr.config1);
  }
  return perf_cause(machine, error, cpu);
}

}  // namespace pmukit
