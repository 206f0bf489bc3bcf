#include "pmukit/tools/profile/symbols/loops.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "pmukit/tools/profile/symbols/instructions.hpp"

namespace pmukit {
namespace {

/// An instruction after which control may not go on to the next.
struct Branch {
  std::uint32_t end = 0;
  std::optional<std::uint32_t> target;  ///< Only if it is inside the function.
  bool falls_through = false;
  bool indirect = false;
};

std::vector<Branch> find_branches(std::string_view code, int bits) {
  using Flow = Instruction::Flow;
  std::vector<Branch> branches;
  for (const Instruction& instruction : decode_instructions(code, 0, bits)) {
    if (instruction.flow == Flow::next || instruction.flow == Flow::call) continue;
    Branch& branch = branches.emplace_back(Branch{static_cast<std::uint32_t>(instruction.end)});
    branch.falls_through = instruction.flow == Flow::branch;
    branch.indirect = instruction.flow == Flow::jump && !instruction.target;
    if (instruction.target && *instruction.target < code.size()) branch.target = *instruction.target;
  }
  return branches;
}

/// Whether control can come from `from` to the branch `last` without leaving the code between them. Compilers also
/// jump backward from rare paths that they have moved to the end of a function, and those close no loop.
bool closes_loop(const std::vector<Branch>& branches, std::uint32_t from, std::size_t last) {
  const auto branch_after = [&](std::uint32_t offset) -> std::size_t {
    return std::partition_point(branches.begin(), branches.end(), [&](const Branch& b) { return b.end <= offset; }) -
           branches.begin();
  };
  const std::size_t first = branch_after(from);
  std::vector<bool> seen(last - first + 1);
  for (std::vector<std::size_t> open{first}; !open.empty();) {
    const std::size_t index = open.back();
    open.pop_back();
    if (index < first || index > last || seen[index - first]) continue;
    seen[index - first] = true;
    const Branch& branch = branches[index];
    if (index == last || branch.indirect) return true;  // A switch may go anywhere.
    if (branch.falls_through) open.push_back(index + 1);
    if (branch.target) open.push_back(branch_after(*branch.target));
  }
  return false;
}

}  // namespace

std::vector<CodeLoop> find_loops(std::string_view code, int bits) {
  const std::vector<Branch> branches = find_branches(code.substr(0, INT32_MAX), bits);
  std::map<std::uint32_t, std::uint32_t> ends;
  for (std::size_t index = branches.size(); index-- > 0;) {
    const std::uint32_t target = branches[index].target.value_or(UINT32_MAX);
    if (target < branches[index].end && !ends.contains(target) && closes_loop(branches, target, index)) {
      ends[target] = branches[index].end;
    }
  }
  std::vector<CodeLoop> loops;
  loops.reserve(ends.size());
  for (const auto& [begin, end] : ends) loops.push_back({begin, end});
  std::stable_sort(loops.begin(), loops.end(),
                   [](CodeLoop a, CodeLoop b) { return a.end - a.begin < b.end - b.begin; });
  return loops;
}

}  // namespace pmukit
