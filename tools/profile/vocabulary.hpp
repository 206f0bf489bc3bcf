#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "pmukit/tools/profile/code_labels.hpp"
#include "pmukit/tools/profile/keys.hpp"
#include "pmukit/tools/profile/stacks.hpp"

namespace pmukit {

/// Turns code and data addresses into the values of keys, and those into labels. Every table, listing and chart takes
/// its names from here. Threads hold the lock of the profiles.
class Vocabulary {
 public:
  static constexpr int label_bits = 24;

  explicit Vocabulary(Profiles& profiles) : profiles_(profiles) {}

  /// For a named key about code. `place` holds an offset in its binary.
  [[nodiscard]] std::uint64_t code_value(Key::Kind kind, CodePlace place);
  /// The same by the address that objdump shows.
  [[nodiscard]] std::uint64_t code_value(Key::Kind kind, BinaryId binary, std::uint64_t address);
  [[nodiscard]] std::uint64_t intern(Key::Kind kind, Naming naming);
  [[nodiscard]] std::uint64_t unknown(Key::Kind kind) { return intern(kind, {{std::string(unknown_label)}}); }
  [[nodiscard]] std::uint64_t task_value(std::uint32_t id, std::string_view name);
  /// For a path of Profiles::stacks(), and the value of the function that its last call led to.
  [[nodiscard]] std::uint64_t stack_value(Stacks::Path callers, std::uint64_t function);
  [[nodiscard]] std::uint64_t allocation_value(const Profile& profile, const AllocationLog::Site& site);

  /// Makes the labels so far read differently from each other. Call it between reading samples and printing.
  void settle();
  [[nodiscard]] Label label(const Key& key, std::uint64_t value);
  /// How many values a named key or a stack may have so far.
  [[nodiscard]] std::size_t size(const Key& key) const { return key.is_named() ? labels_.size() : paths_.size(); }
  /// The place of each of those in alphabetical order. Their numbers depend on which thread met them first.
  [[nodiscard]] std::vector<std::uint32_t> ranks(const Key& key) const;
  /// The values of stacks are its paths, which hold those of functions.
  [[nodiscard]] const PathTree& paths() const { return paths_; }

 private:
  [[nodiscard]] std::string stack_text(PathTree::Path path) const;
  void settle_stacks();

  Profiles& profiles_;
  std::deque<Label> labels_;
  std::map<Key::Kind, std::vector<Label*>> labels_of_;
  std::pair<std::size_t, std::size_t> settled_;  ///< How many labels and paths there were.
  std::unordered_map<std::string, std::uint32_t> numbers_;
  std::unordered_map<const Symbol*, std::uint32_t> functions_;
  std::vector<std::string_view> task_names_{""};
  std::unordered_map<std::string_view, std::uint32_t> task_name_numbers_{{"", 0}};
  PathTree paths_;
  std::vector<PathTree::Path> path_of_callers_;    ///< `empty` until it is asked for.
  std::unordered_set<PathTree::Path> twin_paths_;  ///< Their callers also call a namesake in another binary.
};

}  // namespace pmukit
