#include "pmukit/tools/profile/symbols/binary.hpp"

#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/perf_data/format.hpp"
#include "pmukit/tools/profile/symbols/binary_cache.hpp"
#include "pmukit/tools/profile/symbols/fields.hpp"
#include "pmukit/tools/profile/symbols/kernel_symbols.hpp"

namespace pmukit {
namespace {

using BinaryKind = BinaryIdentity::Kind;
constexpr std::string_view system_debug_folder = "/usr/lib/debug";
constexpr const char* running_kernel_listing = "/proc/kallsyms";

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// Profiles keep at most 20 bytes of an ID, and old ones pad a shorter one with zeros.
bool same_build(std::string a, std::string b) {
  a.resize(perf_data::max_build_id_bytes);
  b.resize(perf_data::max_build_id_bytes);
  return a == b;
}

std::string binary_name(const BinaryIdentity& identity) {
  std::string name = base_name(identity.path);
  if (identity.kind == BinaryKind::jit) return "[JIT] " + name;
  if (identity.kind != BinaryKind::kernel_module || name.starts_with('[')) return name;
  std::replace(name.begin(), name.end(), '-', '_');
  return "[" + name.substr(0, name.find(".ko")) + "]";
}

}  // namespace

Binary::Binary(Binaries& owner, BinaryIdentity identity)
    : owner_(owner), identity_(std::move(identity)), name_(binary_name(identity_)) {}

Binary::~Binary() = default;

const ElfFile* Binary::file() {
  const bool is_elf = identity_.kind == BinaryKind::file || identity_.kind == BinaryKind::vdso;
  if (!std::exchange(opened_, true) && is_elf) open_file();
  return file_.get();
}

std::string Binary::kept_id() const {
  return identity_.checksum ? id_from_checksum(*identity_.checksum) : identity_.build_id;
}

Binary::Match Binary::match(const ElfFile& candidate) const {
  if (identity_.checksum) return candidate.checksum() == *identity_.checksum ? Match::same : Match::other;
  if (identity_.build_id.empty()) return Match::unverified;
  return same_build(candidate.build_id(), identity_.build_id) ? Match::same : Match::other;
}

void Binary::open_file() {
  using Trouble = Binaries::Trouble;
  const bool vdso = identity_.kind == BinaryKind::vdso;
  std::vector<std::string> paths;
  for (const std::string& folder : owner_.folders_) {
    paths.push_back(folder + identity_.path);
    paths.push_back(folder + "/" + base_name(identity_.path));
  }
  const std::size_t recorded_place = paths.size();
  paths.push_back(identity_.path);
  for (std::string& copy : kept_copies(kept_id(), vdso ? KeptPart::vdso : KeptPart::program))
    paths.push_back(std::move(copy));
  Trouble trouble = Trouble::missing;
  for (std::size_t place = 0; place < paths.size(); ++place) {
    auto candidate = vdso && place == recorded_place ? ElfFile::vdso() : ElfFile::open(paths[place]);
    if (!candidate) continue;
    const Match found = match(*candidate);
    if (found == Match::other) {
      trouble = Trouble::changed;
      continue;
    }
    if (found == Match::unverified && place == recorded_place) {
      if (identity_.foreign && !candidate->build_id().empty()) continue;
      if (!vdso && modification_time(paths[place]) > identity_.recorded_at) {
        trouble = Trouble::newer;
        continue;
      }
    }
    if (found == Match::unverified && !vdso) owner_.troubles_[Trouble::unverified].insert(paths[place]);
    file_ = std::move(candidate);
    return;
  }
  owner_.troubles_[trouble].insert(identity_.path);
}

// The places that gdb looks in, and the caches.
void Binary::open_debug_file() {
  const std::string id = file_->build_id();
  const auto link = file_->debug_link();
  const std::string home = file_->path().substr(0, file_->path().rfind('/') + 1);
  std::vector<std::string> roots = owner_.folders_;
  roots.emplace_back(system_debug_folder);
  std::vector<std::string> paths;
  if (link) paths = {home + link->name, home + ".debug/" + link->name};
  for (const std::string& root : roots) {
    const std::string text = build_id_text(id);
    if (!id.empty()) paths.push_back(fmt::format("{}/.build-id/{}/{}.debug", root, text.substr(0, 2), text.substr(2)));
    if (link) paths.insert(paths.end(), {root + home + link->name, root + "/" + link->name});
  }
  for (std::string& copy : kept_copies(kept_id(), KeptPart::debug_file)) paths.push_back(std::move(copy));
  for (const std::string& path : paths) {
    auto candidate = path != file_->path() ? ElfFile::open(path) : nullptr;
    if (!candidate) continue;
    if (id.empty() ? link && candidate->checksum() == link->checksum : candidate->build_id() == id) {
      debug_file_ = std::move(candidate);
      return;
    }
  }
}

bool Binary::is_running_kernel() const {
  return identity_.build_id.empty() ? !identity_.foreign : same_build(identity_.build_id, owner_.kernel_.build_id);
}

// Modules lie elsewhere whenever they are loaded, so no older listing serves for them.
std::string Binary::kept_kernel_listing() const {
  if (identity_.kind != BinaryKind::kernel) return "";
  for (std::string& copy : kept_copies(identity_.build_id, KeptPart::kernel_symbols)) {
    if (access(copy.c_str(), R_OK) == 0) return std::move(copy);
  }
  return "";
}

// The kernel lies elsewhere after each boot, and without the anchor we cannot tell where it lay.
SymbolTable* Binary::kernel_functions(const std::string& listing) {
  if (listing.empty() || identity_.anchor_at == 0) return nullptr;
  KernelSymbols& symbols = owner_.kernel_listing(listing);
  const std::uint64_t anchor = symbols.address_of(identity_.anchor);
  return anchor != 0 ? &symbols.functions(identity_.anchor_at - anchor) : nullptr;
}

void Binary::use_kernel_symbols() {
  using Trouble = Binaries::Trouble;
  SymbolTable* table = kernel_functions(kept_kernel_listing());
  Trouble trouble = Trouble::other_kernel;
  if (table == nullptr && is_running_kernel()) {
    table = kernel_functions(running_kernel_listing);
    if (table == nullptr) trouble = Trouble::hidden_kernel;
  }
  if (table != nullptr && identity_.kind == BinaryKind::kernel_module &&
      owner_.kernel_listing(running_kernel_listing).address_of(identity_.anchor) != identity_.anchor_at) {
    table = nullptr;
  }
  if (table == nullptr) owner_.troubles_[trouble].insert(name_);
  if (table != nullptr) functions_ = table;
}

void Binary::expect_questions() {
  if (identity_.kind != BinaryKind::kernel || identity_.anchor_at == 0) return;
  const std::string kept = kept_kernel_listing();
  if (!kept.empty() || is_running_kernel())
    std::ignore = owner_.kernel_listing(kept.empty() ? running_kernel_listing : kept);
}

void Binary::read_symbols() {
  if (std::exchange(symbols_read_, true)) return;
  if (identity_.kind == BinaryKind::kernel || identity_.kind == BinaryKind::kernel_module) return use_kernel_symbols();
  if (identity_.kind == BinaryKind::jit && !identity_.foreign) {
    const Descriptor map = open_regular_file(identity_.path);
    own_functions_ = read_jit_map(read_to_end(map.get()).value_or(""));
  }
  if (file() == nullptr) return;
  if (!file_->has_debug_info()) open_debug_file();
  if (debug_file_) debug_file_->add_symbols(own_functions_, objects_);
  file_->add_symbols(own_functions_, objects_);
  file_->add_stubs(own_functions_);
  own_functions_.sort();
  objects_.sort();
}

DebugInfo* Binary::debug_info() {
  if (std::exchange(debug_info_read_, true) || file() == nullptr) return debug_info_.get();
  read_symbols();
  const ElfFile& source = debug_file_ ? *debug_file_ : *file_;
  if (!source.has_debug_info()) {
    owner_.troubles_[Binaries::Trouble::no_lines].insert(name_);
    return nullptr;
  }
  debug_info_ = std::make_unique<DebugInfo>(source);
  if (!debug_info_->readable()) owner_.troubles_[Binaries::Trouble::unreadable_lines].insert(source.path());
  return debug_info_.get();
}

DebugInfo* Binary::whole_debug_info(std::uint64_t address) {
  const std::string_view missing = debug_info() != nullptr ? debug_info_->missing_part(address) : "";
  if (missing.empty()) return debug_info_.get();
  owner_.troubles_[Binaries::Trouble::split_part].insert(fmt::format("{} of {}", missing, name_));
  return nullptr;
}

CallFrames* Binary::call_frames() {
  if (call_frames_ || file() == nullptr) return call_frames_.get();
  read_symbols();
  const bool for_debuggers = !(debug_file_ ? debug_file_ : file_)->section(".debug_frame").empty();
  call_frames_ = std::make_unique<CallFrames>(*file_, for_debuggers ? debug_info() : nullptr);
  return call_frames_.get();
}

Fields* Binary::fields() {
  if (!fields_ && debug_info() != nullptr) fields_ = std::make_unique<Fields>(*file_, *debug_info_, *call_frames());
  return fields_.get();
}

std::uint64_t Binary::address_of(std::uint64_t place) { return file() != nullptr ? file_->address_of(place) : place; }

bool Binary::overlaps(std::uint64_t address, std::uint64_t size) {
  return file() != nullptr && file_->overlaps(address, size);
}

const Symbol* Binary::function(std::uint64_t address) {
  read_symbols();
  const Symbol* found = functions_->find(address);
  // A signal's handler returns to the very start of this, and the C library keeps the byte before it for unwinders.
  const Symbol* next = found == nullptr ? functions_->find(address + 1) : nullptr;
  if (next != nullptr && next->raw_name == "__restore_rt") return next;
  if (found != nullptr || identity_.kind != BinaryKind::kernel || functions_->empty() || !is_running_kernel())
    return found;
  // What the kernel compiles as it runs, such as BPF programs, is in no kept listing.
  KernelSymbols& running = owner_.kernel_listing(running_kernel_listing);
  return running.address_of(identity_.anchor) == identity_.anchor_at ? running.functions(0).find(address) : nullptr;
}

std::span<const Symbol> Binary::functions_within(std::uint64_t first, std::uint64_t last) {
  read_symbols();
  return functions_->starting_within(first, last);
}

const Symbol* Binary::object(std::uint64_t address) {
  read_symbols();
  return objects_.find(address);
}

std::string Binary::origin_of(const Symbol& symbol) {
  if (symbol.binding != Symbol::Binding::local) return "";
  const bool is_object = objects_.find(symbol.address) == &symbol;
  const std::vector<const Symbol*> namesakes = (is_object ? objects_ : *functions_).named_like(symbol);
  if (namesakes.size() < 2) return "";
  const auto alike = [&](const auto& describe) {
    std::vector<const Symbol*> found = namesakes;
    std::erase_if(found, [&](const Symbol* other) { return describe(*other) != describe(symbol); });
    return found;
  };
  // The symbol table has only the base name of each file. The debug information is opened if that is not enough.
  const auto base = [](const Symbol& one) { return std::string_view(one.unit); };
  if (*symbol.unit != '\0' && alike(base).size() == 1) return symbol.unit;
  const bool described = !is_object && file_ && (debug_file_ ? debug_file_ : file_)->has_debug_info();
  const auto path = [&](const Symbol& one) {
    const std::string_view whole = described ? debug_info()->unit_path(one.address) : "";
    return whole.empty() ? base(one) : debug_info()->within_project(whole);
  };
  const std::vector<const Symbol*> same = alike(path);
  if (same.size() == 1 && !path(symbol).empty()) return std::string(path(symbol));
  return fmt::format("{}#{}", path(symbol), std::find(same.begin(), same.end(), &symbol) - same.begin() + 1);
}

const std::vector<CodeLoop>* Binary::loops(const Symbol& function) {
  if (file() == nullptr || file_->x86_bits() == 0) return nullptr;
  const auto [entry, added] = loops_.try_emplace(&function);
  if (added) entry->second = find_loops(file_->bytes_at(function.address, function.size), file_->x86_bits());
  return &entry->second;
}

void Binary::keep_in(BinaryCache& cache) {
  const std::string id = kept_id();
  const KeptPart part = identity_.kind == BinaryKind::kernel ? KeptPart::kernel_symbols
                        : identity_.kind == BinaryKind::vdso ? KeptPart::vdso
                                                             : KeptPart::program;
  if (id.empty() || !cache.enabled() || cache.renew(id, part)) return;
  if (part == KeptPart::kernel_symbols) {
    const KernelSymbols& running = owner_.kernel_listing(running_kernel_listing);
    if (running.address_of(identity_.anchor) != 0) cache.keep(id, part, running.without_modules(), name_);
  }
  if (file() == nullptr) return;
  cache.keep(id, part, file_->image(), identity_.path);
  if (!file_->has_debug_info() && !debug_file_) open_debug_file();
  if (debug_file_ && cache.enabled() && !debug_file_->path().starts_with(system_debug_folder))
    cache.keep(id, KeptPart::debug_file, debug_file_->image(), debug_file_->path());
}

Binaries::Binaries(std::vector<std::string> folders) : folders_(std::move(folders)), kernel_(running_kernel()) {
  binaries_.emplace_back(*this, BinaryIdentity{.path = "[unknown]"});
}

Binaries::~Binaries() = default;

BinaryId Binaries::add(const BinaryIdentity& identity) {
  const auto [entry, added] = ids_.try_emplace(identity, binaries_.size());
  if (added && binaries_.size() > UINT16_MAX)
    bad_input("the profiles map more than the limit of {} binaries", UINT16_MAX);
  if (added) binaries_.emplace_back(*this, identity);
  return entry->second;
}

KernelSymbols& Binaries::kernel_listing(const std::string& path) {
  std::unique_ptr<KernelSymbols>& listing = kernel_listings_[path];
  if (!listing) listing = std::make_unique<KernelSymbols>(path);
  return *listing;
}

const std::string& Binaries::demangled(std::string_view raw_name) {
  const auto [entry, added] = demangled_.try_emplace(raw_name.data());
  if (added) entry->second = demangle(raw_name);
  return entry->second;
}

std::vector<std::string> Binaries::notes() const {
  constexpr std::size_t most_named = 3;
  // In the order of Trouble.
  constexpr std::array texts{
      "changed since the recording (the build ID differs, or without one the checksum), so no symbols are taken from "
      "it. Give the folder of the recorded build with --binaries",
      "changed since the recording (it is newer than the profile, which has no build ID for it), so no symbols are "
      "taken from it. Give the folder of the recorded build with --binaries",
      "not found on this machine, so it has no symbols. Give its folder with --binaries",
      "the profile has no build ID to check it against; if it was rebuilt since, its names are wrong",
      "no debug information, so no source lines. Build with -g, or install the debug package",
      "its debug information is damaged or in a form that libdw cannot read, so it has no source lines",
      "this part of the split debug information cannot be read, so inlining and fields are not known there. Put the "
      ".dwo files where they were built; a .dwp takes libdw 0.191",
      "recorded under another kernel or boot, so it has no symbols",
      "the kernel hides its addresses (kernel.kptr_restrict), so it has no symbols. Record and report as root"};
  std::vector<std::string> notes;
  for (const auto& [trouble, sorted] : troubles_) {
    const std::vector<std::string> names(sorted.begin(), sorted.end());
    const std::size_t named = trouble <= Trouble::newer ? names.size() : std::min(names.size(), most_named);
    const std::string more = named < names.size() ? fmt::format(" and {} more", names.size() - named) : "";
    notes.push_back(join({names.data(), named}, ", ") + more + ": " + texts[static_cast<int>(trouble)]);
  }
  return notes;
}

}  // namespace pmukit
