#include "pmukit/tools/profile/tally.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "pmukit/tools/profile/hash_tables.hpp"

namespace pmukit {
namespace {

constexpr std::size_t first_slots = 1024;
/// Beyond so many rows, they no longer fit a core's cache.
constexpr std::size_t cached_rows = 8192;
constexpr std::size_t lookahead = 12;
constexpr std::size_t map_node_bytes = 64;
constexpr std::uint32_t masked_threads = 64;

template <typename Counts, typename Visit>
void visit_counts_of(const Counts& counts, std::uint32_t row, Visit visit) {
  for (auto entry = counts.lower_bound({row, 0}); entry != counts.end() && entry->first.first == row; ++entry) {
    visit(entry->first.second, entry->second);
  }
}

}  // namespace

Tally::Tally(const Settings& settings) : settings_(settings) { resize(first_slots); }

inline std::uint32_t Tally::hash_of(const RowKey& key) {
  return WordHash()(key[0] + key[1] * 0xc2b2ae3d27d4eb4f + key[2] * 0x165667b19e3779f9 + key[3] * 0xd6e8feb86659fd93);
}

inline Tally::Slot& Tally::slot_of(const RowKey& key, std::uint32_t hash) const {
  for (std::size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.row_after == 0) return slot;
    if (slot.hash != hash) continue;
    const RowKey& held = rows_[slot.row_after - 1].key;
    if (((held[0] ^ key[0]) | (held[1] ^ key[1]) | (held[2] ^ key[2]) | (held[3] ^ key[3])) == 0) return slot;
  }
}

std::uint32_t Tally::find_or_add(const RowKey& key, std::uint32_t hash) {
  Slot& slot = slot_of(key, hash);
  if (slot.row_after != 0) return slot.row_after - 1;
  const std::uint32_t index = rows_.grow();
  rows_[index].key = key;
  slot = {hash, index + 1};
  if (rows_.size() > slots_.size() / 2) resize(slots_.size() * 2);
  return index;
}

void Tally::add_empty(const RowKey& key) { find_or_add(key, hash_of(key)); }

void Tally::resize(std::size_t slots) {
  const auto old_pages = std::exchange(slot_pages_, allocate_pages(slots * sizeof(Slot)));
  for (const Slot& slot : std::exchange(slots_, {static_cast<Slot*>(slot_pages_.get()), slots})) {
    if (slot.row_after == 0) continue;
    std::size_t at = slot.hash & (slots - 1);
    while (slots_[at].row_after != 0) at = (at + 1) & (slots - 1);
    slots_[at] = slot;
  }
}

std::optional<std::uint32_t> Tally::find(const RowKey& key) const {
  const std::uint32_t after = slot_of(key, hash_of(key)).row_after;
  return after != 0 ? std::optional(after - 1) : std::nullopt;
}

// A slot leads to a row and that to a block, so each is fetched some samples after the one before it.
inline void Tally::prefetch(std::size_t next) const {
  const auto slot_at = [&](std::size_t steps) -> const Slot& {
    return slots_[hashes_[next + steps * lookahead] & (slots_.size() - 1)];
  };
  __builtin_prefetch(&slot_at(3));
  if (const std::uint32_t after = slot_at(2).row_after) {
    __builtin_prefetch(&rows_[after - 1]);
    __builtin_prefetch(&rows_[after - 1].listed);
  }
  if (!settings_.latencies || slot_at(1).row_after == 0) return;
  const Row& row = rows_[slot_at(1).row_after - 1];
  if (row.listed - 1 < most_listed) __builtin_prefetch(&blocks_[row.latencies]);
}

inline void Tally::add_latency(std::uint32_t index, std::uint64_t latency, std::uint64_t count) {
  const Row& row = rows_[index];
  if (row.listed != in_histogram || latency >= short_latencies) return add_rare_latency(index, latency, count);
  histograms_[row.latencies][latency] += count;
}

void Tally::add(std::span<const RowKey> keys, std::span<const Sample> samples, std::span<const std::uint32_t> threads) {
  hashes_.resize(keys.size() + 3 * lookahead);
  std::transform(keys.begin(), keys.end(), hashes_.begin(), [](const RowKey& key) { return hash_of(key); });
  const bool large = rows_.size() > cached_rows;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (large) prefetch(i);
    const std::uint32_t after = slot_of(keys[i], hashes_[i]).row_after;
    if (after == 0 && settings_.closed) continue;
    const std::uint32_t index = after != 0 ? after - 1 : find_or_add(keys[i], hashes_[i]);
    const Sample& sample = samples[i];
    Row& row = rows_[index];
    ++row.samples;
    row.period += sample.period;
    row.weight += sample.weight;
    row.hitm += sample.source.modified_elsewhere() ? 1 : 0;
    row.stores += sample.source.store() ? 1 : 0;
    if (settings_.latencies && sample.weight != 0) add_latency(index, sample.weight, 1);
    if (threads.empty()) continue;
    if (threads[i] < masked_threads) {
      row.threads |= std::uint64_t{1} << threads[i];
    } else {
      later_threads_.try_emplace({index, threads[i]});
    }
  }
  if (blocks_.bytes() + histograms_.bytes() + long_latencies_.size() * map_node_bytes > settings_.latency_bytes) {
    drop_latencies();
  }
}

