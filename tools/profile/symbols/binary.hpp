#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "pmukit/pebs/build_id.hpp"
#include "pmukit/tools/profile/symbols/elf_file.hpp"
#include "pmukit/tools/profile/symbols/loops.hpp"

namespace pmukit {

class Binaries;
class BinaryCache;
class CallFrames;
class DebugInfo;
class Fields;
class KernelSymbols;

/// What a profile says about a piece of code.
struct BinaryIdentity {
  enum class Kind { unknown, file, vdso, jit, kernel, kernel_module };

  Kind kind = Kind::unknown;
  std::string path;
  std::string build_id;       ///< For a kernel module, that of its kernel.
  bool foreign = false;       ///< Recorded on another host or kernel, as far as the profile tells.
  std::string anchor;         ///< A symbol of the kernel,
  std::uint64_t anchor_at{};  ///< and where it was then.
  /// Without a build ID: the checksum that the file had, or failing that, when the profile was written.
  std::optional<std::uint32_t> checksum;
  std::int64_t recorded_at = 0;

  friend auto operator<=>(const BinaryIdentity&, const BinaryIdentity&) = default;  // NOLINT(modernize-use-nullptr)
};

/// Code that was mapped during a recording, with its symbols if the very same code is at hand. Nothing is read until
/// it is asked for. Not for several threads at once.
class Binary {
 public:
  Binary(Binaries& owner, BinaryIdentity identity);
  ~Binary();

  [[nodiscard]] const BinaryIdentity& identity() const { return identity_; }
  /// As in a table: "libc.so.6". Rows of binaries that have one name are joined.
  [[nodiscard]] const std::string& name() const { return name_; }
  void rename(std::string name) { name_ = std::move(name); }
  /// The address that objdump shows for a place.
  [[nodiscard]] std::uint64_t address_of(std::uint64_t place);
  [[nodiscard]] bool overlaps(std::uint64_t address, std::uint64_t size);

  [[nodiscard]] const Symbol* function(std::uint64_t address);
  /// Those that start after `first`, and no later than `last`.
  [[nodiscard]] std::span<const Symbol> functions_within(std::uint64_t first, std::uint64_t last);
  [[nodiscard]] const Symbol* object(std::uint64_t address);
  /// What tells a function or object from others of its name here, mostly its source file; empty if there are none.
  [[nodiscard]] std::string origin_of(const Symbol& symbol);

  // Each of these is null if it is not at hand.
  [[nodiscard]] const ElfFile* file();
  [[nodiscard]] DebugInfo* debug_info();
  /// As debug_info(), if it tells of the functions at this address too, and not only of the lines.
  [[nodiscard]] DebugInfo* whole_debug_info(std::uint64_t address);
  [[nodiscard]] CallFrames* call_frames();
  [[nodiscard]] Fields* fields();
  [[nodiscard]] const std::vector<CodeLoop>* loops(const Symbol& function);

  /// Starts on what takes long, if its functions will be asked for.
  void expect_questions();
  void keep_in(BinaryCache& cache);

 private:
  enum class Match { same, unverified, other };

  /// The ID under which it is kept; empty if it has none.
  [[nodiscard]] std::string kept_id() const;
  [[nodiscard]] Match match(const ElfFile& candidate) const;
  void open_file();
  void open_debug_file();
  void read_symbols();
  [[nodiscard]] bool is_running_kernel() const;
  [[nodiscard]] std::string kept_kernel_listing() const;
  [[nodiscard]] SymbolTable* kernel_functions(const std::string& listing);
  void use_kernel_symbols();

  Binaries& owner_;
  BinaryIdentity identity_;
  std::string name_;
  bool opened_ = false;
  bool symbols_read_ = false;
  bool debug_info_read_ = false;
  std::unique_ptr<ElfFile> file_;
  std::unique_ptr<ElfFile> debug_file_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::unique_ptr<CallFrames> call_frames_;
  std::unique_ptr<Fields> fields_;
  SymbolTable own_functions_;
  SymbolTable* functions_ = &own_functions_;
  SymbolTable objects_;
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
  ~Binaries();

  [[nodiscard]] BinaryId add(const BinaryIdentity& identity);
  [[nodiscard]] Binary& operator[](BinaryId id) { return binaries_[id]; }
  [[nodiscard]] const RunningKernel& kernel() const { return kernel_; }
  [[nodiscard]] const std::string& demangled(std::string_view raw_name);
  /// What could not be used, and why.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  friend class Binary;
  enum class Trouble {
    changed,
    newer,
    missing,
    unverified,
    no_lines,
    unreadable_lines,
    split_part,
    other_kernel,
    hidden_kernel
  };

  [[nodiscard]] KernelSymbols& kernel_listing(const std::string& path);

  std::vector<std::string> folders_;
  RunningKernel kernel_;
  std::map<std::string, std::unique_ptr<KernelSymbols>> kernel_listings_;
  std::deque<Binary> binaries_;
  std::map<BinaryIdentity, BinaryId> ids_;
  std::unordered_map<const char*, std::string> demangled_;
  std::map<Trouble, std::set<std::string>> troubles_;
};

}  // namespace pmukit
