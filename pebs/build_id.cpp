#include "pmukit/pebs/build_id.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit {

Descriptor open_regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return Descriptor();
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::int64_t modification_time(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_mtim.tv_sec * std::int64_t{1'000'000'000} + status.st_mtim.tv_nsec
                                          : 0;
}

std::string build_id_in_notes(std::string_view notes) {
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto note = perf_data::load<Elf64_Nhdr>(notes.data());
    const std::uint64_t body = sizeof note + padded(note.n_namesz);
    if (body > notes.size()) break;
    const bool gnu = notes.substr(sizeof note, note.n_namesz) == std::string_view(ELF_NOTE_GNU, sizeof ELF_NOTE_GNU);
    if (gnu && note.n_type == NT_GNU_BUILD_ID) return std::string(notes.substr(body, note.n_descsz));
    notes.remove_prefix(std::min(notes.size(), body + padded(note.n_descsz)));
  }
  return "";
}

std::string build_id_of_file(const std::string& path) {
  constexpr std::uint64_t max_note_bytes = 4096;
  const Descriptor file = open_regular_file(path);
  const auto read = [&](void* into, std::uint64_t size, std::uint64_t offset) {
    return pread(file.get(), into, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
  };
  Elf64_Ehdr head;
  if (!read(&head, sizeof head, 0) || std::memcmp(head.e_ident, ELFMAG "\2", SELFMAG + 1) != 0) return "";
  Elf64_Phdr segment;
  for (int index = 0; index < head.e_phnum; ++index) {
    if (!read(&segment, sizeof segment, head.e_phoff + index * sizeof segment)) break;
    if (segment.p_type != PT_NOTE) continue;
    std::string notes(std::min(segment.p_filesz, max_note_bytes), '\0');
    std::string id = read(notes.data(), notes.size(), segment.p_offset) ? build_id_in_notes(notes) : "";
    if (!id.empty()) return id;
  }
  return "";
}

std::string build_id_text(std::string_view id) {
  std::string text;
  for (const unsigned char byte : id) text += fmt::format("{:02x}", byte);
  return text;
}

RunningKernel running_kernel() {
  utsname names{};
  uname(&names);
  return {names.nodename, names.release, names.machine,
          build_id_in_notes(try_read_file("/sys/kernel/notes").value_or(""))};
}

std::uint64_t kernel_symbol_address(std::string_view name) {
  std::ifstream symbols("/proc/kallsyms");
  for (std::string line; std::getline(symbols, line);) {
    const auto parts = words(line);
    if (parts.size() >= 3 && parts[2] == name) return to_number(parts[0], 16).value_or(0);
  }
  return 0;
}

}  // namespace pmukit
