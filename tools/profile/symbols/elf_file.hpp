#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pmukit/tools/profile/symbols/symbol_table.hpp"

struct Elf;

namespace pmukit {

/// A program, a library, or the separate debug file of one. Addresses are the link-time ones that objdump shows.
class ElfFile {
 public:
  struct DebugLink {
    std::string name;
    std::uint32_t checksum = 0;
  };

  struct Section {
    std::string_view name;
    std::string_view bytes;  ///< As the file holds them.
    bool compressed = false;
  };

  /// Null if it cannot be read or is not ELF.
  [[nodiscard]] static std::unique_ptr<ElfFile> open(const std::string& path);
  /// The code that the running kernel maps into every process.
  [[nodiscard]] static std::unique_ptr<ElfFile> vdso();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string_view image() const;
  /// For libdw.
  [[nodiscard]] Elf* handle() const { return elf_; }
  /// Those that have bytes in the file.
  [[nodiscard]] std::vector<Section> sections() const;
  /// Empty if there is none.
  [[nodiscard]] std::string_view section(std::string_view name) const;
  /// Of the whole file, as a debug link has it.
  [[nodiscard]] std::uint32_t checksum() const;
  /// Raw bytes; empty if it has none.
  [[nodiscard]] std::string build_id() const;
  [[nodiscard]] std::optional<DebugLink> debug_link() const;
  [[nodiscard]] bool has_debug_info() const;
  /// The width of its x86 code; 0 for any other machine.
  [[nodiscard]] int x86_bits() const;

  /// The address of a byte of the file that is mapped as code.
  [[nodiscard]] std::uint64_t address_of(std::uint64_t offset) const;
  /// Whether any of these bytes is part of the loaded image, .bss included.
  [[nodiscard]] bool overlaps(std::uint64_t address, std::uint64_t size) const;
  /// Empty unless the file holds all of them.
  [[nodiscard]] std::string_view bytes_at(std::uint64_t address, std::uint64_t size) const;

  /// The names live as long as this file.
  void add_symbols(SymbolTable& functions, SymbolTable& objects) const;
  /// Adds "NAME@plt" for the stubs through which it calls other libraries.
  void add_stubs(SymbolTable& functions) const;

 private:
  struct Segment {
    std::uint64_t offset, address, file_bytes, memory_bytes;
    bool executable;
  };

  ElfFile() = default;
  [[nodiscard]] bool adopt(Elf* elf);

  std::string path_;
  std::string memory_;
  Elf* elf_ = nullptr;
  std::vector<Segment> segments_;
};

}  // namespace pmukit
