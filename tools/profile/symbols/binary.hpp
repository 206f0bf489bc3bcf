#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/build_id.hpp"
#include "pmukit/tools/profile/symbols/debug_info.hpp"
#include "pmukit/tools/profile/symbols/elf_file.hpp"
#include "pmukit/tools/profile/symbols/loops.hpp"

namespace pmukit {

/// What a profile says about a piece of code.
struct BinaryIdentity {
  enum class Kind { unknown, file, vdso, jit, kernel, kernel_module };

  Kind kind = Kind::unknown;
  std::string path;
  std::string build_id;       ///< For a kernel module, that of its kernel.
  bool foreign = false;       ///< Recorded on another host or kernel, as far as the profile tells.
  std::string anchor;         ///< A symbol of the kernel,
  std::uint64_t anchor_at{};  ///< and where it was then.

  friend auto operator<=>(const BinaryIdentity&, const BinaryIdentity&) = default;  // NOLINT(modernize-use-nullptr)
};

class Binaries;

/// Code that was mapped during a recording, with its symbols if the very same code is at hand. Nothing is read until
/// it is asked for. Not for several threads at once.
class Binary {
 public:
  Binary(Binaries& owner, BinaryIdentity identity);

  /// As in a table: "libc.so.6".
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The address that objdump shows for a place.
  [[nodiscard]] std::uint64_t address_of(std::uint64_t place);
  [[nodiscard]] bool overlaps(std::uint64_t address, std::uint64_t size);

  [[nodiscard]] const Symbol* function(std::uint64_t address);
  [[nodiscard]] const Symbol* object(std::uint64_t address);
  [[nodiscard]] SourceLine line(std::uint64_t address);
  [[nodiscard]] Inlining inlining(std::uint64_t address);
  /// Null if its code is not at hand.
  [[nodiscard]] const std::vector<CodeLoop>* loops(const Symbol& function);
  /// The start of a function that function() gave, among the addresses that it takes.
  [[nodiscard]] std::uint64_t start_of(const Symbol& function) const { return function.address - shift_; }

 private:
  [[nodiscard]] ElfFile* file();
  void open_file();
  void open_debug_file();
  void read_symbols();
  void use_kernel_symbols();
  [[nodiscard]] DebugInfo* debug_info();

  Binaries& owner_;
  BinaryIdentity identity_;
  std::string name_;
  bool opened_ = false;
  bool symbols_read_ = false;
  bool debug_info_read_ = false;
  std::unique_ptr<ElfFile> file_;
  std::unique_ptr<ElfFile> debug_file_;
  std::unique_ptr<DebugInfo> debug_info_;
  SymbolTable own_functions_;
  const SymbolTable* functions_ = &own_functions_;
  SymbolTable objects_;
  std::uint64_t shift_ = 0;  ///< How far the kernel has moved since the recording.
  std::unordered_map<const Symbol*, std::vector<CodeLoop>> loops_;
};

using BinaryId = std::uint16_t;

/// The binaries of all the profiles of one report, so that their rows line up.
class Binaries {
 public:
  static constexpr BinaryId unknown = 0;

  /// `folders` are searched for binaries and debug files before their usual places.
  explicit Binaries(std::vector<std::string> folders);
  Binaries(const Binaries&) = delete;
  Binaries& operator=(const Binaries&) = delete;

  [[nodiscard]] BinaryId add(const BinaryIdentity& identity);
  [[nodiscard]] Binary& operator[](BinaryId id) { return binaries_[id]; }
  [[nodiscard]] const RunningKernel& kernel() const { return kernel_; }
  [[nodiscard]] const std::string& demangled(std::string_view raw_name);
  /// What could not be used, and why.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  friend class Binary;
  enum class Trouble { changed, missing, unverified, no_lines, other_kernel, hidden_kernel };

  std::vector<std::string> folders_;
  RunningKernel kernel_;
  std::optional<SymbolTable> kernel_symbols_;
  std::deque<Binary> binaries_;
  std::map<BinaryIdentity, BinaryId> ids_;
  std::unordered_map<const char*, std::string> demangled_;
  std::map<Trouble, std::vector<std::string>> troubles_;
};

}  // namespace pmukit
