#include "pmukit/tools/profile/task_names.hpp"

#include <algorithm>

namespace pmukit {

TaskNames::TaskNames(std::span<const TaskChange> changes) {
  for (const TaskChange& change : changes) {
    if (change.kind == TaskChange::Kind::map) continue;
    const std::string_view name =
        change.kind == TaskChange::Kind::fork ? at(change.parent_tid, change.moment).name : change.name;
    if (name.empty()) continue;
    std::vector<Spell>& spells = spells_[change.tid];
    // Sampling starts within exec, a moment before the kernel tells the name. So the first name also holds before.
    const std::uint64_t from = spells.empty() ? 0 : change.moment;
    if (!spells.empty()) spells.back().until = from - (from > 0 ? 1 : 0);
    spells.push_back({change.tid, from, UINT64_MAX, name});
  }
}

TaskNames::Spell TaskNames::at(std::uint32_t tid, std::uint64_t moment) const {
  const auto found = spells_.find(tid);
  if (found == spells_.end()) return {tid, 0, UINT64_MAX, tid == 0 ? "swapper" : ""};
  return *std::prev(std::partition_point(found->second.begin(), found->second.end(),
                                         [&](const Spell& spell) { return spell.from <= moment; }));
}

}  // namespace pmukit
