#include "pmukit/tools/inspect/doctor.hpp"

#include <algorithm>
#include <map>

#include "pmukit/msr/core_controls.hpp"
#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/safety/journal.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/inspect/trials.hpp"
#include "pmukit/tools/measure/engine/core_tracks.hpp"
#include "pmukit/tools/measure/engine/debug_store.hpp"
#include "pmukit/tools/measure/engine/kernel_core.hpp"
#include "pmukit/uncore/allowlist.hpp"
#include "pmukit/uncore/finder.hpp"

namespace pmukit {
namespace {

class Doctor {
 public:
  explicit Doctor(Host& host) : host_(host), machine_(host.machine()), first_(host.topology().cpus[0].id) {}

  Result examine(bool probe) && {
    check_pmu();
    check_drivers();
    check_write_guards();
    check_watchdog();
    check_perf();
    check_counters();
    check_journals();
    for (const Core& core : host_.cores()) {
      for (const std::string& erratum : core.pmu.errata) add("erratum", "note", erratum);
    }
    try_jobs(probe);
    return {.facts = {{"machine", host_.describe()}},
            .heading = std::move(lines_),
            .tables = {std::move(table_)},
            .simulated = machine_.simulated()};
  }

 private:
  /// What follows the first line of `text` is the remedy.
  void add(std::string_view check, std::string_view status, std::string_view text) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view remedy = trim(text.substr(end));
    table_.rows.push_back({check, status, text.substr(0, end), remedy});
    lines_.push_back(fmt::format("{:<8} {:<13} {}", status, check, text.substr(0, end)));
    for (const std::string_view line : lines(remedy)) {
      if (!line.empty()) lines_.push_back(fmt::format("{:23}{}", "", line));
    }
  }

  template <typename Check>
  void add_unless_refused(std::string_view name, Check check) {
    try {
      add(name, "ok", check());
    } catch (const Error& error) {
      add(name, "problem", error.what());
    }
  }

  void check_pmu() {
    add("cpu", "ok", fmt::format("{}, {} CPUs online", host_.title(), host_.topology().cpus.size()));
    for (const Core& core : host_.cores()) {
      add_unless_refused("pmu", [&] {
        expect_pmu(host_, core);
        if (!core.pmu.direct)
          refuse(
              "not an Intel CPU, so its registers are not programmed directly.\nIts events are counted with --access "
              "perf.");
        const CoreCounters& counters = core.pmu.counters;
        return fmt::format("{} ({}): version {}, {} general and {} fixed counters, {}", core.pmu.generation,
                           core.pmu.perf_name, counters.version, set_bits(counters.general).size(),
                           set_bits(counters.fixed).size(),
                           !has_debug_store(host_, core) ? "PEBS is missing, and with it load latency"
                           : core.pmu.latency            ? "with load latency"
                                                         : "no load latency");
      });
    }
    if (host_.model().hypervisor) {
      add("hypervisor", "note",
          "this is a virtual machine: it may swallow writes, and usually has no PEBS, uncore or energy "
          "counters.\n'pmukit doctor --probe' tries them.");
    } else {
      add("hypervisor", "ok", "none");
    }
  }

  void check_drivers() {
    for (const MsrDriver driver : {MsrDriver::msr_safe, MsrDriver::msr}) {
      host_.bus().use(driver);
      Access read{.reg = msr(first_, host_.cores()[0].pmu.direct ? ia32::global_ctrl : 0x10)};
      host_.bus().transfer({&read, 1});
      const bool is_safe = driver == MsrDriver::msr_safe;
      if (read.error == 0) driver_ = driver;
      add(is_safe ? "msr-safe" : "msr",
          read.error == 0                   ? "ok"
          : is_safe && read.error == ENOENT ? "note"
                                            : "problem",
          read.error == 0 ? "the module is loaded, and this user can read registers"
                          : access_cause(machine_, driver, read));
    }
    host_.bus().use(driver_.value_or(MsrDriver::msr));
  }

