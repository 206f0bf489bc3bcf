#include "pmukit/tools/profile/reduction.hpp"

#include <algorithm>
#include <numeric>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/hash_tables.hpp"

namespace pmukit {
namespace {

constexpr int event_bits = 12;
static_assert(bit(event_bits) >= ProfileHeader::max_events);

enum SortOrder : std::size_t { by_share, by_samples, by_period, by_weight, by_mean, by_hitm, by_key };

std::size_t parse_order(const std::string& text) {
  return parse_choice(text, "--sort", {"share", "samples", "period", "weight", "mean", "hitm", "key"});
}

std::size_t event_of(const Tally::Row& row) { return row.key[0] & low_bits(event_bits); }

Totals totals_of(const Tally::Row& row) { return {row.samples, row.period, row.weight, row.hitm, row.stores}; }

/// The place of each label in alphabetical order. Their numbers depend on which thread met them first.
std::vector<std::uint32_t> alphabetical_ranks(const std::deque<Label>& labels) {
  std::vector<std::uint32_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  const auto fields = [&](std::uint32_t index) {
    const Label& label = labels[index];
    return std::tie(label.file, label.line, label.text, label.dso);
  };
  std::sort(order.begin(), order.end(), [&](std::uint32_t a, std::uint32_t b) { return fields(a) < fields(b); });
  std::vector<std::uint32_t> ranks(labels.size());
  for (std::size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return ranks;
}

}  // namespace

Totals& Totals::operator+=(const Totals& other) {
  samples += other.samples;
  period += other.period;
  weight += other.weight;
  hitm += other.hitm;
  stores += other.stores;
  return *this;
}

double ReducedEvent::measure(const Totals& part) const {
  return static_cast<double>(has_latency() ? part.weight : totals.period != 0 ? part.period : part.samples);
}

/// What one thread needs for one file.
struct alignas(64) Reduction::Worker {
  Worker(Reduction& owner, const Profile& profile, WordMap<std::uint32_t>& all_threads)
      : owner(owner),
        first_event(profile.first_event()),
        events(profile.file().header().events.size()),
        by_number(owner.keys_.size() == 1 && owner.keys_[0].bits() < 32 && events <= few_events),
        filter(owner.options_.choice, profile, owner.vocabulary_),
        all_threads(all_threads) {
    for (const Key& key : owner.keys_) readers.emplace_back(key, profile, owner.vocabulary_);
  }

  void count(std::vector<Sample>& samples, Tally& tally) {
    filter.apply(samples);
    if (owner.counts_threads_ && !owner.tally_) number_threads(samples);
    tally.add(by_number ? rows_by_number(samples, tally) : rows_by_key(samples, tally), samples, threads);
  }

  /// Where the one key has small numbers for values, an array stands before the tally's hash table.
  std::span<const std::uint32_t> rows_by_number(std::span<const Sample> samples, Tally& tally) {
    const auto values = readers[0].read(samples);
    rows.resize(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const std::size_t number = values[i] * events + samples[i].event;
      if (number >= known_rows.size()) known_rows.resize(2 * number + 1, not_known);
      if (known_rows[number] == not_known) {
        const RowKey key{(first_event + samples[i].event) | values[i] << owner.places_[0].shift};
        known_rows[number] = tally.rows_for({&key, 1})[0];
      }
      rows[i] = known_rows[number];
    }
    return rows;
  }

  std::span<const std::uint32_t> rows_by_key(std::span<const Sample> samples, Tally& tally) {
    keys.resize(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) keys[i] = {first_event + samples[i].event};
    for (std::size_t key = 0; key < readers.size(); ++key) {
      const Place place = owner.places_[key];
      const auto values = readers[key].read(samples);
      for (std::size_t i = 0; i < values.size(); ++i) keys[i][place.word] |= values[i] << place.shift;
    }
    return tally.rows_for(keys);
  }

  void number_threads(const std::vector<Sample>& samples) {
    threads.resize(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const std::uint32_t tid = samples[i].tid;
      threads[i] = i > 0 && samples[i - 1].tid == tid ? threads[i - 1] : number_of(tid);
    }
  }

  std::uint32_t number_of(std::uint32_t tid) {
    auto [entry, added] = known_threads.try_emplace(tid);
    if (added) {
      const auto lock = owner.profiles().lock();
      entry.value() = all_threads.try_emplace(tid, all_threads.size()).first->second;
    }
    return entry->second;
  }

  static constexpr std::size_t few_events = 8;
  static constexpr std::uint32_t not_known = Tally::no_row - 1;

