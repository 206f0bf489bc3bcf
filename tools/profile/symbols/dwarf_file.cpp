#include "pmukit/tools/profile/symbols/dwarf_file.hpp"

#include <algorithm>
#include <filesystem>

#include "pmukit/pebs/build_id.hpp"

namespace pmukit::dwarf {

std::optional<Dwarf_Attribute> Entry::attribute(unsigned name) const {
  Dwarf_Attribute found;
  return libdw().dwarf_attr_integrate(&die, name, &found) != nullptr ? std::optional(found) : std::nullopt;
}

bool Entry::has_own(unsigned name) const {
  Dwarf_Attribute found;
  return libdw().dwarf_attr(&die, name, &found) != nullptr;
}

std::string_view Entry::text(unsigned name) const {
  auto found = attribute(name);
  const char* value = found ? libdw().dwarf_formstring(&*found) : nullptr;
  return value != nullptr ? value : "";
}

std::optional<std::uint64_t> Entry::number(unsigned name) const {
  auto found = attribute(name);
  Dwarf_Word value = 0;
  return found && libdw().dwarf_formudata(&*found, &value) == 0 ? std::optional(value) : std::nullopt;
}

std::optional<Entry> Entry::referred(unsigned name) const {
  auto found = attribute(name);
  Entry other;
  return found && libdw().dwarf_formref_die(&*found, &other.die) != nullptr ? std::optional(other) : std::nullopt;
}

Entry Entry::unit() const {
  Entry root;
  libdw().dwarf_diecu(&die, &root.die, nullptr, nullptr);
  return root;
}

bool RangeMap::cover(const Entry& entry, std::size_t value) {
  bool any = false;
  entry.for_each_range([&](std::uint64_t low, std::uint64_t high) {
    const auto end = starts_.emplace(high, at(high)).first;
    starts_.erase(starts_.lower_bound(low), end);
    starts_.emplace_hint(end, low, value);
    any = true;
  });
  return any;
}

std::optional<Entry> Unit::contents() const {
  std::uint8_t type = 0;
  Entry split;
  libdw().dwarf_cu_info(root_.die.cu, nullptr, &type, nullptr, &split.die, nullptr, nullptr, nullptr);
  if (type != DW_UT_skeleton) return root_;
  return split.die.cu != nullptr ? std::optional(split) : std::nullopt;
}

// Nearly all functions lie in namespaces, and the rest of a unit is many times larger. So classes and functions,
// which hold the code of lambdas and nested functions, are entered only once an address has been missed.
void Unit::index_functions(const Entry& scope, bool thorough, int depth) {
  if (depth > max_depth) return;
  scope.for_each_child([&](const Entry& child) {
    const int tag = child.tag();
    if (tag == DW_TAG_subprogram && function_of_.cover(child, functions_.size())) functions_.push_back({child});
    const bool may_hold_code = tag == DW_TAG_subprogram || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                               tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type ||
                               tag == DW_TAG_lexical_block;
    if (tag == DW_TAG_namespace || tag == DW_TAG_module || (thorough && may_hold_code))
      index_functions(child, thorough, depth + 1);
  });
}

Unit::Function* Unit::find(std::uint64_t address) {
  while (function_of_.at(address) == RangeMap::nothing) {
    if (indexed_ == Indexed::all_functions) return nullptr;
    indexed_ = indexed_ == Indexed::not_yet ? Indexed::outer_functions : Indexed::all_functions;
    if (const auto top = contents()) index_functions(*top, indexed_ == Indexed::all_functions, 0);
  }
  return &functions_[function_of_.at(address)];
}

std::optional<Entry> Unit::function_at(std::uint64_t address) {
  const Function* function = find(address);
  return function != nullptr ? std::optional(function->entry) : std::nullopt;
}

void Unit::Function::index_calls(const Entry& scope, std::size_t outer, RangeMap& ranges, int depth) {
  if (depth > max_depth) return;
  scope.for_each_child([&](const Entry& child) {
    const int tag = child.tag();
    if (tag == DW_TAG_inlined_subroutine) {
      ranges.cover(child, calls.size());
      calls.emplace_back(child, outer);
      index_calls(child, calls.size() - 1, ranges, depth + 1);
    } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
      index_calls(child, outer, ranges, depth + 1);
    }
  });
}

std::vector<Entry> Unit::calls_at(std::uint64_t address) {
  Function* function = find(address);
  if (function == nullptr) return {};
  std::optional<RangeMap>& innermost = function->innermost;
  if (!innermost) function->index_calls(function->entry, RangeMap::nothing, innermost.emplace(), 0);
  std::vector<Entry> calls;
  for (std::size_t index = innermost->at(address); index != RangeMap::nothing; index = function->calls[index].second)
    calls.push_back(function->calls[index].first);
  std::reverse(calls.begin(), calls.end());
  return calls;
}

File::File(const ElfFile& file) : expanded_(expand_debug_sections(file)) {
  if (expanded_) {
    expanded_elf_ = libelf().elf_memory(expanded_->bytes.get(), expanded_->size);
    dwarf_ = libdw().dwarf_begin_elf(expanded_elf_, DWARF_C_READ, nullptr);
    join_shared_part(file);
  } else {
    // By a descriptor, from which libdw learns the folder in which to look for split and shared parts.
    const Descriptor descriptor = open_regular_file(file.path());
    dwarf_ = libdw().dwarf_begin(descriptor.get(), DWARF_C_READ);
  }
  // The units' own ranges, since clang writes no .debug_aranges.
  Dwarf_CU* unit = nullptr;
  Entry root;
  while (libdw().dwarf_get_units(dwarf_, unit, &unit, nullptr, nullptr, &root.die, nullptr) == 0) {
    if (root.die.cu == nullptr) continue;
    unit_of_.cover(root, units_.size());
    units_.emplace_back(root);
  }
}

// dwz moves what the files of a package have in common into one more. The link is its path, a zero, and its build ID.
void File::join_shared_part(const ElfFile& file) {
  const std::string_view link = file.section(".gnu_debugaltlink");
  const std::size_t end = link.find('\0');
  if (end == std::string_view::npos || dwarf_ == nullptr) return;
  const auto shared = ElfFile::open(std::filesystem::path(file.path()).parent_path() / link.substr(0, end));
  if (!shared || shared->build_id() != link.substr(end + 1) || !shared->section(".gnu_debugaltlink").empty()) return;
  shared_part_ = std::make_unique<File>(*shared);
  if (shared_part_->dwarf_ != nullptr) libdw().dwarf_setalt(dwarf_, shared_part_->dwarf_);
}

File::~File() {
  libdw().dwarf_end(dwarf_);
  libelf().elf_end(expanded_elf_);
}

Unit* File::unit_at(std::uint64_t address) {
  const std::size_t index = unit_of_.at(address);
  return index != RangeMap::nothing ? &units_[index] : nullptr;
}

}  // namespace pmukit::dwarf
