#pragma once

#include <span>
#include <vector>

#include "pmukit/tools/profile/code_locator.hpp"
#include "pmukit/tools/profile/stacks.hpp"
#include "pmukit/tools/profile/symbols/call_frames.hpp"

namespace pmukit {

/// One thread's way to the callers of the samples of one file: from the kernel's chains of frame pointers, from branch
/// records in call-stack mode, or from copies of the stack.
class Unwinder {
 public:
  Unwinder(Profiles& profiles, const Profile& profile)
      : profiles_(profiles), profile_(profile), locator_(profiles, profile) {}

  /// Sets Sample::callers. `stacks` has an entry for each sample.
  void find_callers(std::span<Sample> samples, std::span<const SampleStack> stacks);

 private:
  void add_callers(const Sample& sample, const SampleStack& stack);
  void add_chain(const Sample& sample, std::string_view chain);
  void add_branches(const Sample& sample, std::string_view branches, CodePlace innermost);
  void add_unwound(const Sample& sample, FrameState state);
  [[nodiscard]] const FrameRule* rule_at(CodePlace place);
  [[nodiscard]] bool in_one_function(CodePlace a, CodePlace b);

  Profiles& profiles_;
  const Profile& profile_;
  CodeLocator locator_;
  WordMap<const FrameRule*> rules_;  ///< By CodePlace.
  std::vector<CodePlace> frames_;    ///< Those of all the samples in hand, each from the innermost outward.
  std::vector<std::size_t> ends_;
  std::vector<std::pair<std::uint64_t, Stacks::Path>> last_stack_;  ///< From the outermost inward.
  Stacks::Endings endings_;
};

}  // namespace pmukit
