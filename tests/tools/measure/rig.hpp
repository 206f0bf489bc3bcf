#pragma once

#include <functional>
#include <map>

#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/measure/stat.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"

namespace pmukit::testing {

/// A simulated machine whose accesses a test can see, fail and interleave with its own.
class Rig final : public sim::SimMachine {
 public:
  using SimMachine::SimMachine;

  /// An errno value, or 0, stands for the access; nothing lets it happen.
  std::function<std::optional<int>(Access&)> intercept;
  /// Called once, when time first passes with the subject running.
  std::function<void()> mid_run;
  /// Called once, when a wait reaches the time `alarm`.
  std::function<void()> on_alarm;
  Nanoseconds alarm = never;
  /// Called after each access, when it is in the log.
  std::function<void()> after_access;
  std::vector<Access> log;
  int batches = 0;

  int access(Access& access, MsrDriver driver) override {
    const auto stand_in = intercept ? intercept(access) : std::nullopt;
    access.error = stand_in ? *stand_in : SimMachine::access(access, driver);
    log.push_back({access.reg, access.write, access.value, {}, access.error});
    if (after_access) after_access();
    return access.error;
  }
  int msr_batch(std::span<MsrBatchOperation> operations) override {
    ++batches;
    return SimMachine::msr_batch(operations);
  }
  void sleep_until(Nanoseconds time) override {
    if (mid_run) std::exchange(mid_run, nullptr)();
    while (on_alarm && alarm <= time) {
      SimMachine::sleep_until(alarm);
      std::exchange(on_alarm, nullptr)();
    }
    SimMachine::sleep_until(time);
  }

  std::uint64_t peek(CpuId cpu, std::uint32_t address) {
    Access read{.reg = msr(cpu, address)};
    return access_directly(read) == 0 ? read.value : 0;
  }
  void poke(CpuId cpu, std::uint32_t address, std::uint64_t value) {
    Access write{msr(cpu, address), true, value};
    BOOST_REQUIRE(access_directly(write) == 0);
  }
  [[nodiscard]] std::size_t writes() const {
    return std::count_if(log.begin(), log.end(), [](const Access& access) { return access.write; });
  }

  /// The watchdog, the online CPUs, and every core register that a run may change.
  std::vector<std::string> state() {
    std::vector<std::string> all{files()["/proc/sys/kernel/nmi_watchdog"], files()["/sys/devices/system/cpu/online"]};
    for (const sim::SimCpu& cpu : spec().cpus) {
      for (const std::uint32_t address :
           {0x186, 0x187, 0x188, 0x189, 0xc1, 0xc2, 0xc3, 0xc4, 0x309, 0x38d, 0x38f, 0x3f1, 0x3f6, 0x1a4, 0x1a6}) {
        all.push_back(fmt::format("{} {:#x} {:#x}", cpu.id, address, peek(cpu.id, address)));
      }
    }
    return all;
  }

  Result count(const std::string& cpus, const std::string& events,
               const std::function<void(StatRequest&)>& adjust = {}) {
    Host host(*this, this, {});
    StatRequest request{.where = {.cpus = cpus, .subject = {.workload = "chase:16K"}, .access = Route::msr},
                        .events = {events}};
    if (adjust) adjust(request);
    return stat(host, request);
  }
};

/// `chase:16K` makes this many loads, all of which hit L1.
inline constexpr double chase_loads = 1 << 22;

inline const Value& cell(const Result& result, std::string_view table, std::size_t row, std::string_view column) {
  return result.table(table).rows.at(row).at(result.table(table).column(column));
}
inline double total(const Result& result, std::size_t row = 0) {
  return cell(result, "totals", row, "value").number().value_or(-1);
}
inline std::string status(const Result& result, std::string_view table, std::size_t row) {
  return cell(result, table, row, "status").text();
}
inline bool has_note(const Result& result, std::string_view fragment) {
  return std::any_of(result.notes.begin(), result.notes.end(),
                     [&](const std::string& note) { return note.find(fragment) != std::string::npos; });
}
inline std::string route(const Result& result) { return Value(result.facts)["machine"]["access"].text(); }

}  // namespace pmukit::testing
