#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pmukit/tools/profile/symbols/elf_file.hpp"

namespace pmukit {

namespace dwarf {
class File;
class Unit;
struct Entry;
}  // namespace dwarf

struct SourceLine {
  std::string_view file;  ///< The whole path; empty if it is not known.
  int line = 0;

  /// "main.cpp:12".
  [[nodiscard]] std::string text() const {
    return std::string(file.substr(file.rfind('/') + 1)) + ":" + std::to_string(line);
  }
};

/// The source lines and inlining of one file's code. A compilation unit is read when an address first falls into it.
class DebugInfo {
 public:
  explicit DebugInfo(const ElfFile& file);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;
  ~DebugInfo();

  [[nodiscard]] dwarf::File& dwarf() { return *dwarf_; }
  [[nodiscard]] bool readable() const;
  /// With split DWARF, the name of the .dwo file that tells of the inlining here, if it cannot be read.
  [[nodiscard]] std::string_view missing_part(std::uint64_t address);

  [[nodiscard]] SourceLine line(std::uint64_t address);
  /// The lines of the inlined calls that led to an address, the outermost first.
  [[nodiscard]] std::vector<SourceLine> call_lines(std::uint64_t address);
  /// The raw name of the function that the code was written in; empty if it was not inlined.
  [[nodiscard]] std::string_view inlined_function(std::uint64_t address);
  /// The file of that function, inlined or not, if its name is private to the file, so that others may have it too.
  [[nodiscard]] std::string_view file_of_static_function(std::uint64_t address);
  /// The file that was compiled.
  [[nodiscard]] std::string_view unit_path(std::uint64_t address);
  /// A path without the folder that all units lie in, and so the same for two copies of a project.
  [[nodiscard]] std::string_view within_project(std::string_view path);

 private:
  [[nodiscard]] std::string_view whole_path(const dwarf::Entry& unit, const char* name);
  [[nodiscard]] std::string_view numbered_file(const dwarf::Entry& unit, std::optional<std::uint64_t> number);

  std::unique_ptr<dwarf::File> dwarf_;
  std::unordered_map<std::string, std::string> paths_;  ///< By folder and name.
  std::optional<std::string> project_folder_;
};

}  // namespace pmukit
