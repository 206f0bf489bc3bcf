#pragma once

#include <string>
#include <vector>

#include "pmukit/eventdb/scheduler.hpp"
#include "pmukit/msr/bus.hpp"
#include "pmukit/msr/plan.hpp"
#include "pmukit/uncore/box.hpp"

namespace pmukit {

/// Who else counts on a box.
struct BoxUse {
  Resources free;
  std::vector<Control> taken;
  std::vector<std::string> descriptions;  ///< Those controls, decoded.

  [[nodiscard]] bool shared() const { return !taken.empty(); }
};

/// Reads the controls of a box that is present.
[[nodiscard]] BoxUse inspect_box(Bus& bus, const Box& box);

/// The write that sets a box running. A box that `echoes` keeps its `freeze_enable` bit.
[[nodiscard]] Write run_box_write(const Box& box);

/// Plans one pass for boxes of one type.
class BoxPlanner {
 public:
  BoxPlanner(const Uncore& uncore, const Pass& pass) : uncore_(uncore), pass_(pass) {}

  /// A shared box is neither frozen nor reset, and its filters stay as they are.
  void add(const Box& box, bool shared);
  [[nodiscard]] Plan finish() &&;

 private:
  [[nodiscard]] bool has_fixed_clock(const Box& box) const;
  [[nodiscard]] Pass with_clock(const Box& box, bool shared);
  void add_programmable(const Box& box, bool shared);
  void add_global(const Box& box, const Register& global, std::vector<Register>& controls);
  void add_filters(const Box& box, bool shared, std::vector<Register>& controls);
  void add_general(const Box& box, const Slot& slot, int half, bool gated, std::vector<Register> controls);
  void add_fixed(const Box& box, const Slot& slot, std::vector<Register> controls);
  void add_free_running(const Box& box, const Slot& slot);
  void freeze_and_prepare(const Box& box);
  void reset_and_gate(const Box& box);

  const Uncore& uncore_;
  const Pass& pass_;
  Plan common_;
  Plan boxes_;
  int boxes_added_ = 0;
  std::vector<Register> globals_done_;
  // Of the box that is being added.
  Plan plan_;
  std::vector<Write> preloads_;
  int clock_counter_ = 0;
};

}  // namespace pmukit
