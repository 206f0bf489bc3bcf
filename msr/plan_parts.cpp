#include "pmukit/msr/plan_parts.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace pmukit {
namespace {

void add_register(const Register& reg, std::vector<Register>& registers) {
  if (std::find(registers.begin(), registers.end(), reg) == registers.end()) registers.push_back(reg);
}

bool has_write_to(std::span<const Write* const> writes, const Register& reg) {
  return std::any_of(writes.begin(), writes.end(), [&](const Write* write) { return write->control.reg == reg; });
}

bool changes_an_event(const PlanPart& from, const PlanPart& to, const Writes& changes) {
  const auto same = [](const Write* a, const Write* b) {
    return a->control.reg == b->control.reg && a->value == b->value;
  };
  return !std::equal(from.start.begin(), from.start.end(), to.start.begin(), to.start.end(), same) ||
         std::any_of(changes.begin(), changes.end(), [](const Write* write) { return write->control.enable != 0; });
}

}  // namespace

std::vector<PlanPart> split_plan(const Plan& plan) {
  std::vector<PlanPart> parts;
  std::map<PlanPart::Id, std::size_t> index_of;
  const auto part_of = [&](int box, const Register& reg) -> PlanPart& {
    const PlanPart::Id id = box != 0 ? PlanPart::Id{box} : PlanPart::Id{0, reg.space, reg.device};
    const auto [entry, is_new] = index_of.try_emplace(id, parts.size());
    if (is_new) parts.push_back({.id = id, .set_up_is_a_sequence = plan.set_up_is_a_sequence});
    return parts[entry->second];
  };
  const auto share_out = [&](const std::vector<Write>& writes, Writes PlanPart::*share) {
    for (const Write& write : writes) (part_of(write.control.box, write.control.reg).*share).push_back(&write);
  };
  share_out(plan.set_up, &PlanPart::set_up);
  share_out(plan.start, &PlanPart::start);
  share_out(plan.stop, &PlanPart::stop);
  share_out(plan.tear_down, &PlanPart::tear_down);
  share_out(plan.hand_over, &PlanPart::hand_over);
  std::set<Register> listed;
  for (std::size_t i = 0; i < plan.counters.size(); ++i) {
    PlanPart& part = part_of(plan.counters[i].box, plan.counters[i].reg);
    part.counters.push_back(i);
    for (const Register& control : plan.counters[i].controls) {
      if (listed.insert(control).second) part.controls.push_back(control);
    }
  }
  for (const Vacancy& vacancy : plan.vacancies) part_of(0, vacancy.reg).vacancies.push_back(vacancy);
  return parts;
}

Changeover plan_changeover(const Session& session, const PlanPart& from, const PlanPart& to) {
  Writes all = from.tear_down;
  all.insert(all.end(), to.set_up.begin(), to.set_up.end());
  Writes changes;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Control& control = all[i]->control;
    if (has_write_to(std::span(all).subspan(i + 1), control.reg) || has_write_to(to.start, control.reg)) continue;
    if (control.kind != Kind::state || !session.holds(*all[i])) changes.push_back(all[i]);
  }
  const bool is_whole = to.set_up_is_a_sequence && changes_an_event(from, to, changes);
  return {is_whole ? all : changes, is_whole};
}

void add_controls_of(const Writes& writes, std::vector<Register>& registers) {
  for (const Write* write : writes) {
    if (write->control.kind == Kind::state) add_register(write->control.reg, registers);
  }
}

Writes pointers_to(const std::vector<Write>& writes) {
  Writes pointers;
  pointers.reserve(writes.size());
  for (const Write& write : writes) pointers.push_back(&write);
  return pointers;
}

}  // namespace pmukit
