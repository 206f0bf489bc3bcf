#include "pmukit/tools/profile/sample_columns.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/tools/profile/arena.hpp"
#include "pmukit/tools/profile/vocabulary.hpp"

namespace pmukit {
namespace {

class ColumnFiller {
 public:
  ColumnFiller(Profiles& profiles, const SampleChoice& choice, Callers callers)
      : profiles_(profiles), profile_(profiles.files()[0]), callers_(callers) {
    while (filters_.size() < worker_count()) filters_.emplace_back(choice, profiles, profile_);
    find_starts(choice.narrows_samples() || !choice.events.empty());
    result_.size = starts_.back();
    for (const ProfileEvent& event : profile_.file().header().events) fields_ |= event.attr.sample_type;
  }

  /// A field of Sample, if `needed` is 0 or some event samples it.
  template <typename Get>
  void add_field(const char* name, std::uint64_t needed, Get get) {
    using T = std::decay_t<std::invoke_result_t<Get, const Sample&>>;
    if (needed != 0 && !has(needed)) return;
    T* values = add_column<T>(name);
    steps_.push_back([=](std::size_t /*worker*/, std::span<const Sample> samples, std::size_t first) {
      for (const Sample& sample : samples) values[first++] = std::invoke(get, sample);
    });
  }

  void add_key(const Key& key) {
    const auto same = [&](const SampleColumn& column) { return column.name == key.name(); };
    if (std::any_of(result_.columns.begin(), result_.columns.end(), same)) return;
    keys_.emplace_back(result_.columns.size(), key);
    if (key.bits() > 32 && !key.is_task()) return add_key_as<std::uint64_t>(key);
    if (key.bits() > 8) return add_key_as<std::uint32_t>(key);
    add_key_as<std::uint8_t>(key);
  }

  [[nodiscard]] bool has(std::uint64_t field) const { return (fields_ & field) != 0; }

  SampleColumns fill() {
    for_each_chosen([&](std::size_t worker, std::size_t chunk, auto& samples) {
      if (samples.size() != starts_[chunk + 1] - starts_[chunk])
        bad_input("{} changed while it was read", profile_.file().name());
      for (const auto& step : steps_) step(worker, samples, starts_[chunk]);
    });
    profiles_.vocabulary().settle();
    for (const auto& [column, key] : keys_) add_labels(key, result_.columns[column]);
    return std::move(result_);
  }

 private:
  template <typename Visit>
  void for_each_chosen(Visit visit) {
    for_each_chunk(profiles_, profile_, callers_, [&](std::size_t worker, std::size_t chunk, auto& samples) {
      filters_[worker].apply(samples);
      visit(worker, chunk, samples);
    });
  }

  /// Where each chunk's samples start, and at the end how many there are.
  void find_starts(bool filtered) {
    const PerfFile& file = profile_.file();
    starts_ = {0};
    for (const PerfFile::Chunk& chunk : file.chunks()) starts_.push_back(chunk.sample_records);
    if (filtered || !file.divisible() || file.truncated())
      for_each_chosen(
          [&](std::size_t /*worker*/, std::size_t chunk, auto& samples) { starts_[chunk + 1] = samples.size(); });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  void add_labels(const Key& key, SampleColumn& column) {
    Vocabulary& vocabulary = profiles_.vocabulary();
    const std::size_t labels = key.is_named() || key.kind == Key::Kind::stack ? vocabulary.size(key)
                               : key.kind == Key::Kind::source                ? memory_levels
                               : key.kind == Key::Kind::snoop ? static_cast<std::size_t>(Snoop::unknown) + 1
                               : key.kind == Key::Kind::tlb   ? static_cast<std::size_t>(TlbResult::unknown) + 1
                                                              : 0;
    for (std::size_t value = 0; value < labels; ++value)
      column.labels.push_back(vocabulary.label(key, value).full_text());
  }

  template <typename T>
  T* add_column(std::string_view name) {
    result_.columns.push_back({std::string(name), sizeof(T), result_.size, allocate_pages(result_.size * sizeof(T))});
    return static_cast<T*>(result_.columns.back().data.get());
  }

  template <typename T>
  void add_key_as(const Key& key) {
    T* values = add_column<T>(key.name());
    auto readers = std::make_shared<std::vector<KeyReader>>();
    while (readers->size() < worker_count()) readers->emplace_back(key, profiles_, profile_);
    steps_.push_back([=](std::size_t worker, std::span<const Sample> samples, std::size_t first) {
      for (const std::uint64_t value : readers->at(worker).read(samples)) {
        values[first++] = key.number_of(value);
      }
    });
  }

  Profiles& profiles_;
  const Profile& profile_;
  Callers callers_;
  std::deque<SampleFilter> filters_;
  std::vector<std::size_t> starts_;
  std::uint64_t fields_ = 0;
  SampleColumns result_;
  std::vector<std::pair<std::size_t, Key>> keys_;
  std::vector<std::function<void(std::size_t worker, std::span<const Sample> samples, std::size_t first)>> steps_;
};

}  // namespace

void SampleColumn::check_width(std::size_t bytes) const {
  if (bytes != item_bytes) bad_input("the values of '{}' have {} bytes, not {}", name, item_bytes, bytes);
}

const SampleColumn& SampleColumns::operator[](std::string_view name) const {
  const auto found =
      std::find_if(columns.begin(), columns.end(), [&](const SampleColumn& c) { return c.name == name; });
  if (found == columns.end()) bad_input("the samples have no column '{}'", name);
  return *found;
}

SampleColumns read_sample_columns(const std::string& path, const std::vector<std::string>& by,
                                  const std::vector<std::string>& binary_folders, const SampleChoice& choice) {
  Profiles profiles({path}, binary_folders);
  const std::vector<Key> keys = parse_keys(by);
  for (const Key& key : keys) key.prepare(profiles);
  ColumnFiller filler(profiles, choice, choice.callers(keys));
  filler.add_field("event", 0, &Sample::event);
  filler.add_field("time", PERF_SAMPLE_TIME, &Sample::time);
  filler.add_field("pid", PERF_SAMPLE_TID, &Sample::pid);
  filler.add_field("tid", PERF_SAMPLE_TID, &Sample::tid);
  filler.add_field("cpu", PERF_SAMPLE_CPU, &Sample::cpu);
  filler.add_field("ip", PERF_SAMPLE_IP, &Sample::ip);
  filler.add_field("period", 0, &Sample::period);
  filler.add_field("address", PERF_SAMPLE_ADDR, &Sample::address);
  filler.add_field("physical", PERF_SAMPLE_PHYS_ADDR, &Sample::physical);
  if (filler.has(PERF_SAMPLE_PHYS_ADDR)) filler.add_key({Key::Kind::node});
  filler.add_field("weight", PERF_SAMPLE_WEIGHT_TYPE, &Sample::weight);
  filler.add_field("instruction_latency", PERF_SAMPLE_WEIGHT_STRUCT, &Sample::instruction_latency);
  filler.add_field("data_source", PERF_SAMPLE_DATA_SRC, [](const Sample& sample) { return sample.source.word; });
  if (filler.has(PERF_SAMPLE_DATA_SRC)) filler.add_key({Key::Kind::source});
  for (const Key& key : keys) filler.add_key(key);
  SampleColumns result = filler.fill();
  for (const Profiles::Event& event : profiles.events()) result.columns[0].labels.push_back(event.name);
  result.notes = profiles.notes();
  result.simulated = profiles.simulated();
  return result;
}

}  // namespace pmukit
