#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/measure/stat.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"

namespace pmukit::testing {

/// A function on the uncore bus of the simulated ring servers' socket 0.
constexpr PciAddress on_bus_7f(int device, int function) { return 0x7f00 | device << 3 | function; }

/// A simulated machine that `stat` runs on, and that a test can reach behind its back.
class BoxBench : public sim::SimMachine {
 public:
  using SimMachine::SimMachine;

  int access(Access& access, MsrDriver driver) override;

  /// On socket 0 unless `cpus` says otherwise.
  void count(const std::string& events, const std::string& workload = "stream:256M");
  /// A reading's value, that of a socket ("socket0") or the total, for the event at that place in the list.
  [[nodiscard]] double value(const std::string& scope, std::size_t event = 0) const;
  [[nodiscard]] std::string status(const std::string& scope, std::size_t event = 0) const;
  [[nodiscard]] bool noted(const std::string& fragment) const;

  void poke(const Register& reg, std::uint64_t value);
  [[nodiscard]] std::uint64_t peek(const Register& reg);
  void hide(PciAddress function);
  /// The values written to a register, in order.
  [[nodiscard]] std::vector<std::uint64_t> written(const Register& reg) const;
  /// The written registers that do not hold what they held before.
  [[nodiscard]] std::string left_changed();

  StatRequest request{.where = {.cpus = "2", .access = Route::msr}};
  std::vector<Access> writes;
  std::function<void(const Access&)> before_access;
  Result result;

 private:
  [[nodiscard]] const std::vector<Value>& row(const std::string& scope, std::size_t event) const;

  std::map<Register, std::uint64_t> first_values_;
};

/// Lines of 64 bytes in the default workload.
inline constexpr double streamed_lines = 256 << 14;

}  // namespace pmukit::testing