  void check_write_guards() {
    const auto check = [&](const char* name, const char* path, bool forbids, const char* cause) {
      const auto shown = machine_.read_file(path);
      add(name,
          forbids ? "problem"
          : shown ? "ok"
                  : "note",
          forbids ? cause : shown.value_or("cannot be seen from here"));
    };
    check("lockdown", "/sys/kernel/security/lockdown", lockdown_mode(machine_).has_value(), lockdown_cause);
    check("allow_writes", "/sys/module/msr/parameters/allow_writes", msr_writes_switched_off(machine_),
          writes_off_cause);
    if (driver_ == MsrDriver::msr_safe) return;  // Its writes do not taint.
    const bool tainted = (to_number(machine_.read_file("/proc/sys/kernel/tainted").value_or("")).value_or(0) & 4) != 0;
    add("taint", "note",
        fmt::format("any MSR write taints the kernel until reboot{}.\nIf that matters to your vendor's support, use "
                    "--access perf.",
                    tainted ? ", and this one is tainted so" : ""));
  }

  void check_watchdog() {
    watchdog_ = find_watchdog(host_.bus(), false);
    if (watchdog_ == Watchdog::kept) {
      add("watchdog", "note",
          "on, and this user cannot pause it: it keeps one counter, and load latency goes through perf.\nRun as root, "
          "or set the sysctl kernel.nmi_watchdog to 0.");
    } else {
      add("watchdog", "ok", watchdog_ == Watchdog::off ? "off" : "on; a run pauses it and turns it back on");
    }
  }

  void check_perf() {
    add_unless_refused("perf", [&] {
      for (const Core& core : host_.cores()) std::ignore = kernel_core(host_, core);
      return "the kernel has a PMU for this CPU";
    });
    const std::string level =
        "perf_event_paranoid is " + machine_.read_file("/proc/sys/kernel/perf_event_paranoid").value_or("unknown");
    if (const int error = try_perf(machine_, -1, false))
      return add("paranoid", "problem", perf_cause(machine_, error, -1));
    if (try_perf(machine_, first_, true) == 0) return add("paranoid", "ok", level + ": this user may count whole CPUs");
    add("paranoid", "note",
        fmt::format("{}: this user may count own processes{}.\nWhole CPUs and the uncore need root, or the sysctl "
                    "kernel.perf_event_paranoid at 0.",
                    level, try_perf(machine_, -1, true) == 0 ? "" : ", in user mode only"));
  }

  void check_counters() {
    if (!can_reach_counters()) return add("counters", "note", "which are in use cannot be seen from here");
    const std::size_t rows = table_.rows.size();
    for (const Cpu& cpu : host_.topology().cpus) {
      try {
        for (const std::string& owner : probe_core(host_.bus(), host_.core_of(cpu.id).pmu, cpu.id, watchdog_).owners) {
          add("counters", "note",
              owner + "\nIt is worked around. If its owner is gone, clear it with 'pmukit msr write'.");
        }
      } catch (const Error& error) {
        return add("counters", "problem", error.what());
      }
    }
    if (table_.rows.size() == rows)
      add("counters", "ok", watchdog_ == Watchdog::off ? "none in use" : "none in use but the watchdog's");
  }

  void check_journals() {
    const std::size_t rows = table_.rows.size();
    for (const FoundJournal& journal : find_journals(machine_)) {
      if (!journal.this_boot || !journal.changes) continue;
      if (journal.live) {
        add("journals", "note", fmt::format("pmukit is running as PID {}", journal.changes->pid));
      } else {
        add("journals", "problem",
            fmt::format("a run that died left the stale journal {}.\n{}", journal.path,
                        journal.trusted
                            ? "Run 'pmukit restore'."
                            : "Another user could have written it, so only its owner's 'pmukit restore' will use it."));
      }
    }
    if (table_.rows.size() == rows) add("journals", "ok", "none");
  }

  [[nodiscard]] bool can_reach_counters() { return driver_ && host_.cores()[0].has_pmu && host_.cores()[0].pmu.direct; }

  void try_jobs(bool probe) {
    if (!host_.cores()[0].has_pmu) return;
    for (const JobTrial& trial : probe ? run_jobs(host_) : rehearse_jobs(host_)) {
      constexpr std::string_view statuses[] = {"ok", "note", "problem"};
      add(trial.job, statuses[static_cast<int>(trial.verdict)], trial.finding);
    }
  }