template <typename Visit>
void Tally::visit_short(const Row& row, Visit visit) const {
  if (row.listed == in_histogram) {
    const Histogram& histogram = histograms_[row.latencies];
    for (std::uint32_t latency = 0; latency < short_latencies; ++latency) {
      if (histogram[latency] != 0) visit(latency, histogram[latency]);
    }
    return;
  }
  for (std::uint32_t left = row.listed, block = row.latencies; left-- > 0;) {
    visit(blocks_[block].values[left % block_latencies], 1);
    if (left % block_latencies == 0) block = blocks_[block].previous;
  }
}

void Tally::add_rare_latency(std::uint32_t index, std::uint64_t latency, std::uint64_t count) {
  if (latency >= short_latencies) {
    long_latencies_[{index, latency}] += count;
    return;
  }
  Row& row = rows_[index];
  if (row.listed + count > most_listed) {
    const std::uint32_t place = histograms_.grow();
    Histogram& histogram = histograms_[place];
    visit_short(row, [&](std::uint32_t listed, std::uint32_t /*one*/) { ++histogram[listed]; });
    histogram[latency] += count;
    row.latencies = place;
    row.listed = in_histogram;
    return;
  }
  for (; count > 0; --count) {
    if (row.listed % block_latencies == 0) {
      const std::uint32_t block = blocks_.grow();
      blocks_[block].previous = std::exchange(row.latencies, block);
    }
    blocks_[row.latencies].values[row.listed++ % block_latencies] = latency;
  }
}

void Tally::drop_latencies() {
  settings_.latencies = false;
  blocks_ = {};
  histograms_ = {};
  long_latencies_.clear();
}

void Tally::absorb(const Tally& other) {
  if (!other.settings_.latencies) drop_latencies();
  hashes_.assign(other.size() + 3 * lookahead, 0);
  for (std::uint32_t theirs = 0; theirs < other.size(); ++theirs) hashes_[theirs] = hash_of(other.rows_[theirs].key);
  std::vector<std::uint32_t> ours(other.size());
  for (std::uint32_t theirs = 0; theirs < other.size(); ++theirs) {
    prefetch(theirs);
    const Row& from = other.rows_[theirs];
    const std::uint32_t index = ours[theirs] = find_or_add(from.key, hashes_[theirs]);
    Row& row = rows_[index];
    row.samples += from.samples;
    row.period += from.period;
    row.weight += from.weight;
    row.threads |= from.threads;
    row.hitm += from.hitm;
    row.stores += from.stores;
    if (!settings_.latencies) continue;
    other.visit_short(from, [&](std::uint32_t latency, std::uint32_t count) { add_latency(index, latency, count); });
  }
  for (const auto& entry : other.later_threads_)
    later_threads_.try_emplace({ours[entry.first.first], entry.first.second});
  if (!settings_.latencies) return;
  for (const auto& [place, count] : other.long_latencies_) long_latencies_[{ours[place.first], place.second}] += count;
}

Distribution Tally::latencies(std::uint32_t index) const {
  Distribution found;
  const Row& row = rows_[index];
  found.counts.reserve(std::min<std::uint64_t>(row.samples, short_latencies));
  const auto note = [&](std::uint64_t latency, std::uint64_t count) { found.counts.emplace_back(latency, count); };
  visit_short(row, note);
  std::sort(found.counts.begin(), found.counts.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  visit_counts_of(long_latencies_, index, note);
  // Latencies of 0 are not kept, since events without latency have nothing else.
  if (const std::uint64_t zeros = row.samples - found.total()) found.counts.insert(found.counts.begin(), {0, zeros});
  return found;
}

std::size_t Tally::threads(std::span<const std::uint32_t> indexes) const {
  std::uint64_t mask = 0;
  std::set<std::uint64_t> later;
  for (const std::uint32_t index : indexes) {
    mask |= rows_[index].threads;
    visit_counts_of(later_threads_, index,
                    [&](std::uint64_t thread, std::uint64_t /*count*/) { later.insert(thread); });
  }
  return std::popcount(mask) + later.size();
}

}  // namespace pmukit
