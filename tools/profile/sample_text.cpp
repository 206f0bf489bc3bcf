#include "pmukit/tools/profile/sample_text.hpp"

#include <fmt/compile.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <numeric>

#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/tools/profile/hash_tables.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {
namespace {

/// Cuts a file's samples into batches that follow each other in time. It reads the chunks by their earliest samples,
/// so it holds back only those that overlap, however the recorder interleaved its CPUs.
class TimeBatches {
 public:
  TimeBatches(Profiles& profiles, const Profile& profile, Callers callers)
      : reader_(profiles, profile, callers), order_(profile.file().chunks().size()) {
    const PerfFile& file = profile.file();
    const auto earliest = [&](std::size_t chunk) { return file.chunks()[chunk].earliest; };
    std::iota(order_.begin(), order_.end(), 0);
    if (file.divisible()) {
      std::stable_sort(order_.begin(), order_.end(),
                       [&](std::size_t a, std::size_t b) { return earliest(a) < earliest(b); });
    }
    earliest_from_.assign(order_.size() + 1, UINT64_MAX);
    for (std::size_t i = order_.size(); i-- > 0;)
      earliest_from_[i] = std::min(earliest_from_[i + 1], earliest(order_[i]));
  }

  /// The batch is not sorted within itself. False after the last.
  bool next(std::vector<Sample>& batch) {
    constexpr std::size_t least_read = 8192;
    if (read_ == order_.size()) return false;
    batch.swap(held_);
    held_.clear();
    for (const std::size_t enough = batch.size() + std::max(least_read, batch.size());
         batch.size() < enough && read_ < order_.size();) {
      const std::vector<Sample>& samples = reader_.read(order_[read_++]);
      batch.insert(batch.end(), samples.begin(), samples.end());
    }
    std::size_t ready = 0;
    for (const Sample& sample : batch) {
      (sample.moment <= earliest_from_[read_] ? batch[ready++] : held_.emplace_back()) = sample;
    }
    batch.resize(ready);
    return true;
  }

 private:
  SampleReader reader_;
  std::vector<std::size_t> order_;
  std::vector<std::uint64_t> earliest_from_;
  std::size_t read_ = 0;
  std::vector<Sample> held_;
};

/// The columns that are wanted: those that some event has, and the keys.
struct TextColumns {
  std::uint64_t fields = 0;
  std::vector<Key> keys;
  bool simulated = false;
  bool shows_dso = false;

  [[nodiscard]] bool has(std::uint64_t field) const { return (fields & field) != 0; }
  [[nodiscard]] std::string header() const {
    std::string text = "event,time,pid,tid,cpu,ip,period";
    if (has(PERF_SAMPLE_ADDR)) text += ",address";
    if (has(PERF_SAMPLE_PHYS_ADDR)) text += ",physical";
    if (has(PERF_SAMPLE_WEIGHT_TYPE)) text += ",weight";
    if (has(PERF_SAMPLE_WEIGHT_STRUCT)) text += ",instruction_latency";
    if (has(PERF_SAMPLE_DATA_SRC)) text += ",operation,source,snoop,tlb,locked";
    for (const Key& key : keys) text.append(",").append(key.name());
    return text + (simulated ? ",simulated\n" : "\n");
  }
};

std::string csv_cell(std::string_view before, std::string_view text) {
  std::string cell(before);
  append_csv_text(cell, text);
  return cell;
}

/// Several times faster than std::to_chars: it makes eight digits at once. It may write up to 18 bytes.
char* write_hex(char* out, std::uint64_t value) {
  const int digits = (std::bit_width(value | 1) + 3) / 4;
  value <<= 64 - 4 * digits;
  std::array<std::uint64_t, 2> halves{value >> 32, value & UINT32_MAX};
  for (std::uint64_t& half : halves) {
    half = (half | half << 16) & 0x0000ffff0000ffff;
    half = (half | half << 8) & 0x00ff00ff00ff00ff;
    half = (half | half << 4) & 0x0f0f0f0f0f0f0f0f;
    const std::uint64_t letters = (half + 0x0606060606060606) >> 4 & 0x0101010101010101;
    half = __builtin_bswap64(half + 0x3030303030303030 + letters * ('a' - '9' - 1));
  }
  std::memcpy(std::copy_n("0x", 2, out), halves.data(), sizeof halves);
  return out + 2 + digits;
}

/// The text of recent values. Each value has one place, so a hit takes no search, and memory stays bounded.
class CellCache {
 public:
  template <typename Make>
  std::string_view get(std::uint64_t value, Make make) {
    auto& [held, text] = slots_[(value < slots_.size() ? value : WordHash()(value)) % slot_count];
    if (held != value || text.empty()) std::tie(held, text) = std::pair(value, make());
    return text;
  }

