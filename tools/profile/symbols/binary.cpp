#include "pmukit/tools/profile/symbols/binary.hpp"

#include <algorithm>
#include <boost/crc.hpp>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/pebs/perf_data/format.hpp"

namespace pmukit {
namespace {

using BinaryKind = BinaryIdentity::Kind;
constexpr std::string_view system_debug_folder = "/usr/lib/debug";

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

std::uint32_t checksum_of(std::string_view bytes) {
  boost::crc_32_type checksum;
  checksum.process_bytes(bytes.data(), bytes.size());
  return checksum.checksum();
}

}  // namespace

Binary::Binary(Binaries& owner, BinaryIdentity identity)
    : owner_(owner), identity_(std::move(identity)), name_(binary_name(identity_)) {}

ElfFile* Binary::file() {
  const bool is_elf = identity_.kind == BinaryKind::file || identity_.kind == BinaryKind::vdso;
  if (!std::exchange(opened_, true) && is_elf) open_file();
  return file_.get();
}

void Binary::open_file() {
  std::vector<std::string> paths;
  for (const std::string& folder : owner_.folders_) {
    paths.push_back(folder + identity_.path);
    paths.push_back(folder + "/" + name_);
  }
  paths.push_back(identity_.path);
  auto trouble = Binaries::Trouble::missing;
  for (const std::string& path : paths) {
    auto candidate = identity_.kind == BinaryKind::vdso ? ElfFile::vdso() : ElfFile::open(path);
    if (!candidate) continue;
    const std::string id = candidate->build_id();
    const bool unverified = identity_.build_id.empty() && !id.empty();
    if (unverified && identity_.foreign && &path == &paths.back()) continue;
    if (unverified || same_build(id, identity_.build_id)) {
      if (unverified && identity_.kind == BinaryKind::file)
        owner_.troubles_[Binaries::Trouble::unverified].push_back(path);
      file_ = std::move(candidate);
      return;
    }
    trouble = Binaries::Trouble::changed;
  }
  owner_.troubles_[trouble].push_back(identity_.path);
}

// The places that gdb looks in.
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
  for (const std::string& path : paths) {
    auto candidate = path != file_->path() ? ElfFile::open(path) : nullptr;
    if (!candidate) continue;
    if (id.empty() ? link && checksum_of(candidate->image()) == link->checksum : candidate->build_id() == id) {
      debug_file_ = std::move(candidate);
      return;
    }
  }
}

void Binary::use_kernel_symbols() {
  const bool same =
      identity_.build_id.empty() ? !identity_.foreign : same_build(identity_.build_id, owner_.kernel_.build_id);
  if (!same) return owner_.troubles_[Binaries::Trouble::other_kernel].push_back(name_);
  if (!owner_.kernel_symbols_) owner_.kernel_symbols_ = read_kallsyms(try_read_file("/proc/kallsyms").value_or(""));
  // The kernel lies elsewhere after each boot, and without the anchor we cannot tell where it lay.
  if (owner_.kernel_symbols_->empty() || identity_.anchor_at == 0) {
    return owner_.troubles_[Binaries::Trouble::hidden_kernel].push_back(name_);
  }
  shift_ = kernel_symbol_address(identity_.anchor) - identity_.anchor_at;
  if (shift_ != 0 && identity_.kind == BinaryKind::kernel_module) {
    return owner_.troubles_[Binaries::Trouble::other_kernel].push_back(name_);
  }
  functions_ = &*owner_.kernel_symbols_;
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
  if (!std::exchange(debug_info_read_, true) && file() != nullptr) {
    read_symbols();
    const ElfFile& source = debug_file_ ? *debug_file_ : *file_;
    if (source.has_debug_info()) {
      debug_info_ = std::make_unique<DebugInfo>(source.path());
    } else {
      owner_.troubles_[Binaries::Trouble::no_lines].push_back(name_);
    }
  }
  return debug_info_.get();
}

std::uint64_t Binary::address_of(std::uint64_t place) { return file() != nullptr ? file_->address_of(place) : place; }

bool Binary::overlaps(std::uint64_t address, std::uint64_t size) {
  return file() != nullptr && file_->overlaps(address, size);
}

const Symbol* Binary::function(std::uint64_t address) {
  read_symbols();
  return functions_->find(address + shift_);
}

const Symbol* Binary::object(std::uint64_t address) {
  read_symbols();
  return objects_.find(address);
}

SourceLine Binary::line(std::uint64_t address) {
  return debug_info() != nullptr ? debug_info_->line(address) : SourceLine{};
}

Inlining Binary::inlining(std::uint64_t address) {
  return debug_info() != nullptr ? debug_info_->inlining(address) : Inlining{};
}

const std::vector<CodeLoop>* Binary::loops(const Symbol& function) {
  if (file() == nullptr || file_->x86_bits() == 0) return nullptr;
  const auto [entry, added] = loops_.try_emplace(&function);
  if (added) entry->second = find_loops(file_->bytes_at(function.address, function.size), file_->x86_bits());
  return &entry->second;
}

Binaries::Binaries(std::vector<std::string> folders) : folders_(std::move(folders)), kernel_(running_kernel()) {
  binaries_.emplace_back(*this, BinaryIdentity{.path = "[unknown]"});
}

BinaryId Binaries::add(const BinaryIdentity& identity) {
  const auto [entry, added] = ids_.try_emplace(identity, binaries_.size());
  if (added && binaries_.size() > UINT16_MAX)
    bad_input("the profiles map more than the limit of {} binaries", UINT16_MAX);
  if (added) binaries_.emplace_back(*this, identity);
  return entry->second;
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
      "changed since the recording (the build ID differs), so no symbols are taken from it. Give the folder of the "
      "recorded build with --binaries",
      "not found on this machine, so it has no symbols. Give its folder with --binaries",
      "the profile has no build ID to check it against; if it was rebuilt since, its names are wrong",
      "no debug information, so no source lines. Build with -g, or install the debug package",

      "recorded under another kernel or boot, so it has no symbols",
      "the kernel hides its addresses (kernel.kptr_restrict), so it has no symbols. Record and report as root"};
  std::vector<std::string> notes;
  for (auto [trouble, names] : troubles_) {  // NOLINT(performance-for-range-copy): sorted below
    std::sort(names.begin(), names.end());
    const std::size_t named = trouble == Trouble::changed ? names.size() : std::min(names.size(), most_named);
    const std::string more = named < names.size() ? fmt::format(" and {} more", names.size() - named) : "";
    notes.push_back(join({names.data(), named}, ", ") + more + ": " + texts[static_cast<int>(trouble)]);
  }
  return notes;
}

}  // namespace pmukit
