#include "pmukit/tools/profile/symbols/debug_info.hpp"

#include <algorithm>
#include <filesystem>

#include "pmukit/tools/profile/symbols/dwarf_file.hpp"

namespace pmukit {
namespace {

/// libdw puts the unit's folder before some names and not before others, and that folder may itself be relative.
std::string in_unit_folder(std::string_view folder, std::string_view name) {
  const bool joined =
      name.starts_with('/') || (name.starts_with(folder) && name.substr(folder.size()).starts_with('/'));
  return joined || folder.empty() ? std::string(name) : std::string(folder).append("/").append(name);
}

bool is_plain_path(std::string_view path) {
  return path.find("./") == std::string_view::npos && path.find("//") == std::string_view::npos;
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file) : dwarf_(std::make_unique<dwarf::File>(file)) {}

DebugInfo::~DebugInfo() = default;

bool DebugInfo::readable() const { return !dwarf_->units().empty(); }

std::string_view DebugInfo::whole_path(const dwarf::Entry& unit, const char* name) {
  if (name == nullptr || *name == '\0') return {};
  if (*name == '/' && is_plain_path(name)) return name;
  const auto [entry, added] = paths_.try_emplace(in_unit_folder(unit.text(DW_AT_comp_dir), name));
  if (added) entry->second = std::filesystem::path(entry->first).lexically_normal();
  return entry->second;
}

std::string_view DebugInfo::numbered_file(const dwarf::Entry& unit, std::optional<std::uint64_t> number) {
  Dwarf_Files* files = nullptr;
  if (!number || libdw().dwarf_getsrcfiles(&unit.die, &files, nullptr) != 0) return {};
  return whole_path(unit, libdw().dwarf_filesrc(files, *number, nullptr, nullptr));
}

std::string_view DebugInfo::missing_part(std::uint64_t address) {
  const dwarf::Unit* unit = dwarf_->unit_at(address);
  if (unit == nullptr || unit->contents()) return {};
  const std::string_view name = unit->root().text(DW_AT_dwo_name);
  return name.empty() ? unit->root().text(DW_AT_GNU_dwo_name) : name;
}

SourceLine DebugInfo::line(std::uint64_t address) {
  const dwarf::Unit* unit = dwarf_->unit_at(address);
  Dwarf_Line* row = unit != nullptr ? libdw().dwarf_getsrc_die(&unit->root().die, address) : nullptr;
  SourceLine found;
  if (row == nullptr || libdw().dwarf_lineno(row, &found.line) != 0) return {};
  found.file = whole_path(unit->root(), libdw().dwarf_linesrc(row, nullptr, nullptr));
  return found;
}

std::vector<SourceLine> DebugInfo::call_lines(std::uint64_t address) {
  dwarf::Unit* unit = dwarf_->unit_at(address);
  std::vector<SourceLine> lines;
  if (unit == nullptr) return lines;
  for (const dwarf::Entry& call : unit->calls_at(address)) {
    lines.push_back({numbered_file(unit->root(), call.number(DW_AT_call_file)),
                     static_cast<int>(call.number(DW_AT_call_line).value_or(0))});
  }
  return lines;
}

std::string_view DebugInfo::inlined_function(std::uint64_t address) {
  dwarf::Unit* unit = dwarf_->unit_at(address);
  const std::vector<dwarf::Entry> calls = unit != nullptr ? unit->calls_at(address) : std::vector<dwarf::Entry>();
  if (calls.empty()) return {};
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const std::string_view text = calls.back().text(name); !text.empty()) return text;
  }
  return {};
}

std::string_view DebugInfo::file_of_static_function(std::uint64_t address) {
  dwarf::Unit* unit = dwarf_->unit_at(address);
  if (unit == nullptr) return {};
  const std::vector<dwarf::Entry> calls = unit->calls_at(address);
  std::optional<dwarf::Entry> function = calls.empty() ? unit->function_at(address) : calls.back();
  if (!function || function->attribute(DW_AT_external)) return {};
  // The number is one of the unit that declares it, which is another after link-time optimisation.
  for (int depth = 0; depth < dwarf::max_depth && function; ++depth) {
    if (function->has_own(DW_AT_decl_file)) return numbered_file(function->unit(), function->number(DW_AT_decl_file));
    function =
        function->referred(function->has_own(DW_AT_abstract_origin) ? DW_AT_abstract_origin : DW_AT_specification);
  }
  return {};
}

std::string_view DebugInfo::unit_path(std::uint64_t address) {
  const dwarf::Unit* unit = dwarf_->unit_at(address);
  if (unit == nullptr) return {};
  return whole_path(unit->root(), unit->contents().value_or(unit->root()).text(DW_AT_name).data());
}

std::string_view DebugInfo::within_project(std::string_view path) {
  if (!project_folder_) {
    std::optional<std::string> common;
    for (const dwarf::Unit& unit : dwarf_->units()) {
      const std::string_view own = whole_path(unit.root(), unit.root().text(DW_AT_name).data());
      if (own.empty()) continue;
      if (!common) common = own;
      common->erase(std::mismatch(common->begin(), common->end(), own.begin(), own.end()).first, common->end());
      if (common->size() <= 1) break;
    }
    project_folder_ = common ? common->substr(0, common->rfind('/') + 1) : "";
  }
  return path.substr(path.starts_with(*project_folder_) ? project_folder_->size() : 0);
}

}  // namespace pmukit