  Reduction& owner;
  std::size_t first_event;
  std::size_t events;
  bool by_number;
  SampleFilter filter;
  std::vector<KeyReader> readers;
  WordMap<std::uint32_t>& all_threads;
  WordMap<std::uint32_t> known_threads;
  std::vector<RowKey> keys;
  std::vector<std::uint32_t> known_rows, rows, threads;
};

Reduction::Reduction(Profiles& profiles, ReportOptions options)
    : options_(std::move(options)), vocabulary_(profiles), keys_(parse_keys(options_.by)) {
  parse_order(options_.sort);
  place_keys();
  bool weighted = false;
  for (const std::size_t index : options_.choice.chosen_events(profiles)) {
    const Profiles::Event& event = profiles.events()[index];
    events_.push_back({index, event.name, event.recorded});
    weighted = weighted || event.recorded->weighted();
  }
  if (options_.choice.min_latency != 0 && !weighted) bad_input("--min-latency needs samples with latencies");
  const bool latencies = weighted && options_.percentiles;
  tally_ = count({latencies, options_.top != 0}, {});
  total_events();
  link_events();
  rank();
  if (latencies && !tally_->has_latencies()) recount_latencies();
}

void Reduction::place_keys() {
  for (const Key& key : keys_) {
    key.check(profiles());
    counts_threads_ = counts_threads_ || key.is_data_address() || key.kind == Key::Kind::symbol;
  }
  if (std::any_of(keys_.begin(), keys_.end(), [](const Key& key) { return key.is_data_address(); })) {
    keys_.push_back({Key::Kind::address_space});
  }
  std::array<int, std::tuple_size_v<RowKey>> used{event_bits};
  for (const Key& key : keys_) {
    auto* const word = std::find_if(used.begin(), used.end(), [&](int bits) { return bits + key.bits() <= 64; });
    if (word == used.end()) bad_input("too many keys are combined; leave out '{}' or one before it", key.name());
    places_.push_back({static_cast<int>(word - used.begin()), std::exchange(*word, *word + key.bits())});
  }
}

std::unique_ptr<Tally> Reduction::count(const Tally::Settings& settings, const std::vector<RowKey>& first_rows) {
  std::vector<std::unique_ptr<Tally>> tallies(worker_count());
  for (auto& tally : tallies) {
    tally = std::make_unique<Tally>(settings);
    for (const RowKey& key : first_rows) tally->add_empty(key);
  }
  WordMap<std::uint32_t> threads;
  for (const Profile& profile : profiles().files()) {
    std::deque<Worker> workers;
    while (workers.size() < tallies.size()) workers.emplace_back(*this, profile, threads);
    profile.file().for_each_chunk(workers.size(), [&](std::size_t worker, std::size_t /*chunk*/, auto& samples) {
      workers[worker].count(samples, *tallies[worker]);
    });
  }
  for (; tallies.size() > 1; tallies.pop_back()) tallies[0]->absorb(std::move(tallies.back()));
  return std::move(tallies[0]);
}

void Reduction::total_events() {
  std::vector<Totals> totals(profiles().events().size());
  for (RowId row = 0; row < tally_->size(); ++row) {
    totals[event_of(tally_->row(row))] += totals_of(tally_->row(row));
  }
  for (ReducedEvent& event : events_) event.totals = totals[event.index];
}

RowKey Reduction::key_of(RowId row, const ReducedEvent& event) const {
  RowKey key = tally_->row(row).key;
  key[0] = (key[0] & ~low_bits(event_bits)) | event.index;
  return key;
}

void Reduction::link_events() {
  constexpr RowId batch = 512;
  std::vector<const ReducedEvent*> active;
  for (const ReducedEvent& event : events_) {
    if (event.totals.samples != 0) active.push_back(&event);
  }
  if (active.size() < 2) return;
  next_part_.assign(tally_->size(), Tally::no_row);
  follows_.assign(tally_->size(), false);
  std::vector<RowId> open;
  std::vector<RowKey> keys;
  for (RowId first = 0; first < tally_->size(); first += batch) {
    open.resize(std::min(batch, tally_->size() - first));
    std::iota(open.begin(), open.end(), first);
    for (const ReducedEvent* event : active) {
      std::erase_if(open, [&](RowId row) { return follows_[row] || event_of(tally_->row(row)) == event->index; });
      keys.clear();
      for (const RowId row : open) keys.push_back(key_of(row, *event));
      const auto leaders = tally_->find_all(keys);
      for (std::size_t i = 0; i < open.size(); ++i) {
        if (leaders[i] == Tally::no_row) continue;
        follows_[open[i]] = true;
        next_part_[open[i]] = std::exchange(next_part_[leaders[i]], open[i]);
      }
    }
  }
}

std::optional<Reduction::RowId> Reduction::part_of(RowId row, const ReducedEvent& event) const {
  for (; row != Tally::no_row; row = next_part_.empty() ? Tally::no_row : next_part_[row]) {
    if (event_of(tally_->row(row)) == event.index) return row;
  }
  return std::nullopt;
}

void Reduction::prefetch(std::span<const RowId> rows) const {
  tally_->prefetch(rows);
  if (next_part_.empty()) return;
  std::vector<RowId> seconds;
  for (const RowId row : rows) seconds.push_back(next_part_[row]);
  std::erase(seconds, Tally::no_row);
  tally_->prefetch(seconds);
}

double Reduction::score(RowId row, std::size_t order) const {
  if (order == by_key) return 0;
  if (order == by_share) {
    const auto add = [&](double sum, const ReducedEvent& event) { return sum + event.share(totals(row, event)); };
    return std::accumulate(events_.begin(), events_.end(), 0.0, add);
  }
  Totals sum;
  for (const ReducedEvent& event : events_) {
    if (order != by_mean || event.has_latency()) sum += totals(row, event);
  }
  if (order == by_mean) return static_cast<double>(sum.weight) / std::max(static_cast<double>(sum.samples), 1.0);
  return static_cast<double>(
      std::array<std::uint64_t, by_key>{0, sum.samples, sum.period, sum.weight, 0, sum.hitm}[order]);
}

void Reduction::rank() {
  struct Entry {
    double score;
    std::uint64_t first_key;
    RowId row;
  };
  const std::vector<std::uint32_t> ranks = alphabetical_ranks(vocabulary_.labels());
  const auto ordinal = [&](RowId row, std::size_t key) -> std::uint64_t {
    return keys_[key].is_named() ? ranks[value(row, key)] : value(row, key);
  };
  const std::size_t order = parse_order(options_.sort);
  std::vector<Entry> entries;
  entries.reserve(tally_->size());
  for (RowId row = 0; row < tally_->size(); ++row) {
    const RowId ahead = next_part_.empty() ? Tally::no_row : next_part_[std::min(row + 16, tally_->size() - 1)];
    if (ahead != Tally::no_row && order != by_key) __builtin_prefetch(&tally_->row(ahead));
    if (leads(row)) entries.push_back({score(row, order), keys_.empty() ? 0 : ordinal(row, 0), row});
  }
  const auto before = [&](const Entry& a, const Entry& b) {
    if (a.score != b.score) return a.score > b.score;
    if (a.first_key != b.first_key) return a.first_key < b.first_key;
    std::size_t key = 1;
    while (key < keys_.size() && ordinal(a.row, key) == ordinal(b.row, key)) ++key;
    return key < keys_.size() && ordinal(a.row, key) < ordinal(b.row, key);
  };
  distinct_rows_ = entries.size();
  if (options_.top != 0 && options_.top < entries.size()) {
    std::nth_element(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(options_.top), entries.end(),
                     before);
    entries.resize(options_.top);
  }
  sort_in_parallel(std::span(entries), before);
  for (const Entry& entry : entries) ranked_.push_back(entry.row);
}

void Reduction::recount_latencies() {
  std::vector<RowKey> shown;
  for (const RowId row : ranked_) {
    for (const ReducedEvent& event : events_) {
      if (part_of(row, event)) shown.push_back(key_of(row, event));
    }
  }
  recount_ = count({.latencies = true, .closed = true}, shown);
}

std::vector<Reduction::RowId> Reduction::contended(std::size_t most) const {
  struct Entry {
    Totals totals;
    RowId row;
  };
  std::vector<Entry> entries;
  for (RowId row = 0; row < tally_->size(); ++row) {
    const Totals sum = leads(row) ? totals(row) : Totals{};
    if (sum.hitm + sum.stores > 0 && threads(row) > 1) entries.push_back({sum, row});
  }
  const auto heat = [&](const Entry& entry) {
    return std::tuple(entry.totals.hitm, entry.totals.weight, entry.totals.samples, ~value(entry.row, 0));
  };
  const auto end = entries.begin() + static_cast<std::ptrdiff_t>(std::min(most, entries.size()));
  std::partial_sort(entries.begin(), end, entries.end(),
                    [&](const Entry& a, const Entry& b) { return heat(b) < heat(a); });
  std::vector<RowId> rows;
  std::transform(entries.begin(), end, std::back_inserter(rows), [](const Entry& entry) { return entry.row; });
  return rows;
}

std::uint64_t Reduction::value(RowId row, std::size_t key) const {
  return tally_->row(row).key[places_[key].word] >> places_[key].shift & low_bits(keys_[key].bits());
}

Label Reduction::label(RowId row, std::size_t key) {
  // Only an address is looked up anew.
  const auto lock = keys_[key].is_code_address() ? profiles().lock() : std::unique_lock<std::mutex>();
  return vocabulary_.label(keys_[key], value(row, key));
}

Totals Reduction::totals(RowId row, const ReducedEvent& event) const {
  const auto part = part_of(row, event);
  return part ? totals_of(tally_->row(*part)) : Totals{};
}

Totals Reduction::totals(RowId row) const {
  Totals sum;
  for (const ReducedEvent& event : events_) sum += totals(row, event);
  return sum;
}

std::size_t Reduction::threads(RowId row) const {
  if (events_.size() == 1) return tally_->threads({&row, 1});
  std::vector<RowId> parts;
  for (const ReducedEvent& event : events_) {
    if (const auto part = part_of(row, event)) parts.push_back(*part);
  }
  return tally_->threads(parts);
}

Distribution Reduction::latencies(RowId row, const ReducedEvent& event) const {
  const Tally& tally = recount_ ? *recount_ : *tally_;
  const auto part = recount_ ? recount_->find(key_of(row, event)) : part_of(row, event);
  return part && tally.has_latencies() ? tally.latencies(*part) : Distribution{};
}

}  // namespace pmukit