 private:
  static constexpr std::size_t slot_count = 1 << 14;
  std::vector<std::pair<std::uint64_t, std::string>> slots_{slot_count};
};

bool has_namesakes(const Key& key) {
  return key.needs_stacks() || (key.is_named() && key.kind != Key::Kind::dso && key.kind != Key::Kind::command);
}

/// One thread's way from samples to lines.
class alignas(64) SampleFormatter {
 public:
  SampleFormatter(const TextColumns& columns, const SampleChoice& choice, Profiles& profiles, const Profile& profile)
      : columns_(columns),
        events_(profile.file().header().events),
        profiles_(profiles),
        filter_(choice, profiles, profile) {
    for (std::size_t event = 0; event < events_.size(); ++event) {
      names_.push_back(csv_cell("", profiles.events()[profile.first_event() + event].name));
    }
    for (const Key& key : columns.keys) keys_.push_back({key, {key, profiles, profile}});
  }

  /// Lets the vocabulary meet the names of some samples. How one is spelled depends on which others there are.
  void meet_names(std::vector<Sample>& samples) {
    filter_.apply(samples);
    for (KeyColumn& column : keys_) {
      if (has_namesakes(column.key)) column.reader.read(samples);
    }
  }

  /// Valid until the next call.
  std::string_view format(std::vector<Sample>& samples) {
    filter_.apply(samples);
    order_.resize(samples.size());
    for (std::uint32_t i = 0; i < samples.size(); ++i) order_[i] = {samples[i].moment, i};
    std::stable_sort(order_.begin(), order_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    for (KeyColumn& column : keys_) column.values = column.reader.read(samples);
    size_ = 0;
    for (const auto& entry : order_) {
      add_fields(samples[entry.second]);
      for (KeyColumn& column : keys_) add(cell_of(column, column.values[entry.second]));
      add(columns_.simulated ? ",true\n" : "\n");
    }
    return {text_.data(), size_};
  }

 private:
  struct KeyColumn {
    Key key;
    KeyReader reader;
    std::span<const std::uint64_t> values;
    CellCache cells;
  };

  char* room_for(std::size_t bytes) {
    if (size_ + bytes > text_.size()) text_.resize(2 * (size_ + bytes));
    return text_.data() + size_;
  }

  void add(std::string_view text) {
    std::memcpy(room_for(text.size()), text.data(), text.size());
    size_ += text.size();
  }

  // A field that the sample's own event lacks stays empty.
  void add_fields(const Sample& sample) {
    constexpr std::size_t longest_numbers = 256;
    const ProfileEvent& event = events_[sample.event];
    add(names_[sample.event]);
    char* out = room_for(longest_numbers);
    const auto decimal = [&](bool known, std::uint64_t value) {
      *out++ = ',';
      if (known) out = fmt::format_to(out, FMT_COMPILE("{}"), value);
    };
    const auto address = [&](bool known, std::uint64_t value) {
      *out++ = ',';
      if (known) out = write_hex(out, value);
    };
    decimal(event.has(PERF_SAMPLE_TIME), sample.time);
    for (const std::uint32_t id : {sample.pid, sample.tid, sample.cpu}) decimal(id != perf_data::no_id, id);
    address(event.has(PERF_SAMPLE_IP), sample.ip);
    decimal(true, sample.period);
    if (columns_.has(PERF_SAMPLE_ADDR)) address(event.has(PERF_SAMPLE_ADDR), sample.address);
    if (columns_.has(PERF_SAMPLE_PHYS_ADDR)) address(sample.physical != 0, sample.physical);
    if (columns_.has(PERF_SAMPLE_WEIGHT_TYPE)) decimal(event.weighted(), sample.weight);
    if (columns_.has(PERF_SAMPLE_WEIGHT_STRUCT))
      decimal(event.has(PERF_SAMPLE_WEIGHT_STRUCT), sample.instruction_latency);
    size_ = out - text_.data();
    if (columns_.has(PERF_SAMPLE_DATA_SRC))
      add(event.has(PERF_SAMPLE_DATA_SRC) ? source_cells(sample.source) : ",,,,,");
  }

  std::string_view source_cells(DataSource source) {
    return sources_.get(source.word, [&] {
      const char* operation = source.store() ? "store" : (source.word & PERF_MEM_OP_LOAD) != 0 ? "load" : "";
      return fmt::format(",{},{},{},{},{}", operation, to_string(source.level()), to_string(source.snoop()),
                         to_string(source.tlb()), source.locked());
    });
  }

  std::string_view cell_of(KeyColumn& column, std::uint64_t value) {
    return column.cells.get(value, [&] {
      const auto lock = profiles_.lock();
      const Label label = profiles_.vocabulary().label(column.key, value);
      return csv_cell(",", columns_.shows_dso && column.key.is_code() ? label.text() : label.full_text());
    });
  }

  const TextColumns& columns_;
  const std::vector<ProfileEvent>& events_;
  Profiles& profiles_;
  SampleFilter filter_;
  std::vector<std::string> names_;
  std::vector<KeyColumn> keys_;
  CellCache sources_;
  std::vector<std::pair<std::uint64_t, std::uint32_t>> order_;
  std::string text_;
  std::size_t size_ = 0;
};

/// Threads take batches in turn, format them side by side, and write them in the same turn.
void write_in_order(TimeBatches& batches, std::deque<SampleFormatter>& formatters,
                    const std::function<void(std::string_view)>& sink) {
  std::mutex reading;
  std::mutex writing;
  std::condition_variable written;
  std::size_t taken = 0;
  std::size_t done = 0;
  bool failed = false;
  const auto step = [&](SampleFormatter& formatter, std::vector<Sample>& batch) {
    std::unique_lock read_lock(reading);
    if (!batches.next(batch)) return false;
    const std::size_t turn = taken++;
    read_lock.unlock();
    const std::string_view text = formatter.format(batch);
    std::unique_lock write_lock(writing);
    written.wait(write_lock, [&] { return done == turn || failed; });
    if (failed) return false;
    sink(text);
    ++done;
    written.notify_all();
    return true;
  };
  for_each_in_parallel(formatters.size(), formatters.size(), [&](std::size_t /*worker*/, std::size_t item) {
    try {
      for (std::vector<Sample> batch; step(formatters[item], batch);) continue;
    } catch (...) {
      const std::lock_guard lock(writing);
      failed = true;
      written.notify_all();
      throw;
    }
  });
}

}  // namespace

void write_samples(Profiles& profiles, const std::vector<std::string>& by, const SampleChoice& choice,
                   const std::function<void(std::string_view bytes)>& sink) {
  using Kind = Key::Kind;
  TextColumns columns{.simulated = profiles.simulated()};
  for (const std::size_t event : choice.chosen_events(profiles)) {
    columns.fields |= profiles.events()[event].recorded->attr.sample_type;
  }
  if (columns.has(PERF_SAMPLE_PHYS_ADDR)) columns.keys.push_back({Kind::node});
  for (const Key& key : parse_keys(by)) {
    key.prepare(profiles);
    columns.shows_dso = columns.shows_dso || key.kind == Kind::dso;
    constexpr std::array always_there{Kind::cpu, Kind::source, Kind::snoop, Kind::tlb, Kind::node, Kind::address};
    if (std::count(always_there.begin(), always_there.end(), key.kind) == 0) columns.keys.push_back(key);
  }
  const Callers callers = choice.callers(columns.keys);
  std::deque<std::deque<SampleFormatter>> of_files;
  for (const Profile& profile : profiles.files()) {
    std::deque<SampleFormatter>& formatters = of_files.emplace_back();
    while (formatters.size() < worker_count()) formatters.emplace_back(columns, choice, profiles, profile);
    if (std::none_of(columns.keys.begin(), columns.keys.end(), has_namesakes)) continue;
    for_each_chunk(profiles, profile, callers, [&](std::size_t worker, std::size_t /*chunk*/, auto& samples) {
      formatters[worker].meet_names(samples);
    });
  }
  profiles.vocabulary().settle();
  sink(columns.header());
  for (const Profile& profile : profiles.files()) {
    TimeBatches batches(profiles, profile, callers);
    write_in_order(batches, of_files.front(), sink);
    of_files.pop_front();
  }
}

}  // namespace pmukit
