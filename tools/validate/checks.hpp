#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/validate/bench.hpp"
#include "pmukit/tools/validate/claims.hpp"

namespace pmukit {

/// One claim on one kernel, and what came of it.
struct Check {
  const Claim* claim = nullptr;
  Claim::Count count;
  std::string label;  ///< Its events, as this CPU names them.
  std::vector<Event> events;
  std::vector<Event> others;
  std::optional<int> counter;

  std::string unmet;           ///< Why it was not measured.
  bool kernel_failed = false;  ///< The kernel crashed or hung.
  std::optional<Slope> measured;
  std::optional<Slope> reference;  ///< What `others` counted, or the median of all counters.
  std::optional<Verdict> verdict;  ///< None where nothing is expected.

  /// Only if it was measured and something is expected.
  [[nodiscard]] Evidence evidence() const;
};

/// The one event of a text on the core of `cpu`, in user mode unless the text says otherwise.
[[nodiscard]] std::vector<Event> events_to_validate(Host& host, CpuId cpu, const std::string& text);
/// The checks of those claims whose roles this core has.
[[nodiscard]] std::vector<Check> checks_of(Host& host, CpuId cpu, const ClaimSet& claims);

/// Kernels by name. Users' own are assembled when first asked for, before the machine is touched.
class Specimens {
 public:
  Specimens(Host& host, const RunnerOptions& options, const ClaimSet& claims)
      : host_(host), options_(options), claims_(claims) {}

  /// Refuses if the machine has no place for it.
  [[nodiscard]] const Specimen& named(const std::string& name);

 private:
  Host& host_;
  const RunnerOptions& options_;
  const ClaimSet& claims_;
  std::map<std::string, Specimen> made_;
};

/// Measures and judges. A check of every counter becomes one for each.
[[nodiscard]] std::vector<Check> run_checks(Bench& bench, Specimens& specimens, std::vector<Check> checks);

}  // namespace pmukit
