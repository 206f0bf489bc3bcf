#include "pmukit/tools/profile/stacks.hpp"

#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/profile/hash_tables.hpp"

namespace pmukit {

struct PathTree::Numbers {
  struct Hash {
    std::size_t operator()(const Step& step) const { return WordHash()(WordHash()(step.word) + step.parent); }
  };
  tsl::robin_map<Step, Path, Hash> of_step;
};

PathTree::PathTree() : steps_(1), numbers_(std::make_unique<Numbers>()) {}

PathTree::~PathTree() = default;

PathTree::Path PathTree::extend(Path path, std::uint64_t word) {
  const auto [entry, added] = numbers_->of_step.try_emplace({path, word}, steps_.size());
  if (added && steps_.size() == UINT32_MAX) bad_input("the stacks have more than the limit of {} frames", UINT32_MAX);
  if (added) steps_.push_back({path, word});
  return entry->second;
}

std::vector<std::string> Stacks::notes() const {
  constexpr double worth_telling = 0.01;
  std::vector<std::string> notes;
  const double cut_share = static_cast<double>(endings.cut) / static_cast<double>(endings.cut + endings.whole);
  if (endings.cut != 0 && cut_share >= worth_telling) {
    notes.push_back(fmt::format(
        "{:.0f}% of the stacks end before their outermost function, so its inclusive share is too low. They are deeper "
        "than the copy (record with --call-graph dwarf,32K), or pass through a binary that is not at hand",
        100 * cut_share));
  }
  if (endings.foreign != 0)
    notes.emplace_back("copies of stacks are unwound only for x86, so user code has no callers");
  return notes;
}

}  // namespace pmukit
