#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "pmukit/tools/profile/symbols/debug_sections.hpp"
#include "pmukit/tools/profile/symbols/elfutils.hpp"

namespace pmukit::dwarf {

/// An entry of the tree of debug information. Its attributes include those of the declaration that it completes.
struct Entry {
  mutable Dwarf_Die die{};  // libdw notes in it what it has looked up.

  [[nodiscard]] int tag() const { return libdw().dwarf_tag(&die); }
  [[nodiscard]] std::optional<Dwarf_Attribute> attribute(unsigned name) const;
  /// Whether it has the attribute itself.
  [[nodiscard]] bool has_own(unsigned name) const;
  [[nodiscard]] std::string_view text(unsigned name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(unsigned name) const;
  [[nodiscard]] std::optional<Entry> referred(unsigned name) const;
  [[nodiscard]] Entry unit() const;

  template <typename Visit>
  void for_each_child(Visit visit) const {
    Entry child;
    if (libdw().dwarf_child(&die, &child.die) != 0) return;
    do {
      visit(child);
    } while (libdw().dwarf_siblingof(&child.die, &child.die) == 0);
  }

  /// Calls `visit` with the start and end of each stretch of its code.
  template <typename Visit>
  void for_each_range(Visit visit) const {
    Dwarf_Addr base = 0, low = 0, high = 0;
    for (std::ptrdiff_t next = 0; (next = libdw().dwarf_ranges(&die, next, &base, &low, &high)) > 0;) {
      if (low > 1 && low < high) visit(low, high);  // Linkers move code that they discard to 0 or 1.
    }
  }
};

/// Deeper trees are damaged.
inline constexpr int max_depth = 512;

/// A number for each address, in which later ranges cover earlier ones.
class RangeMap {
 public:
  static constexpr std::size_t nothing = SIZE_MAX;

  [[nodiscard]] std::size_t at(std::uint64_t address) const { return std::prev(starts_.upper_bound(address))->second; }
  /// Returns whether the entry has any code.
  bool cover(const Entry& entry, std::size_t value);

 private:
  std::map<std::uint64_t, std::size_t> starts_{{0, nothing}};
};

/// A compilation unit. Its functions are indexed when an address first falls into it.
class Unit {
 public:
  explicit Unit(const Entry& root) : root_(root) {}

  /// In the file itself. It leads to the table of lines.
  [[nodiscard]] const Entry& root() const { return root_; }
  /// The root of its functions and types, which split DWARF keeps in another file; nothing if libdw cannot find that.
  [[nodiscard]] std::optional<Entry> contents() const;
  /// The function whose own code lies at an address.
  [[nodiscard]] std::optional<Entry> function_at(std::uint64_t address);
  /// The calls that were inlined there, the outermost first.
  [[nodiscard]] std::vector<Entry> calls_at(std::uint64_t address);

 private:
  struct Function {
    Entry entry;
    std::vector<std::pair<Entry, std::size_t>> calls;  ///< Each with the index of the one that it lies in.
    std::optional<RangeMap> innermost;

    void index_calls(const Entry& scope, std::size_t outer, RangeMap& ranges, int depth);
  };

  [[nodiscard]] Function* find(std::uint64_t address);
  void index_functions(const Entry& scope, bool thorough, int depth);

  Entry root_;
  enum class Indexed { not_yet, outer_functions, all_functions } indexed_ = Indexed::not_yet;
  std::vector<Function> functions_;
  RangeMap function_of_;
};

/// The DWARF of one ELF file. One that libdw cannot read has no units.
class File {
 public:
  explicit File(const ElfFile& file);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] Dwarf* handle() const { return dwarf_; }
  [[nodiscard]] std::vector<Unit>& units() { return units_; }
  [[nodiscard]] Unit* unit_at(std::uint64_t address);

 private:
  void join_shared_part(const ElfFile& file);

  std::optional<ExpandedSections> expanded_;
  Elf* expanded_elf_ = nullptr;
  Dwarf* dwarf_ = nullptr;
  std::unique_ptr<File> shared_part_;
  std::vector<Unit> units_;
  RangeMap unit_of_;
};

}  // namespace pmukit::dwarf
