#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/perf_data/records.hpp"

namespace pmukit {

/// What each thread was called at each moment.
class TaskNames {
 public:
  /// The name of a thread from one moment until another, both inclusive.
  struct Spell {
    std::uint32_t tid = 0;
    std::uint64_t from = 1, until = 0;
    std::string_view name;  ///< Empty if it is not known.
  };

  /// `changes` are in the order of their moments, and must outlive it.
  explicit TaskNames(std::span<const TaskChange> changes);

  [[nodiscard]] Spell at(std::uint32_t tid, std::uint64_t moment) const;

 private:
  std::unordered_map<std::uint32_t, std::vector<Spell>> spells_;
};

}  // namespace pmukit
