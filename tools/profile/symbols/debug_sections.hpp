#pragma once

#include <memory>
#include <optional>

#include "pmukit/tools/profile/symbols/elf_file.hpp"

namespace pmukit {

/// An ELF file in memory that has only sections of DWARF, none of them compressed.
struct ExpandedSections {
  std::shared_ptr<char> bytes;
  std::size_t size = 0;
};

/// libdw would expand every section, one after another and with zlib, which takes most of the time of a report by
/// line; and before 0.189 it knows no zstd. Nothing if no section is compressed, or if one is damaged.
[[nodiscard]] std::optional<ExpandedSections> expand_debug_sections(const ElfFile& file);

}  // namespace pmukit
