#include "pmukit/tools/profile/key_reader.hpp"

#include <algorithm>

#include "pmukit/tools/profile/arena.hpp"
#include "pmukit/tools/profile/data_keys.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace key_cache {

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

/// A thread's name for some time, and the key's value for that.
struct TaskValue {
  TaskNames::Spell spell;
  std::uint64_t value = 0;
};

}  // namespace key_cache

struct KeyReader::Caches {
  Caches(const Key& key, Profiles& profiles, const Profile& profile)
      : locator(profiles, profile, key.is_code_address() ? CodeLocator::Gives::addresses : CodeLocator::Gives::offsets),
        data(key.kind, profiles, profile) {}

  /// Replaces CodePlaces with their values.
  void name_places(Key::Kind kind, Profiles& profiles, std::span<std::uint64_t> places) {
    misses.clear();
    for (std::size_t i = 0; i < places.size(); ++i) {
      const key_cache::PlaceValues::Entry& entry = code_values.find(places[i]);
      if (entry.value_after != 0) {
        places[i] = entry.value_after - 1;
      } else {
        misses.push_back(i);
      }
    }
    if (misses.empty()) return;
    const auto lock = profiles.lock();
    for (const std::size_t i : misses) {
      const std::uint64_t known = code_values.find(places[i]).value_after;
      const std::uint64_t value = known != 0 ? known - 1 : profiles.vocabulary().code_value(kind, CodePlace{places[i]});
      if (known == 0) code_values.add(places[i], value);
      places[i] = value;
    }
  }

  CodeLocator locator;
  key_cache::PlaceValues code_values;
  std::vector<std::size_t> misses;
  DataKeys data;
  key_cache::LevelCache levels;
  std::array<key_cache::TaskValue, 256> tasks;
};

KeyReader::KeyReader(const Key& key, Profiles& profiles, const Profile& profile)
    : key_(key), profiles_(profiles), profile_(profile), caches_(std::make_unique<Caches>(key, profiles, profile)) {}

KeyReader::KeyReader(KeyReader&& other) noexcept = default;
KeyReader::~KeyReader() = default;

void KeyReader::read_code(std::span<const Sample> samples) {
  Caches& caches = *caches_;
  const std::uint64_t mask = -key_.bytes;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    values_[i] = caches.locator.place_of(samples[i]).word & mask;
    caches.code_values.prefetch(values_[i]);
  }
  if (!key_.is_code_address()) caches.name_places(key_.kind, profiles_, values_);
}

void KeyReader::read_callers(std::span<const Sample> samples) {
  {
    const auto lock = profiles_.lock();
    // The last word of the empty path is a place in the unknown binary.
    for (std::size_t i = 0; i < samples.size(); ++i) values_[i] = profiles_.stacks().last(samples[i].callers);
  }
  caches_->name_places(Key::Kind::function, profiles_, values_);
}

void KeyReader::read_stacks(std::span<const Sample> samples) {
  read_code(samples);
  const auto lock = profiles_.lock();
  for (std::size_t i = 0; i < samples.size(); ++i)
    values_[i] = profiles_.vocabulary().stack_value(samples[i].callers, values_[i]);
}

void KeyReader::read_tasks(std::span<const Sample> samples) {
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::uint32_t id = key_.kind == Key::Kind::process ? samples[i].pid : samples[i].tid;
    const std::uint64_t moment = samples[i].moment;
    auto& [spell, value] = caches_->tasks[id % caches_->tasks.size()];
    if (spell.tid != id || moment < spell.from || moment > spell.until) {
      spell = profile_.task_names().at(id, moment);
      const auto lock = profiles_.lock();
      Vocabulary& vocabulary = profiles_.vocabulary();
      value = key_.is_task()       ? vocabulary.task_value(id, spell.name)
              : spell.name.empty() ? vocabulary.unknown(key_.kind)
                                   : vocabulary.intern(key_.kind, {{std::string(spell.name)}});
    }
    values_[i] = value;
  }
}

std::span<const std::uint64_t> KeyReader::read(std::span<const CodePlace> places) {
  values_.resize(places.size());
  std::transform(places.begin(), places.end(), values_.begin(), [](CodePlace place) { return place.word; });
  caches_->name_places(key_.kind, profiles_, values_);
  return values_;
}

std::span<const std::uint64_t> KeyReader::read(std::span<const Sample> samples) {
  values_.resize(samples.size());
  const auto each = [&](auto value_of) { std::transform(samples.begin(), samples.end(), values_.begin(), value_of); };
  switch (key_.kind) {
    case Key::Kind::caller:
      read_callers(samples);
      break;
    case Key::Kind::stack:
      read_stacks(samples);
      break;
    case Key::Kind::command:
    case Key::Kind::thread:
    case Key::Kind::process:
      read_tasks(samples);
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
      each([&](const Sample& sample) { return caches_->data.symbol_of(sample); });
      break;
    case Key::Kind::field:
      each([&](const Sample& sample) { return caches_->data.field_of(sample, caches_->locator); });
      break;
    case Key::Kind::allocation:
      each([&](const Sample& sample) { return caches_->data.allocation_of(sample); });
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
