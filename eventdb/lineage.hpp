#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

class CpuIndex;
class Toml;

/// How near to a CPU an entry of a list of CPUs comes.
struct Kinship {
  std::size_t distance = 0;  ///< Where only one file can apply, the least wins.
  bool inherited = false;    ///< It names a CPU or family that this one is based on, and not this one itself.
};

/// A CPU with all that it is based on. It is the one rule for whether a piece of data applies to a CPU: events, groups,
/// PEBS, boxes, notes and claims all ask it.
///
/// An entry of a list of CPUs is one of these:
/// - The name or alias of a file of cpus/. It covers the CPUs that are based on that file or have a core that is.
/// - A family, which is a built-in file of event names. It covers the CPUs that take those names.
/// - An ID such as "GenuineIntel-6-55-[01234]", or a model number such as 0x3f or "0x55:11" of the table's `family`
///   (6 by default). These cover no other model.
class Lineage {
 public:
  /// Of no CPU: only what names none applies.
  Lineage();
  /// Of a whole part, with all its types of core.
  explicit Lineage(const CpuModel& model);
  /// Of one type of core, by CorePmu::generation.
  Lineage(const CpuModel& model, std::string_view generation);
  Lineage(const CpuModel& model, CoreType type);

  /// The nearest entry of the list `key`; nothing if none covers this CPU, or if one of the table's `except` does.
  /// An entry that names no known CPU is bad input.
  [[nodiscard]] std::optional<Kinship> kinship(const Toml& table, std::string_view key) const;
  /// Whether the table's `except` covers this CPU.
  [[nodiscard]] bool excepted(const Toml& table) const { return nearest(table, "except").has_value(); }
  /// Whether a table is for this CPU. One without the list is for all.
  [[nodiscard]] bool applies(const Toml& table, std::string_view key = "models") const;

 private:
  struct Relative {
    std::string name;
    bool inherited = false;
  };

  void add_relatives(const std::vector<std::string_view>& generations);
  [[nodiscard]] std::optional<Kinship> nearest(const Toml& table, std::string_view key) const;
  [[nodiscard]] std::optional<Kinship> kinship_of(const Toml& entry, int family) const;

  std::shared_ptr<const CpuIndex> index_;
  CpuModel model_;
  std::vector<Relative> relatives_;  ///< The nearest first.
};

}  // namespace pmukit
