#pragma once

#include <compare>
#include <vector>

#include "pmukit/msr/session.hpp"

namespace pmukit {

using Writes = std::vector<const Write*>;

/// What a plan does to one CPU or one box. Parts start, stop, take turns and fail apart from each other.
struct PlanPart {
  /// A box by its number in the plan; anything else by its device.
  struct Id {
    int box = 0;
    Space space = Space::msr;
    std::uint32_t device = 0;

    friend auto operator<=>(const Id&, const Id&) = default;  // NOLINT(modernize-use-nullptr)
  };

  Id id;
  Writes set_up, start, stop, tear_down, hand_over;
  bool set_up_is_a_sequence = false;
  std::vector<std::size_t> counters;  ///< Indexes of Plan::counters.
  std::vector<Register> controls;     ///< All that its counters depend on, unless an earlier part has them.
  std::vector<Vacancy> vacancies;
};

/// In the order in which the plan first names them. The plan must outlive them.
[[nodiscard]] std::vector<PlanPart> split_plan(const Plan& plan);

/// The way from one pass, stopped, to the next, ready to start.
struct Changeover {
  Writes writes;
  bool is_whole = false;  ///< It is the one's tear-down and the other's set-up, of which nothing may be left out.
};

/// Leaves out what a register holds already, or would hold only until a later write. Writes of counters stay in.
[[nodiscard]] Changeover plan_changeover(const Session& session, const PlanPart& from, const PlanPart& to);

/// Adds the controls that these writes change to `registers`, each once.
void add_controls_of(const Writes& writes, std::vector<Register>& registers);
[[nodiscard]] Writes pointers_to(const std::vector<Write>& writes);

}  // namespace pmukit
