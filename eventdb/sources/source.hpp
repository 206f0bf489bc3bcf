#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/eventdb/core_rules.hpp"
#include "pmukit/eventdb/listed_fields.hpp"

namespace pmukit {

inline constexpr std::string_view user_source = "user";
inline constexpr std::string_view intel_source = "intel";
inline constexpr std::string_view built_in_source = "built-in";
inline constexpr std::string_view libpfm_source = "libpfm4";
inline constexpr std::string_view raw_source = "raw";

/// What a source says about a name. One of `text`, `listed`, `words` and `withheld` is set.
struct Definition {
  std::string name;
  std::string description;
  std::string details;  ///< Intel's long description.
  std::string unit;     ///< A box, as BoxEventSpec takes it; empty for the core and for `text`.
  std::string text;     ///< Another spelling, or a sum such as "r0151 + re424".
  ListedFields listed;
  std::vector<std::uint64_t> words;
  std::string withheld;  ///< Why the name is refused.
  std::optional<std::uint32_t> counters;
  bool taken_alone = false;
  std::string place;  ///< FILE:LINE, for errors.
};

/// One file or library of names. It reads nothing until it is asked.
class Source {
 public:
  virtual ~Source() = default;
  [[nodiscard]] virtual std::string_view kind() const = 0;
  /// Whether it has only the events of boxes.
  [[nodiscard]] virtual bool for_boxes() const { return false; }
  /// False if it need not be opened for this name: Intel's and libpfm4's names for the events of boxes start with UNC.
  [[nodiscard]] bool may_have(std::string_view name) const;
  /// By exactly this name in any letter case, or else by one that has dots where this has underscores.
  [[nodiscard]] virtual std::optional<Definition> find(std::string_view name) = 0;
  /// A name without its unit mask, with the mask that the source takes by default.
  [[nodiscard]] virtual std::optional<Definition> find_default(std::string_view /*name*/) { return std::nullopt; }
  /// The names that start with `prefix`, in any letter case.
  [[nodiscard]] virtual std::vector<std::string> names(std::string_view prefix) = 0;
  /// At least the names with this event code; it saves encoding them all.
  [[nodiscard]] virtual std::vector<std::string> names_with_code(std::uint8_t /*code*/) { return names(""); }

  /// Whose names these are, if they were made for another CPU and nothing has confirmed them for this one.
  std::string inherited_from;
};

/// Finds names as Source::find does.
class NameIndex {
 public:
  void add(std::string_view name) { names_.emplace_back(name); }
  [[nodiscard]] const std::string& name(std::size_t index) const { return names_[index]; }
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name);
  [[nodiscard]] std::vector<std::string> starting_with(std::string_view prefix) const;

 private:
  std::vector<std::string> names_;
  std::multimap<std::string, std::size_t> by_key_;  ///< Made only when many names are asked for.
  int searches_ = 0;
};

/// A name in upper case with underscores for dots.
[[nodiscard]] std::string name_key(std::string_view name);

using SourceList = std::vector<std::unique_ptr<Source>>;

/// The files of --events, then those of events/ in the configuration. They go in front of `sources`, but for those that
/// name only a CPU that this one is based on, which go last.
void add_user_sources(SourceList& sources, const std::vector<std::string>& paths, const CpuModel& model,
                      const CoreRules& rules);
void add_intel_sources(SourceList& sources, const std::string& given_folder, const CpuModel& model, CoreType type);
void add_built_in_sources(SourceList& sources, const CoreRules& rules);
void add_libpfm_sources(SourceList& sources, const CoreRules& rules);

}  // namespace pmukit
