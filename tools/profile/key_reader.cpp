#include <algorithm>

#include "pmukit/tools/profile/arena.hpp"
#include "pmukit/tools/profile/hash_tables.hpp"
#include "pmukit/tools/profile/keys.hpp"

namespace pmukit {
namespace key_cache {

constexpr int page_bits = 12;
constexpr std::size_t cached_ranges = 512;
/// Of pages, and of the addresses in binaries: a large array would fill memory with its elements.
constexpr std::size_t most_cached_data = 1 << 17;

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

/// The value of each CodePlace met so far. Unlike a library's table, it can fetch the entries of a whole batch before
/// the first is looked at, so that their cache misses overlap.
class PlaceValues {
 public:
  struct Entry {
    std::uint64_t place = 0;
    std::uint64_t value_after = 0;  ///< One past the value; 0 if the entry is free.
  };

  void prefetch(std::uint64_t place) const { __builtin_prefetch(&entries_[WordHash()(place) & (entries_.size() - 1)]); }

  Entry& find(std::uint64_t place) {
    for (std::size_t at = WordHash()(place);; ++at) {
      Entry& entry = entries_[at & (entries_.size() - 1)];
      if (entry.place == place || entry.value_after == 0) return entry;
    }
  }

  void add(std::uint64_t place, std::uint64_t value) {
    find(place) = {place, value + 1};
    if (++size_ < entries_.size() / 2) return;
    const std::size_t size = 2 * entries_.size();
    const auto old_pages = std::exchange(pages_, allocate_pages(size * sizeof(Entry)));
    for (const Entry& entry : std::exchange(entries_, {static_cast<Entry*>(pages_.get()), size})) {
      if (entry.value_after != 0) find(entry.place) = entry;
    }
  }

 private:
  static constexpr std::size_t first_size = 1 << 12;
  std::shared_ptr<void> pages_ = allocate_pages(first_size * sizeof(Entry));
  std::span<Entry> entries_{static_cast<Entry*>(pages_.get()), first_size};
  std::size_t size_ = 0;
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
  const std::uint64_t first = std::min(range.extent.first, page);
  const std::uint64_t last = std::max(range.extent.last, page + (1 << page_bits) - 1);
  std::tie(range.extent.first, range.extent.last) = std::tie(first, last);
  for (const auto& extent : profile.spaces().code_around(sample.pid, sample.address, sample.moment)) {
    const Profile::CodeRange code = profile.code_of(extent);
    Binary& binary = vocabulary.profiles().binaries()[code.binary];
    const std::uint64_t bias = extent.first - binary.address_of(extent.first - code.shift);
    if (!binary.overlaps(first - bias, last - first)) continue;
    range.extent.first = page;  // The heap may share a mapping with .bss.
    range.extent.last = page + (1 << page_bits) - 1;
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
  PlaceValues code_values;

  DataRange last_data;
  WordMap<DataRange> pages;
  WordMap<std::uint64_t> objects;  ///< By CodePlace.
  LevelCache levels;
  std::vector<std::size_t> misses;
};

KeyReader::KeyReader(const Key& key, const Profile& profile, Vocabulary& vocabulary)
    : key_(key), profile_(profile), vocabulary_(vocabulary), caches_(std::make_unique<Caches>()) {
  if (key.is_code()) caches_->code.resize(cached_ranges);
}

KeyReader::KeyReader(KeyReader&& other) noexcept = default;
KeyReader::~KeyReader() = default;

// A mapping lies in one segment, so one shift gives objdump's address for all of it.
Profile::CodeRange KeyReader::code_range(std::uint32_t pid, const Sample& sample) {
  Profile::CodeRange range = profile_.code_at(pid, sample.ip, sample.moment);
  if (key_.is_code_address() && range.extent.mapping != nullptr) {
    const auto lock = vocabulary_.profiles().lock();
    range.shift = sample.ip - vocabulary_.profiles().binaries()[range.binary].address_of(sample.ip - range.shift);
  }
  return range;
}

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
      if (!serves()) slot = code_range(pid, sample);
    }
    // The addresses of a guest or a hypervisor are not this machine's.
    const BinaryId binary = sample.mode() <= PERF_RECORD_MISC_USER ? range->binary : Binaries::unknown;
    values_[i] = CodePlace::of(binary, (sample.ip - range->shift) & -key_.bytes).word;
    caches.code_values.prefetch(values_[i]);
  }
  if (key_.is_code_address()) return;

  for (std::size_t i = 0; i < samples.size(); ++i) {
    const PlaceValues::Entry& entry = caches.code_values.find(values_[i]);
    if (entry.value_after != 0) {
      values_[i] = entry.value_after - 1;
    } else {
      caches.misses.push_back(i);
    }
  }
  if (caches.misses.empty()) return;
  const auto lock = vocabulary_.profiles().lock();
  for (const std::size_t i : caches.misses) {
    const std::uint64_t known = caches.code_values.find(values_[i]).value_after;
    const std::uint64_t value = known != 0 ? known - 1 : vocabulary_.code_value(key_, {values_[i]});
    if (known == 0) caches.code_values.add(values_[i], value);
    values_[i] = value;
  }
}

std::uint64_t KeyReader::symbol_of(const Sample& sample) {
  Caches& caches = *caches_;
  const auto serves = [&](const DataRange& range) {
    return range.pid == sample.pid && range.extent.holds(sample.address, sample.moment);
  };
  if (!serves(caches.last_data)) {
    if (caches.pages.size() > most_cached_data) caches.pages.clear();
    DataRange& cached = caches.pages[sample.address >> page_bits ^ std::uint64_t{sample.pid} << 40];
    if (!serves(cached)) {
      const auto lock = vocabulary_.profiles().lock();
      cached = find_data(profile_, vocabulary_, sample);
    }
    caches.last_data = cached;
  }
  const DataRange& range = caches.last_data;
  if (range.binary == Binaries::unknown) return range.unnamed;
  if (caches.objects.size() > most_cached_data) caches.objects.clear();
  auto [entry, added] = caches.objects.try_emplace(CodePlace::of(range.binary, sample.address - range.bias).word);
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
