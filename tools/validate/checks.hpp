#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/validate/claims.hpp"
#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

/// An event that is added, or with a sign of -1 taken away.
struct Summand {
  Event event;
  int sign = 1;
};
using EventSum = std::vector<Summand>;

/// One claim on one kernel, and what came of it.
struct Check {
  const Claim* claim = nullptr;
  Claim::Count count;
  std::string left, right;  ///< The two sides, as this CPU names their events. Only relations have a right one.
  EventSum events;
  EventSum others;
  std::optional<int> counter;

  std::string unmet;           ///< Why it was not measured.
  bool kernel_failed = false;  ///< The kernel crashed or hung.
  /// In a relation, its error is that of the difference between the sides.
  std::optional<Slope> measured;
  std::optional<Slope> reference;  ///< What `others` counted, or the median of all counters.
  std::optional<Verdict> verdict;  ///< None where nothing is expected.

  /// Both sides, with what is claimed between them.
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::vector<const Event*> all_events() const;
  /// Those that it is about, which the cycles that a derived claim holds an event against are not.
  [[nodiscard]] std::vector<const Event*> events_judged() const;
  /// Only if it was measured and something is expected.
  [[nodiscard]] Evidence evidence() const;
};

/// Whether a name is that of one of the masks of an offcore response register, of which lists have up to thousands.
[[nodiscard]] bool is_offcore_mask(std::string_view name);
/// Whether two events are the same bits, whatever their names.
[[nodiscard]] bool counts_the_same(const Event& a, const Event& b);

/// The events of one type of core, as validation wants them: in user mode unless their text says otherwise.
class EventNames {
 public:
  EventNames(const Core& core, const CatalogueOptions& options) : core_(core), options_(options) {}

  [[nodiscard]] const Core& core() const { return core_; }
  /// The events of one piece from split_events(), which may be a pattern with * and ?.
  [[nodiscard]] std::vector<Event> resolve(const std::string& text) const;
  /// Those of Intel's lists and the user's files that `wanted` accepts. Without the lists, all documented names.
  [[nodiscard]] std::vector<Event> listed(const std::function<bool(const std::string&)>& wanted) const;
  /// Whether there is a list whose codes can be reasoned from: Intel's, or a file of the user's.
  [[nodiscard]] bool has_list() const { return core_.catalogue.has_intel_list() || !options_.event_files.empty(); }

 private:
  [[nodiscard]] std::vector<Event> in_user_mode(std::vector<Event> events) const;

  const Core& core_;
  const CatalogueOptions& options_;
};

/// The checks of those claims whose roles and listed events this core has.
[[nodiscard]] std::vector<Check> checks_of(const EventNames& names, const ClaimSet& claims);

}  // namespace pmukit
