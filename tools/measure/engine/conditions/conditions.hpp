#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/assignment.hpp"

namespace pmukit {

class Host;
struct MeasureOptions;
struct Placement;

/// --hold, --msr, --load and --load-rate, as typed.
struct ConditionOptions {
  std::string hold;
  std::vector<std::string> msr;
  std::string load;
  std::string load_rate;

  [[nodiscard]] bool any() const { return !hold.empty() || !msr.empty() || !load.empty() || !load_rate.empty(); }
};

struct Hold {
  std::optional<double> core_hz, uncore_hz;
  bool no_turbo = false;
  bool no_sleep = false;

  [[nodiscard]] bool any() const { return core_hz || uncore_hz || no_turbo || no_sleep; }
};

/// What is to be so for as long as a measurement lasts.
struct Conditions {
  Hold hold;
  std::vector<Assignment> registers;
  std::vector<CpuId> load;  ///< The CPUs that stream memory meanwhile.
  std::optional<std::uint64_t> load_rate;
};

/// `core=2.0GHz,uncore=2.4GHz,no-turbo,no-sleep`, or any of them; empty or `none` for none.
[[nodiscard]] Hold parse_hold(std::string_view text);
/// Gives a placement its conditions. A command that could run anywhere is kept off the CPUs of a load.
void place_conditions(Host& host, const MeasureOptions& measured, Placement& placement);
/// "2.40 GHz".
[[nodiscard]] std::string gigahertz(double hz);

}  // namespace pmukit
