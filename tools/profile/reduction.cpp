#include "pmukit/tools/profile/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pmukit/msr/field.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/code_locator.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

constexpr int event_bits = 12;
static_assert(bit(event_bits) >= ProfileHeader::max_events);

enum SortOrder : std::size_t { by_share, by_samples, by_period, by_weight, by_mean, by_hitm, by_key, by_difference };

std::size_t parse_order(const std::string& text) {
  return parse_choice(text, "--sort", {"share", "samples", "period", "weight", "mean", "hitm", "key", "difference"});
}

std::size_t event_of(const Tally::Row& row) { return row.key[0] & low_bits(event_bits); }

Totals totals_of(const Tally::Row& row) { return {row.samples, row.period, row.weight, row.hitm, row.stores}; }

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
  Worker(Reduction& owner, Counting counting, const Profile& profile, WordMap<std::uint32_t>& all_threads)
      : owner(owner),
        first_event(profile.first_event()),
        events(profile.file().header().events.size()),
        by_number(owner.keys_.size() == 1 && owner.keys_[0].bits() < 32 && events <= few_events),
        filter(owner.options_.choice, owner.profiles_, profile),
        all_threads(all_threads) {
    for (const Key& key : owner.keys_) readers.emplace_back(key, owner.profiles_, profile);
    if (counting == Counting::with_callers) locator.emplace(owner.profiles_, profile);
  }

  void count(std::vector<Sample>& samples, Tally& tally) {
    filter.apply(samples);
    if (locator) repeat_for_callers(samples, *locator);
    if (owner.counts_threads_ && !owner.tally_) number_threads(samples);
    if (!locator && !by_number) read_keys(samples, [](const Key& /*key*/) { return true; });
    tally.add(by_number && !locator ? rows_by_number(samples, tally) : tally.rows_for(keys), samples, threads);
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

  void put_values(std::size_t key, std::span<const std::uint64_t> values, std::vector<RowKey>& into) const {
    const Place place = owner.places_[key];
    for (std::size_t i = 0; i < values.size(); ++i) into[i][place.word] |= values[i] << place.shift;
  }

  template <typename Wanted>
  void read_keys(std::span<const Sample> samples, Wanted wanted) {
    keys.resize(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) keys[i] = {first_event + samples[i].event};
    for (std::size_t key = 0; key < readers.size(); ++key) {
      if (wanted(owner.keys_[key])) put_values(key, readers[key].read(samples), keys);
    }
  }

  /// Leaves a copy of each sample, and its key, for each row that its frames fall into. Recursion thus counts once.
  void repeat_for_callers(std::vector<Sample>& samples, CodeLocator& places) {
    read_keys(samples, [](const Key& key) { return !key.is_code(); });
    std::vector<CodePlace> frames;
    std::vector<RowKey> frame_keys;
    std::vector<std::size_t> starts{0};
    for (std::size_t i = 0; i < samples.size(); ++i) {
      frames.push_back(places.place_of(samples[i]));
      const auto lock = owner.profiles_.lock();
      const Stacks& stacks = owner.profiles_.stacks();
      for (Stacks::Path path = samples[i].callers; path != Stacks::empty; path = stacks.parent(path))
        frames.push_back({stacks.last(path)});
      frame_keys.resize(frames.size(), keys[i]);
      starts.push_back(frames.size());
    }
    for (std::size_t key = 0; key < readers.size(); ++key) {
      if (owner.keys_[key].is_code()) put_values(key, readers[key].read(frames), frame_keys);
    }
    keys.clear();
    std::vector<Sample> repeated;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      std::sort(frame_keys.data() + starts[i], frame_keys.data() + starts[i + 1]);
      std::unique_copy(frame_keys.data() + starts[i], frame_keys.data() + starts[i + 1], std::back_inserter(keys));
      repeated.resize(keys.size(), samples[i]);
    }
    samples = std::move(repeated);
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
  std::optional<CodeLocator> locator;  ///< Only if callers count too.
  WordMap<std::uint32_t>& all_threads;
  WordMap<std::uint32_t> known_threads;
  std::vector<RowKey> keys;
  std::vector<std::uint32_t> known_rows, rows, threads;
};

