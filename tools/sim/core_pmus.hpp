#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// The counter registers of every CPU. It learns what to count from their contents alone.
class CorePmus {
 public:
  explicit CorePmus(const Spec& spec);

  /// 0 or EIO; nothing if the MSR is not a core's.
  [[nodiscard]] std::optional<int> access(Access& access, Nanoseconds now);
  void observe(const Activity& activity);
  [[nodiscard]] bool unmodelled(const Register& counter) const;

  /// What the kernel does to a CPU when its watchdog starts or ends, and at each of its interrupts.
  void set_watchdog(CpuId cpu, bool on);
  void watchdog_interrupt(CpuId cpu);

  /// What would have endangered a real machine.
  [[nodiscard]] const std::vector<std::string>& hazards() const { return hazards_; }

 private:
  struct Count {
    std::uint64_t value = 0;
    double fraction = 0;
  };
  struct State {
    std::array<std::uint64_t, 10> select{};
    std::array<Count, 10> general;
    std::array<Count, 7> fixed;
    std::uint64_t global = 0, overflow = 0, fixed_control = 0, pebs = 0, ds_area = 0;
    std::map<int, std::uint64_t> cfg_b, cfg_c;  ///< By the counter's global bit.
    std::array<double, 8> slots_by_class{};     ///< Since PERF_METRICS was last written.
    double busy_cycles = 0;
    std::map<std::uint32_t, std::uint64_t> plain;
    CpuId first_sibling = 0;
    std::optional<CpuId> sibling;
  };

  [[nodiscard]] std::optional<int> access_counter(Access& access, const CoreSpec& core, State& state);
  [[nodiscard]] std::optional<int> access_version_6(Access& access, const CoreSpec& core, State& state);
  [[nodiscard]] std::uint64_t classic_counter_address(std::uint64_t address) const;
  [[nodiscard]] std::uint64_t& plain(CpuId cpu, std::uint32_t address);
  [[nodiscard]] bool is_running(CpuId cpu, int counter) const;
  [[nodiscard]] bool tags_loads(CpuId cpu, int counter);
  void count_the_read(CpuId cpu, std::uint64_t address);
  void count_on(CpuId cpu, const Activity& activity);
  void add(CpuId cpu, Count& count, int global_bit, double events);

  const Spec& spec_;
  std::vector<State> states_;
  std::vector<std::string> hazards_;
};

}  // namespace pmukit::sim
