#include <algorithm>

#include "pmukit/tools/profile/hash_tables.hpp"
#include "pmukit/tools/profile/keys.hpp"

namespace pmukit {
namespace key_cache {

constexpr int page_bits = 12;
constexpr std::size_t cached_ranges = 512;
constexpr std::size_t cached_pages = 1 << 14;

/// A profile holds few distinct data sources, so each is worked out about once.
class LevelCache {
 public:
  MemoryLevel of(DataSource source) {
    Slot& slot = slots_[WordHash()(source.word) % slots_.size()];
    if (slot.word != source.word) slot = {source.word, source.level()};
    return slot.level;
  }

 private:
  struct Slot {
    std::uint64_t word = 0;
    MemoryLevel level = MemoryLevel::unknown;
  };
  std::array<Slot, 4096> slots_;
};

/// Data addresses that lie in one binary's image, or in one other mapping.
struct DataRange {
  AddressSpaces::Extent extent;
  std::uint32_t pid = 0;
  BinaryId binary = Binaries::unknown;
  std::uint64_t bias = 0;     ///< An address minus this is the binary's own.
  std::uint64_t unnamed = 0;  ///< The value for an address that no symbol covers.
};

std::string mapping_label(const TaskChange* mapping, std::uint64_t address) {
  if (in_kernel_half(address)) return "[kernel]";
  if (mapping == nullptr) return "[unknown]";
  if (mapping->name.starts_with("//anon")) return "[anon]";
  return mapping->name.starts_with('[') ? mapping->name
                                        : "[" + mapping->name.substr(mapping->name.rfind('/') + 1) + "]";
}

// Not every recording has mappings of data, and .bss is anonymous anyway. So we go by where a binary's code lies.
DataRange find_data(const Profile& profile, Vocabulary& vocabulary, const Sample& sample) {
  DataRange range{profile.spaces().find(sample.pid, sample.address, sample.moment), sample.pid};
  const std::uint64_t page = sample.address >> page_bits << page_bits;
  range.extent.first = page;
  range.extent.last = page + (1 << page_bits) - 1;
  for (const auto& extent : profile.spaces().code_around(sample.pid, sample.address, sample.moment)) {
    const Profile::CodeRange code = profile.code_of(extent);
    Binary& binary = vocabulary.profiles().binaries()[code.binary];
    const std::uint64_t bias = extent.first - binary.address_of(extent.first - code.shift);
    if (!binary.overlaps(page - bias, 1 << page_bits)) continue;
    range.binary = code.binary;
    range.bias = bias;
    range.unnamed = vocabulary.intern({"[" + binary.name() + "]", binary.name()});
    return range;
  }
  range.unnamed = vocabulary.intern({mapping_label(range.extent.mapping, sample.address)});
  return range;
}

}  // namespace key_cache

using namespace key_cache;

struct KeyReader::Caches {
  std::vector<Profile::CodeRange> code;
  std::vector<DataRange> data;
  WordMap<std::uint64_t> values;  ///< By CodePlace.
  LevelCache levels;
  std::vector<std::size_t> misses;
};

KeyReader::KeyReader(const Key& key, const Profile& profile, Vocabulary& vocabulary)
    : key_(key), profile_(profile), vocabulary_(vocabulary), caches_(std::make_unique<Caches>()) {
  if (key.is_code()) caches_->code.resize(cached_ranges);
  if (key.kind == Key::Kind::symbol) caches_->data.resize(cached_pages);
}

KeyReader::KeyReader(KeyReader&& other) noexcept = default;
KeyReader::~KeyReader() = default;

void KeyReader::read_code(std::span<const Sample> samples) {
  Caches& caches = *caches_;
  const Profile::CodeRange* range = caches.code.data();
  caches.misses.clear();
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const Sample& sample = samples[i];
    const std::uint32_t pid = sample.mode() == PERF_RECORD_MISC_USER ? sample.pid : perf_data::no_id;
    const auto serves = [&] { return range->pid == pid && range->extent.holds(sample.ip, sample.moment); };
    if (!serves()) {
      Profile::CodeRange& slot =
          caches.code[WordHash()(sample.ip >> page_bits ^ std::uint64_t{pid} << 32) % cached_ranges];
      range = &slot;
      if (!serves()) slot = profile_.code_at(pid, sample.ip, sample.moment);
    }
    // The addresses of a guest or a hypervisor are not this machine's.
    const BinaryId binary = sample.mode() <= PERF_RECORD_MISC_USER ? range->binary : Binaries::unknown;
    values_[i] = CodePlace::of(binary, sample.ip - range->shift).word;
  }
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto found = caches.values.find(values_[i]);
    if (found != caches.values.end()) {
      values_[i] = found->second;
    } else {
      caches.misses.push_back(i);
    }
  }
  if (caches.misses.empty()) return;
  const auto lock = vocabulary_.profiles().lock();
  for (const std::size_t i : caches.misses) {
    auto [entry, added] = caches.values.try_emplace(values_[i]);
    if (added) entry.value() = vocabulary_.code_value(key_, {values_[i]});
    values_[i] = entry->second;
  }
}