Reduction::Reduction(Profiles& profiles, ReportOptions options)
    : options_(std::move(options)), profiles_(profiles), keys_(parse_keys(options_.by)) {
  const std::size_t order = parse_order(options_.sort);
  if (options_.inclusive) check_inclusive();
  place_keys();
  choose_events();
  const auto any_event = [&](auto test) { return std::any_of(events_.begin(), events_.end(), test); };
  const bool weighted = any_event([](const ReducedEvent& event) { return event.recorded->weighted(); });
  if (options_.choice.min_latency != 0 && !weighted) bad_input("--min-latency needs samples with latencies");
  if (order == by_difference && !any_event([](const ReducedEvent& event) { return event.baseline.has_value(); }))
    bad_input("--sort difference needs two profiles of the same event");
  const bool latencies = weighted && options_.percentiles;
  tally_ = count(shown_counting(), {latencies, options_.top != 0}, {});
  if (options_.inclusive) own_tally_ = count(Counting::own_code, {}, {});
  profiles_.vocabulary().settle();
  total_events();
  link_events();
  rank();
  if (latencies && !tally_->has_latencies()) recount_latencies();
}

void Reduction::check_inclusive() const {
  const auto any_key = [&](auto test) { return std::any_of(keys_.begin(), keys_.end(), test); };
  const auto is_unfit = [](const Key& key) {
    return key.is_code_address() || key.needs_stacks() || key.kind == Key::Kind::written_in;
  };
  if (any_key(is_unfit) || !any_key([](const Key& key) { return key.is_code(); }))
    bad_input("--inclusive goes with the keys function, line, call-line, loop, file and dso");
  const auto has_stacks = [](const Profiles::Event& event) { return event.recorded->has(PERF_SAMPLE_CALLCHAIN); };
  if (std::none_of(profiles_.events().begin(), profiles_.events().end(), has_stacks))
    bad_input("--inclusive needs samples with call stacks. Record with --call-graph dwarf");
}

// An event without stacks has no inclusive shares, and one that samples no accesses has no fields. Their rows would
// look like any others, so they are left out.
void Reduction::choose_events() {
  std::vector<std::string> names;
  const std::vector<std::size_t> chosen = options_.choice.chosen_events(profiles_);
  for (const std::size_t index : chosen) {
    const Profiles::Event& event = profiles_.events()[index];
    if (key_index(Key::Kind::field) && !event.recorded->samples_accesses()) continue;
    if (options_.inclusive && !event.recorded->has(PERF_SAMPLE_CALLCHAIN)) continue;
    const auto first = std::find_if(events_.begin(), events_.end(), [&](const ReducedEvent& earlier) {
      return earlier.recorded->name == event.recorded->name &&
             profiles_.events()[earlier.index].profile != event.profile;
    });
    const auto baseline = first != events_.end() ? std::optional<std::size_t>(first - events_.begin()) : std::nullopt;
    events_.push_back({index, event.name, event.recorded, {}, baseline});
    names.push_back(event.name);
  }
  if (events_.empty()) {
    bad_input("none of the chosen events has {}", options_.inclusive
                                                      ? "call stacks, which --inclusive needs"
                                                      : "samples that point at an access, which the key 'field' needs");
  }
  if (events_.size() < chosen.size()) options_.choice.events = names;
}

std::optional<std::size_t> Reduction::key_index(Key::Kind kind) const {
  const auto found = std::find_if(keys_.begin(), keys_.end(), [&](const Key& key) { return key.kind == kind; });
  return found != keys_.end() ? std::optional<std::size_t>(found - keys_.begin()) : std::nullopt;
}

