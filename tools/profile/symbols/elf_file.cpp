#include "pmukit/tools/profile/symbols/elf_file.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <map>

#include "pmukit/pebs/build_id.hpp"
#include "pmukit/pebs/perf_data/format.hpp"
#include "pmukit/tools/profile/symbols/elfutils.hpp"

namespace pmukit {
namespace {

struct ElfSection : GElf_Shdr {
  Elf* elf = nullptr;
  Elf_Scn* handle = nullptr;
  std::string_view name;

  [[nodiscard]] Elf_Data* data() const { return libelf().elf_getdata(handle, nullptr); }
  [[nodiscard]] std::string_view bytes() const {
    const Elf_Data* block = data();
    if (block == nullptr || block->d_buf == nullptr) return {};
    return {static_cast<const char*>(block->d_buf), block->d_size};
  }
  /// For a table of symbols.
  [[nodiscard]] std::string_view name_of(const GElf_Sym& symbol) const {
    const char* text = libelf().elf_strptr(elf, sh_link, symbol.st_name);
    return text != nullptr ? text : "";
  }
};

/// By index.
std::vector<ElfSection> sections_of(Elf* elf) {
  std::vector<ElfSection> sections(1);
  std::size_t names = 0;
  libelf().elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* handle = nullptr; (handle = libelf().elf_nextscn(elf, handle)) != nullptr;) {
    ElfSection& section = sections.emplace_back(ElfSection{{}, elf, handle});
    libelf().gelf_getshdr(handle, &section);
    if (const char* name = libelf().elf_strptr(elf, names, section.sh_name)) section.name = name;
  }
  return sections;
}

/// The names of the symbols that the loader puts into slots of the global offset table, by slot.
std::map<std::uint64_t, std::string_view> slot_names(const std::vector<ElfSection>& sections) {
  std::map<std::uint64_t, std::string_view> names;
  for (const ElfSection& section : sections) {
    if (section.sh_type != SHT_RELA || section.sh_link >= sections.size()) continue;
    const ElfSection& table = sections[section.sh_link];
    GElf_Rela entry;
    GElf_Sym symbol;
    for (int index = 0; libelf().gelf_getrela(section.data(), index, &entry) != nullptr; ++index) {
      const auto number = static_cast<int>(GELF_R_SYM(entry.r_info));
      if (number > 0 && libelf().gelf_getsym(table.data(), number, &symbol) != nullptr) {
        names[entry.r_offset] = table.name_of(symbol);
      }
    }
  }
  return names;
}

}  // namespace

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path) {
  const Descriptor descriptor = open_regular_file(path);
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->path_ = path;
  if (!descriptor || !file->adopt(libelf().elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr))) return nullptr;
  // A system-wide profile names more files than we may keep open.
  libelf().elf_cntl(file->elf_, ELF_C_FDREAD);
  return file;
}

std::unique_ptr<ElfFile> ElfFile::vdso() {
  const auto* head = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (head == nullptr) return nullptr;
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->memory_.assign(reinterpret_cast<const char*>(head), head->e_shoff + head->e_shnum * head->e_shentsize);
  return file->adopt(libelf().elf_memory(file->memory_.data(), file->memory_.size())) ? std::move(file) : nullptr;
}

bool ElfFile::adopt(Elf* elf) {
  elf_ = elf;
  GElf_Ehdr head;
  if (libelf().gelf_getehdr(elf, &head) == nullptr) return false;
  GElf_Phdr segment;
  for (int index = 0; index < head.e_phnum && libelf().gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_type != PT_LOAD) continue;
    segments_.push_back(
        {segment.p_offset, segment.p_vaddr, segment.p_filesz, segment.p_memsz, (segment.p_flags & PF_X) != 0});
  }
  return true;
}

ElfFile::~ElfFile() {
  if (elf_ != nullptr) libelf().elf_end(elf_);
}

std::string_view ElfFile::image() const {
  std::size_t size = 0;
  const char* bytes = libelf().elf_rawfile(elf_, &size);
  return {bytes, size};
}

std::string ElfFile::build_id() const {
  for (const ElfSection& section : sections_of(elf_)) {
    std::string id = section.sh_type == SHT_NOTE ? build_id_in_notes(section.bytes()) : "";
    if (!id.empty()) return id;
  }
  return "";
}

std::vector<ElfFile::Section> ElfFile::sections() const {
  const std::string_view whole = image();
  std::vector<Section> found;
  for (const ElfSection& section : sections_of(elf_)) {
    if (section.sh_type == SHT_NOBITS || section.sh_offset > whole.size()) continue;
    const bool compressed = (section.sh_flags & SHF_COMPRESSED) != 0;
    found.push_back({section.name, whole.substr(section.sh_offset, section.sh_size), compressed});
  }
  return found;
}

std::string_view ElfFile::section(std::string_view name) const {
  for (const Section& one : sections()) {
    if (one.name == name) return one.bytes;
  }
  return {};
}