std::uint64_t KeyReader::symbol_of(const Sample& sample) {
  DataRange& range =
      caches_->data[WordHash()(sample.address >> page_bits ^ std::uint64_t{sample.pid} << 40) % cached_pages];
  if (range.pid != sample.pid || !range.extent.holds(sample.address, sample.moment)) {
    const auto lock = vocabulary_.profiles().lock();
    range = find_data(profile_, vocabulary_, sample);
  }
  if (range.binary == Binaries::unknown) return range.unnamed;
  // A large array would fill the cache with its elements.
  constexpr std::size_t most_cached = 1 << 18;
  if (caches_->values.size() > most_cached) caches_->values.clear();
  auto [entry, added] = caches_->values.try_emplace(CodePlace::of(range.binary, sample.address - range.bias).word);
  if (added) {
    const auto lock = vocabulary_.profiles().lock();
    Binaries& binaries = vocabulary_.profiles().binaries();
    const Symbol* object = binaries[range.binary].object(sample.address - range.bias);
    entry.value() = object != nullptr
                        ? vocabulary_.intern({binaries.demangled(object->raw_name), binaries[range.binary].name()})
                        : range.unnamed;
  }
  return entry->second;
}

std::span<const std::uint64_t> KeyReader::read(std::span<const Sample> samples) {
  values_.resize(samples.size());
  const auto each = [&](auto value_of) { std::transform(samples.begin(), samples.end(), values_.begin(), value_of); };
  switch (key_.kind) {
    case Key::Kind::thread:
      each([](const Sample& sample) { return sample.tid; });
      break;
    case Key::Kind::process:
      each([](const Sample& sample) { return sample.pid; });
      break;
    case Key::Kind::address_space:
      each([](const Sample& s) { return s.address == 0 || in_kernel_half(s.address) ? perf_data::no_id : s.pid; });
      break;
    case Key::Kind::cpu:
      each([](const Sample& sample) { return sample.cpu; });
      break;
    case Key::Kind::source:
      each([&](const Sample& sample) { return static_cast<std::uint64_t>(caches_->levels.of(sample.source)); });
      break;
    case Key::Kind::snoop:
      each([](const Sample& sample) { return static_cast<std::uint64_t>(sample.source.snoop()); });
      break;
    case Key::Kind::tlb:
      each([](const Sample& sample) { return static_cast<std::uint64_t>(sample.source.tlb()); });
      break;
    case Key::Kind::node:
      each([&](const Sample& s) { return profile_.file().header().node_of(s.physical).value_or(perf_data::no_id); });
      break;
    case Key::Kind::symbol:
      each([&](const Sample& sample) { return symbol_of(sample); });
      break;
    case Key::Kind::address:
    case Key::Kind::cacheline:
    case Key::Kind::page:
      each([mask = -key_.bytes](const Sample& sample) { return sample.address & mask; });
      break;
    default:
      read_code(samples);
  }
  return values_;
}

}  // namespace pmukit
