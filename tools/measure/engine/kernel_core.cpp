#include "pmukit/tools/measure/engine/kernel_core.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/core_usage.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

std::optional<std::string> read_pmu_file(Host& host, std::string_view pmu, std::string_view file) {
  return host.machine().read_file(fmt::format("{}/{}/{}", perf_pmu_folder, pmu, file));
}

/// Linux decides at boot, so taking siblings offline changes nothing.
bool booted_with_smt(Host& host) {
  const auto control = host.machine().read_file("/sys/devices/system/cpu/smt/control");
  return host.topology().smt() || control == "on" || control == "off";
}

/// Linux chooses a counter by the event's code alone, where Intel's list may tell its names apart.
void expect_counter_in_common(const Core& core, const Event& event) {
  if (event.source != "intel" || event.fixed || event.precise != 0 || !event.encoding.extra.empty()) return;
  const std::uint32_t by_code =
      core.catalogue.inspect(fmt::format("r{:x}", evtsel::code.get(event.encoding.config))).at(0).counters;
  if (by_code == 0 || (by_code & event.counters) != 0) return;
  refuse(
      "cannot count {} through perf: Linux would put it on counter {}, which Intel's list rules out.\nCount it as root "
      "with -C and --access msr, or sample it with :pp.",
      event.name, format_list(set_bits(by_code)));
}

}  // namespace

// Linux names its PMUs by the model, and not by CPUID's hybrid flag: an Alder Lake with no E cores has cpu_core.
std::optional<KernelCore> find_kernel_core(Host& host, const Core& core) {
  if (const auto type = find_perf_pmu(host.machine(), "cpu")) return KernelCore{"cpu", *type, host.cores().size() > 1};
  for (const std::string& name : host.machine().list(std::string(perf_pmu_folder))) {
    if (!name.starts_with("cpu_")) continue;
    const std::vector<CpuId> cpus = parse_kernel_list(read_pmu_file(host, name, "cpus").value_or(""));
    const auto type = find_perf_pmu(host.machine(), name);
    if (type && std::find_first_of(cpus.begin(), cpus.end(), core.cpus.begin(), core.cpus.end()) != cpus.end()) {
      return KernelCore{name, *type};
    }
  }
  return std::nullopt;
}

KernelCore kernel_core(Host& host, const Core& core) {
  if (const auto found = find_kernel_core(host, core)) return *found;
  refuse(
      "the kernel has no PMU for this CPU ({}/{} is missing){}.\nSoftware events such as task-clock need none; "
      "--machine sim:haswell-ep simulates one.",
      perf_pmu_folder, core.pmu.perf_name, host.model().hypervisor ? ", as is usual in a virtual machine" : "");
}

Resources kernel_resources(Host& host, const Core& core, const KernelCore& kernel) {
  const CorePmu& pmu = core.pmu;
  Resources resources{pmu.counters.general, pmu.counters.fixed, {}, &pmu};
  for (const Core& other : host.cores()) {
    if (!kernel.serves_other_types) break;
    resources.general &= other.pmu.counters.general;
    resources.fixed &= other.pmu.counters.fixed;
  }
  // Linux answers the leak between siblings by giving each of them half the counters while such an event counts.
  if (!pmu.corrupts_sibling.empty() && booted_with_smt(host)) {
    resources.general_beside_leak = std::popcount(resources.general) / 2;
  }
  if (find_watchdog(host.bus(), /*keep=*/true) == Watchdog::kept) {
    if ((resources.fixed & bit(watchdog_fixed_counter)) != 0) {
      resources.fixed &= ~bit(watchdog_fixed_counter);
    } else {
      resources.general &= resources.general - 1;
    }
  }
  return resources;
}

void expect_known_to_kernel(Host& host, const Core& core, const KernelCore& kernel, const Event& event) {
  expect_counter_in_common(core, event);
  for (const Extra& extra : event.encoding.extra) {
    if (!extra.attached) continue;
    refuse("cannot count {} through perf, which has no way to set MSR {}.\nCount it as root with -C and --access msr.",
           event.name, extra.name);
  }
  if (event.encoding.extra.empty() || !read_pmu_file(host, kernel.name, "format/event")) return;
  for (const ExtraRegister& extra : core.pmu.extras) {
    if (extra.code != evtsel::code.get(event.encoding.config)) continue;
    if (read_pmu_file(host, kernel.name, "format/" + extra.term)) continue;
    if (extra.term == "offcore_rsp" && read_pmu_file(host, kernel.name, "format/offmodule_rsp")) continue;
    refuse(
        "cannot count {} through perf: this kernel does not know the CPU's {} register, and would count something "
        "else.\nUse a newer kernel, or count as root with -C and --access msr.",
        event.name, extra.term);
  }
}

}  // namespace pmukit