  Host& host_;
  Machine& machine_;
  CpuId first_;
  std::optional<MsrDriver> driver_;
  Watchdog watchdog_ = Watchdog::off;
  Table table_{"checks", {{"check"}, {"status"}, {"finding"}, {"remedy"}}, {}, "", "", false};
  std::vector<std::string> lines_;
};

void allow_core(const CorePmu& pmu, std::map<std::uint32_t, std::uint64_t>& masks) {
  const CoreCounters& counters = pmu.counters;
  const std::uint64_t all = std::uint64_t{counters.fixed} << first_fixed_bit | counters.general;
  // The interrupt bits are among them, since what the kernel left behind must be put back.
  for (const int n : set_bits(counters.general)) {
    masks[select_address(counters, n)] = low_bits(48);
    masks[counter_address(counters, CounterKind::general, n)] = low_bits(counters.general_width);
    if (counters.version < 6) masks[ia32::full_width_pmc0 + n] = low_bits(counters.general_width);
  }
  for (const int n : set_bits(counters.fixed)) {
    masks[counter_address(counters, CounterKind::fixed, n)] = low_bits(counters.fixed_width);
    masks[ia32::fixed_ctr_ctrl] |= std::uint64_t{0xf} << 4 * n;
  }
  masks[ia32::global_ctrl] |= all;
  masks[ia32::global_status_reset] |= all;
  for (const int position : set_bits(all)) {
    const bool fixed = position >= first_fixed_bit;
    const Slot slot{.kind = fixed ? CounterKind::fixed : CounterKind::general, .counter = position % first_fixed_bit};
    for (const Write& write : CoreControls{pmu}.clear_leftovers(slot)) masks[write.control.reg.address] = UINT64_MAX;
  }
  if (!counters.architectural_pebs)
    masks[ia32::pebs_enable] |=
        counters.general |
        (pmu.latency && pmu.latency->needs_high_enable_bit ? std::uint64_t{pmu.latency->counters} << 32 : 0);
  masks[ia32::prefetch_control] |= pmu.prefetcher_bits;
  for (const ExtraRegister& extra : pmu.extras) masks[extra.address] |= extra.valid;
  for (const Remedy& remedy : pmu.remedies) {
    if (remedy.space == Space::msr) masks[remedy.address] |= remedy.bits;
  }
  for (const std::uint32_t read_only : {ia32::perf_capabilities, ia32::global_status, ia32::ds_area, ia32::smi_count})
    masks[read_only] = 0;
}

}  // namespace

Result examine_machine(Host& host, bool probe) { return Doctor(host).examine(probe); }

std::string msr_safe_allowlist(Host& host) {
  std::map<std::uint32_t, std::uint64_t> masks;
  for (const Core& core : host.cores()) {
    if (!core.pmu.direct) refuse("pmukit programs the registers of Intel CPUs only, and this is {}", host.title());
    allow_core(core.pmu, masks);
  }
  std::map<std::uint32_t, std::string> box_names;
  const Uncore uncore = describe_uncore(host.model());
  std::vector<Box> boxes;
  try {
    boxes = BoxFinder(host.bus(), host.topology(), uncore).find_all();
  } catch (const Error&) {
    boxes.clear();  // Without root, the list holds the boxes whose addresses are known beforehand.
  }
  for (const AllowedMsr& allowed : uncore_msrs(host.model(), boxes)) {
    masks[allowed.address] |= allowed.write_mask;
    box_names[allowed.address] = allowed.name;
  }
  std::string text = fmt::format("# msr-safe allowlist for pmukit on {}\n# MSR        write mask\n", host.title());
  for (const auto& [address, mask] : masks) {
    const std::string name = box_names.contains(address) ? box_names.at(address) : register_name(address);
    text += fmt::format("{:#010x} {:#018x}{}\n", address, mask, name.empty() ? "" : " # " + name);
  }
  return text;
}

}  // namespace pmukit
