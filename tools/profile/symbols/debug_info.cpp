#include "pmukit/tools/profile/symbols/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <map>
#include <optional>
#include <vector>

#include "pmukit/msr/support/shared_library.hpp"
#include "pmukit/pebs/build_id.hpp"

namespace pmukit {
namespace dwarf {

// Only the plain DWARF calls: libdwfl would also ask debuginfod servers for files.
struct LibDw {
  SharedLibrary library{"libdw.so.1"};
  PMUKIT_IMPORT(dwarf_begin);
  PMUKIT_IMPORT(dwarf_end);
  PMUKIT_IMPORT(dwarf_get_units);
  PMUKIT_IMPORT(dwarf_cu_info);
  PMUKIT_IMPORT(dwarf_ranges);
  PMUKIT_IMPORT(dwarf_child);
  PMUKIT_IMPORT(dwarf_siblingof);
  PMUKIT_IMPORT(dwarf_tag);
  PMUKIT_IMPORT(dwarf_attr);
  PMUKIT_IMPORT(dwarf_attr_integrate);
  PMUKIT_IMPORT(dwarf_formstring);
  PMUKIT_IMPORT(dwarf_formudata);
  PMUKIT_IMPORT(dwarf_getsrc_die);
  PMUKIT_IMPORT(dwarf_getsrcfiles);
  PMUKIT_IMPORT(dwarf_filesrc);
  PMUKIT_IMPORT(dwarf_linesrc);
  PMUKIT_IMPORT(dwarf_lineno);
};

const LibDw& libdw() {
  static const LibDw loaded;
  return loaded;
}

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

/// A number for each address, in which later ranges cover earlier ones.
class RangeMap {
 public:
  static constexpr std::size_t nothing = SIZE_MAX;

  [[nodiscard]] std::size_t at(std::uint64_t address) const { return std::prev(starts_.upper_bound(address))->second; }
  void cover(Dwarf_Die& die, std::size_t value) {
    Dwarf_Addr base = 0;
    Dwarf_Addr low = 0;
    Dwarf_Addr high = 0;
    for (std::ptrdiff_t next = 0; (next = libdw().dwarf_ranges(&die, next, &base, &low, &high)) > 0;) {
      if (low <= 1 || low >= high) continue;  // Linkers move code that they discard to 0 or 1.
      const auto end = starts_.emplace(high, at(high)).first;
      starts_.erase(starts_.lower_bound(low), end);
      starts_.emplace_hint(end, low, value);
    }
  }

 private:
  std::map<std::uint64_t, std::size_t> starts_{{0, nothing}};
};

struct InlinedCall {
  Dwarf_Die die;
  std::size_t outermost;
};

struct DwarfUnit {
  Dwarf_Die die;
  std::optional<Dwarf_Die> entries;  ///< Set once it is indexed. With split DWARF they are in another file.
  std::vector<InlinedCall> calls;
  RangeMap innermost;

  void index() {
    Dwarf_Die split{};
    libdw().dwarf_cu_info(die.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
    index_children(entries.emplace(split.cu != nullptr ? split : die), RangeMap::nothing, 0);
  }

  void index_children(Dwarf_Die& parent, std::size_t outermost, int depth) {
    constexpr int max_depth = 512;
    Dwarf_Die child;
    if (depth > max_depth || libdw().dwarf_child(&parent, &child) != 0) return;
    do {
      const int tag = libdw().dwarf_tag(&child);
      if (tag == DW_TAG_inlined_subroutine) {
        const std::size_t top = std::min(outermost, calls.size());
        innermost.cover(child, calls.size());
        calls.push_back({child, top});
        index_children(child, top, depth + 1);
      } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
        index_children(child, outermost, depth + 1);
      } else if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                 tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {  // A lambda's code is inside its class.
        index_children(child, RangeMap::nothing, depth + 1);
      }
    } while (libdw().dwarf_siblingof(&child, &child) == 0);
  }

  SourceLine call_line(Dwarf_Die& call) {
    const auto number = [&](unsigned name) {
      Dwarf_Attribute attribute;
      Dwarf_Word value = 0;
      libdw().dwarf_formudata(libdw().dwarf_attr(&call, name, &attribute), &value);
      return value;
    };
    Dwarf_Files* files = nullptr;
    if (libdw().dwarf_getsrcfiles(&die, &files, nullptr) != 0) return {};
    return {or_empty(libdw().dwarf_filesrc(files, number(DW_AT_call_file), nullptr, nullptr)),
            static_cast<int>(number(DW_AT_call_line))};
  }
};

std::string_view function_name(Dwarf_Die& die) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* text = libdw().dwarf_formstring(libdw().dwarf_attr_integrate(&die, name, &attribute))) return text;
  }
  return {};
}

}  // namespace dwarf

using namespace dwarf;

struct DebugInfo::State {
  Dwarf* dwarf = nullptr;
  std::vector<DwarfUnit> units;
  RangeMap unit_of;

  DwarfUnit* unit_at(std::uint64_t address) {
    const std::size_t index = unit_of.at(address);
    return index != RangeMap::nothing ? &units[index] : nullptr;
  }
};

// The units' own ranges, since clang writes no .debug_aranges.
DebugInfo::DebugInfo(const std::string& path) : state_(std::make_unique<State>()) {
  const Descriptor file = open_regular_file(path);
  state_->dwarf = libdw().dwarf_begin(file.get(), DWARF_C_READ);
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (libdw().dwarf_get_units(state_->dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
    if (die.cu == nullptr) continue;
    state_->unit_of.cover(die, state_->units.size());
    state_->units.push_back({die});
  }
}

DebugInfo::~DebugInfo() { libdw().dwarf_end(state_->dwarf); }

SourceLine DebugInfo::line(std::uint64_t address) {
  DwarfUnit* unit = state_->unit_at(address);
  Dwarf_Line* row = unit != nullptr ? libdw().dwarf_getsrc_die(&unit->die, address) : nullptr;
  SourceLine found;
  if (row == nullptr || libdw().dwarf_lineno(row, &found.line) != 0) return {};
  found.file = or_empty(libdw().dwarf_linesrc(row, nullptr, nullptr));
  return found;
}

Inlining DebugInfo::inlining(std::uint64_t address) {
  DwarfUnit* unit = state_->unit_at(address);
  if (unit == nullptr) return {};
  if (!unit->entries) unit->index();
  const std::size_t index = unit->innermost.at(address);
  if (index == RangeMap::nothing) return {};
  InlinedCall& call = unit->calls[index];
  return {function_name(call.die), unit->call_line(unit->calls[call.outermost].die)};
}

}  // namespace pmukit