void Reduction::place_keys() {
  for (const Key& key : keys_) {
    key.prepare(profiles_);
    counts_threads_ = counts_threads_ || key.is_data();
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

std::unique_ptr<Tally> Reduction::count(Counting counting, const Tally::Settings& settings,
                                        const std::vector<RowKey>& first_rows) {
  std::vector<std::unique_ptr<Tally>> tallies(worker_count());
  for (auto& tally : tallies) {
    tally = std::make_unique<Tally>(settings);
    for (const RowKey& key : first_rows) tally->add_empty(key);
  }
  WordMap<std::uint32_t> threads;
  const Callers callers = counting == Counting::with_callers ? Callers::followed : options_.choice.callers(keys_);
  for (const Profile& profile : profiles().files()) {
    std::deque<Worker> workers;
    while (workers.size() < tallies.size()) workers.emplace_back(*this, counting, profile, threads);
    for_each_chunk(profiles_, profile, callers, [&](std::size_t worker, std::size_t /*chunk*/, auto& samples) {
      workers[worker].count(samples, *tallies[worker]);
    });
  }
  for (; tallies.size() > 1; tallies.pop_back()) tallies[0]->absorb(std::move(tallies.back()));
  return std::move(tallies[0]);
}

void Reduction::total_events() {
  std::vector<Totals> totals(profiles().events().size());
  const Tally& each_once = own_tally_ ? *own_tally_ : *tally_;
  for (RowId row = 0; row < each_once.size(); ++row)
    totals[event_of(each_once.row(row))] += totals_of(each_once.row(row));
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
  if (order == by_difference) {
    const auto add = [&](double sum, const ReducedEvent& event) {
      if (!event.baseline) return sum;
      const std::uint64_t whole = std::max<std::uint64_t>(events_[*event.baseline].totals.period, 1);
      return sum + std::abs(static_cast<double>(difference(row, event))) / static_cast<double>(whole);
    };
    return std::accumulate(events_.begin(), events_.end(), 0.0, add);
  }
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
  std::vector<std::vector<std::uint32_t>> ranks(keys_.size());
  for (std::size_t key = 0; key < keys_.size(); ++key) ranks[key] = profiles_.vocabulary().ranks(keys_[key]);
  const auto ordinal = [&](RowId row, std::size_t key) -> std::uint64_t {
    return ranks[key].empty() ? value(row, key) : ranks[key][value(row, key)];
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
  recount_ = count(shown_counting(), {.latencies = true, .closed = true}, shown);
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

std::uint64_t Reduction::value(RowId row, std::size_t key) const { return value_in(tally_->row(row).key, key); }

std::uint64_t Reduction::value_in(const RowKey& packed, std::size_t key) const {
  return packed[places_[key].word] >> places_[key].shift & low_bits(keys_[key].bits());
}

Label Reduction::label(RowId row, std::size_t key) const {
  // Only an address is looked up anew.
  const auto lock = keys_[key].is_code_address() ? profiles().lock() : std::unique_lock<std::mutex>();
  return profiles_.vocabulary().label(keys_[key], value(row, key));
}

Totals Reduction::totals(RowId row, const ReducedEvent& event) const {
  const auto part = part_of(row, event);
  return part ? totals_of(tally_->row(*part)) : Totals{};
}

Totals Reduction::own_totals(RowId row, const ReducedEvent& event) const {
  const auto own = own_tally_->find(key_of(row, event));
  return own ? totals_of(own_tally_->row(*own)) : Totals{};
}

Totals Reduction::totals_where(std::size_t key, std::uint64_t wanted, const ReducedEvent& event) const {
  const Tally& each_once = own_tally_ ? *own_tally_ : *tally_;
  Totals sum;
  for (RowId index = 0; index < each_once.size(); ++index) {
    const Tally::Row& row = each_once.row(index);
    if (event_of(row) == event.index && value_in(row.key, key) == wanted) sum += totals_of(row);
  }
  return sum;
}

std::int64_t Reduction::difference(RowId row, const ReducedEvent& event) const {
  if (!event.baseline) return 0;
  return static_cast<std::int64_t>(totals(row, event).period - totals(row, events_[*event.baseline]).period);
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