std::optional<ElfFile::DebugLink> ElfFile::debug_link() const {
  const std::string_view bytes = section(".gnu_debuglink");
  if (bytes.size() <= sizeof(std::uint32_t)) return std::nullopt;
  return DebugLink{std::string(bytes.substr(0, bytes.find('\0'))),
                   perf_data::load<std::uint32_t>(bytes.end() - sizeof(std::uint32_t))};
}

bool ElfFile::has_debug_info() const { return !section(".debug_info").empty() || !section(".zdebug_info").empty(); }

std::uint32_t ElfFile::checksum() const {
  boost::crc_32_type sum;
  sum.process_bytes(image().data(), image().size());
  return sum.checksum();
}

int ElfFile::x86_bits() const {
  GElf_Ehdr head{};
  libelf().gelf_getehdr(elf_, &head);
  return head.e_machine == EM_X86_64 ? 64 : head.e_machine == EM_386 ? 32 : 0;
}

std::uint64_t ElfFile::address_of(std::uint64_t offset) const {
  // A mapping starts on a page, so its first bytes may lie before the segment: they have the segment's shift too.
  const Segment* nearest = nullptr;
  for (const Segment& segment : segments_) {
    if (segment.executable && (nearest == nullptr || segment.offset <= offset)) nearest = &segment;
  }
  return nearest != nullptr ? offset - nearest->offset + nearest->address : offset;
}

bool ElfFile::overlaps(std::uint64_t address, std::uint64_t size) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Segment& segment) {
    return address - segment.address < segment.memory_bytes || segment.address - address < size;
  });
}

std::string_view ElfFile::bytes_at(std::uint64_t address, std::uint64_t size) const {
  const std::string_view whole = image();
  for (const Segment& segment : segments_) {
    const std::string_view held = whole.substr(std::min(segment.offset, whole.size()), segment.file_bytes);
    const std::uint64_t inside = address - segment.address;
    if (inside < held.size() && size <= held.size() - inside) return held.substr(inside, size);
  }
  return {};
}

void ElfFile::add_symbols(SymbolTable& functions, SymbolTable& objects) const {
  const std::vector<ElfSection> sections = sections_of(elf_);
  for (const ElfSection& table : sections) {
    if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = table.data();
    GElf_Sym entry;
    std::string_view unit;  // The local symbols of each object file follow its name.
    for (int index = 0; libelf().gelf_getsym(data, index, &entry) != nullptr; ++index) {
      if (GELF_ST_TYPE(entry.st_info) == STT_FILE) unit = table.name_of(entry);
      if (entry.st_shndx == SHN_UNDEF || entry.st_shndx >= std::min<std::size_t>(sections.size(), SHN_LORESERVE))
        continue;
      const ElfSection& home = sections[entry.st_shndx];
      const int type = GELF_ST_TYPE(entry.st_info);
      const int binding = GELF_ST_BIND(entry.st_info);
      Symbol symbol{entry.st_value, entry.st_size, table.name_of(entry)};
      symbol.binding = binding == STB_WEAK    ? Symbol::Binding::weak
                       : binding == STB_LOCAL ? Symbol::Binding::local
                                              : Symbol::Binding::global;
      if (binding == STB_LOCAL && !unit.empty()) symbol.unit = unit.data();
      symbol.sized = entry.st_size != 0;
      if (symbol.raw_name.empty() || entry.st_value - home.sh_addr >= home.sh_size) continue;
      if (!symbol.sized) symbol.size = home.sh_addr + home.sh_size - entry.st_value;
      const bool label = type == STT_NOTYPE && (home.sh_flags & SHF_EXECINSTR) != 0 && symbol.raw_name[0] != '$';
      if (type == STT_FUNC || type == STT_GNU_IFUNC || label) functions.add(symbol);
      if (type == STT_OBJECT && symbol.sized) objects.add(symbol);
    }
  }
}

// Linkers lay stubs out in several ways, but each holds one `jmp *slot(%rip)`.
void ElfFile::add_stubs(SymbolTable& functions) const {
  constexpr std::string_view indirect_jump = "\xff\x25";
  constexpr std::size_t jump_bytes = 6;
  if (x86_bits() != 64) return;
  const std::vector<ElfSection> sections = sections_of(elf_);
  const auto names = slot_names(sections);
  for (const ElfSection& section : sections) {
    const std::string_view code = section.name.starts_with(".plt") ? section.bytes() : "";
    const std::size_t step = section.sh_entsize == 8 ? 8 : 16;
    for (std::size_t start = 0; start + step <= code.size(); start += step) {
      const std::size_t jump = code.substr(start, step).find(indirect_jump);
      if (jump > step - jump_bytes) continue;
      const auto distance = perf_data::load<std::int32_t>(code.data() + start + jump + indirect_jump.size());
      const auto name = names.find(section.sh_addr + start + jump + jump_bytes + distance);
      if (name == names.end()) continue;
      functions.add({section.sh_addr + start, step, functions.keep(std::string(name->second) + "@plt")});
    }
  }
}

}  // namespace pmukit
