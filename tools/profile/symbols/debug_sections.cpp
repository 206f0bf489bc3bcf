#include "pmukit/tools/profile/symbols/debug_sections.hpp"

#include <elf.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>

#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/shared_library.hpp"
#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit {
namespace {

constexpr Elf64_Word zstd_compression = 2;  // Newer than some headers.
constexpr std::uint64_t most_expansion = 2000;

bool inflate_zlib(std::string_view packed, std::span<char> into) {
  static const struct LibDeflate {
    SharedLibrary library{"libdeflate.so.0"};
    PMUKIT_IMPORT(libdeflate_alloc_decompressor);
    PMUKIT_IMPORT(libdeflate_free_decompressor);
    PMUKIT_IMPORT(libdeflate_zlib_decompress);
  } lib;
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> state(
      lib.libdeflate_alloc_decompressor(), lib.libdeflate_free_decompressor);
  return state && lib.libdeflate_zlib_decompress(state.get(), packed.data(), packed.size(), into.data(), into.size(),
                                                 nullptr) == LIBDEFLATE_SUCCESS;
}

bool inflate_zstd(std::string_view packed, std::span<char> into) {
  static const struct LibZstd {
    SharedLibrary library{"libzstd.so.1"};
    PMUKIT_IMPORT(ZSTD_decompress);
  } lib;
  return lib.ZSTD_decompress(into.data(), into.size(), packed.data(), packed.size()) == into.size();
}

bool expand_section(const ElfFile::Section& section, std::span<char> into) {
  if (!section.compressed) return section.bytes.copy(into.data(), into.size()) == into.size();
  const Elf64_Word method = perf_data::load<Elf64_Chdr>(section.bytes.data()).ch_type;
  const std::string_view packed = section.bytes.substr(sizeof(Elf64_Chdr));
  if (method == ELFCOMPRESS_ZLIB) return inflate_zlib(packed, into);
  return method == zstd_compression && inflate_zstd(packed, into);
}

/// The largest first, so that the threads end together.
std::vector<ElfFile::Section> sections_in_use(const ElfFile& file) {
  constexpr std::array used{".debug_info",  ".debug_types",     ".debug_abbrev",      ".debug_addr",
                            ".debug_line",  ".debug_line_str",  ".debug_loc",         ".debug_loclists",
                            ".debug_str",   ".debug_ranges",    ".debug_str_offsets", ".debug_rnglists",
                            ".debug_frame", ".gnu_debugaltlink"};
  std::vector<ElfFile::Section> sections = file.sections();
  std::erase_if(sections, [&](const ElfFile::Section& section) {
    return std::count(used.begin(), used.end(), section.name) == 0 ||
           (section.compressed && section.bytes.size() < sizeof(Elf64_Chdr));
  });
  std::sort(sections.begin(), sections.end(),
            [](const auto& a, const auto& b) { return a.bytes.size() > b.bytes.size(); });
  return sections;
}

}  // namespace

// The image is the file's header, the table of sections, their bytes, and last their names.
std::optional<ExpandedSections> expand_debug_sections(const ElfFile& file) {
  const std::vector<ElfFile::Section> sections = sections_in_use(file);
  const bool any = std::any_of(sections.begin(), sections.end(), [](const auto& one) { return one.compressed; });
  if (!any || file.x86_bits() != 64 || file.image()[EI_CLASS] != ELFCLASS64) return std::nullopt;
  std::vector<Elf64_Shdr> table(1);
  std::string names(1, '\0');
  std::uint64_t size = sizeof(Elf64_Ehdr) + (sections.size() + 2) * sizeof(Elf64_Shdr);
  for (const ElfFile::Section& section : sections) {
    const std::uint64_t bytes =
        section.compressed ? perf_data::load<Elf64_Chdr>(section.bytes.data()).ch_size : section.bytes.size();
    if (bytes / most_expansion > section.bytes.size()) return std::nullopt;
    table.push_back({.sh_name = static_cast<Elf64_Word>(names.size()),
                     .sh_type = SHT_PROGBITS,
                     .sh_offset = std::exchange(size, size + bytes),
                     .sh_size = bytes});
    names.append(section.name).push_back('\0');
  }
  table.push_back({.sh_type = SHT_STRTAB, .sh_offset = size, .sh_size = names.size()});
  size += names.size();

  ExpandedSections image{map_huge_pages(size), size};
  if (!image.bytes) return std::nullopt;
  auto head = perf_data::load<Elf64_Ehdr>(file.image().data());
  head.e_phoff = head.e_phnum = 0;
  head.e_shoff = sizeof head;
  head.e_shnum = table.size();
  head.e_shstrndx = table.size() - 1;
  std::memcpy(image.bytes.get(), &head, sizeof head);
  std::memcpy(image.bytes.get() + sizeof head, table.data(), table.size() * sizeof(Elf64_Shdr));
  names.copy(image.bytes.get() + table.back().sh_offset, names.size());
  std::atomic<bool> whole = true;
  for_each_in_parallel(sections.size(), worker_count(), [&](std::size_t /*worker*/, std::size_t i) {
    if (!expand_section(sections[i], {image.bytes.get() + table[i + 1].sh_offset, table[i + 1].sh_size})) whole = false;
  });
  return whole ? std::optional(image) : std::nullopt;
}

}  // namespace pmukit
