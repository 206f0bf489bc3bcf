#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/topology/topology.hpp"

namespace pmukit {

/// `VENDOR[-FAMILY[-MODEL[-STEPPING or -[STEPPINGS]]]]`, as in Intel's mapfile: the family is decimal, and the rest
/// hexadecimal.
struct ModelPattern {
  enum class Depth { vendor, family, model, stepping };

  CpuModel first;  ///< The first model that it covers.
  Depth depth = Depth::vendor;
  std::vector<int> steppings;

  [[nodiscard]] static std::optional<ModelPattern> read(std::string_view text);
  [[nodiscard]] bool covers(const CpuModel& model) const;
};

/// What a file of cpus/ itself states about its place among the others. Lists are words between spaces.
struct CpuEntry {
  std::string_view name;
  std::string_view base;
  std::string_view models;
  std::string_view aliases;
  std::string_view cores;   ///< The files of its types of core.
  std::string_view events;  ///< Its built-in files of names.
};

/// Made by the build, with cmake/cpu_index.cmake.
[[nodiscard]] std::span<const CpuEntry> built_in_cpus();

/// The files of cpus/, the user's first. Only the user's are parsed for it.
class CpuIndex {
 public:
  CpuIndex();
  CpuIndex(const CpuIndex&) = delete;
  CpuIndex& operator=(const CpuIndex&) = delete;

  [[nodiscard]] std::span<const CpuEntry> entries() const { return entries_; }
  /// By its name, or else by an alias, in any letter case. Null if there is none.
  [[nodiscard]] const CpuEntry* find(std::string_view name) const;
  /// The file that lists the model, or else its family, or else its vendor, or else the one for unknown vendors.
  [[nodiscard]] const CpuEntry& describing(const CpuModel& model) const;
  /// Whether a user's file describes the model with no built-in file of this very model among its bases.
  [[nodiscard]] bool is_a_guess(const CpuModel& model) const;
  /// A file and its bases, the nearest first.
  [[nodiscard]] std::vector<const CpuEntry*> with_bases(const CpuEntry& entry) const;
  /// The words of a list, from the file or else from its nearest base that has any.
  [[nodiscard]] std::vector<std::string_view> inherited(const CpuEntry& entry, std::string_view CpuEntry::*list) const;

 private:
  std::vector<CpuEntry> entries_;
  std::size_t users_ = 0;              ///< How many of them are the user's.
  std::list<std::string> user_texts_;  ///< What the user's entries point into.
};

}  // namespace pmukit
