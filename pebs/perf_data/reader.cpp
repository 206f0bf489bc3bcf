#include "pmukit/pebs/perf_data/reader.hpp"

#include <algorithm>
#include <filesystem>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace perf_data {
namespace {

/// Small enough that a chunk and its samples stay in a core's cache.
constexpr std::uint32_t chunk_bytes = 128 << 10;
constexpr std::uint64_t stretch_bytes = 16 << 20;
constexpr std::uint64_t max_section_bytes = 256 << 20;
constexpr std::uint64_t max_attr_bytes = 4096;
constexpr std::uint64_t max_event_ids = 1 << 24;

/// What one thread found between two places of the file.
struct Stretch {
  std::uint64_t begin = UINT64_MAX;
  std::uint64_t end = 0;
  std::vector<PerfFile::Chunk> chunks;
  std::vector<TaskChange> changes;
  Losses losses;
  unsigned modes = 0;  ///< A bit for each PERF_RECORD_MISC_* mode in which samples were taken.
};

/// Scans the records that start from `begin` to before `limit`.
Stretch scan_stretch(const Input& input, const RecordDecoder& decoder, std::uint64_t begin, std::uint64_t limit,
                     std::uint64_t data_end) {
  Stretch stretch{.begin = begin};
  RecordWalk walk(input, begin, data_end);
  PerfFile::Chunk chunk{.offset = begin};
  const std::size_t time_at = decoder.time_offset();
  for (std::uint64_t at = begin; at < limit; at = walk.position()) {
    const std::string_view record = walk.next();
    if (record.empty()) break;
    if (chunk.bytes >= chunk_bytes || at != chunk.offset + chunk.bytes) {
      if (chunk.sample_records != 0) stretch.chunks.push_back(chunk);
      chunk = {.offset = at};
    }
    chunk.bytes += record.size();
    const auto [type, misc, size] = load<perf_event_header>(record.data());
    if (type == PERF_RECORD_SAMPLE) {
      stretch.modes |= 1U << (misc & PERF_RECORD_MISC_CPUMODE_MASK);
      const bool has_time = time_at != 0 && size >= time_at + sizeof(std::uint64_t);
      chunk.earliest = std::min(chunk.earliest, has_time ? load<std::uint64_t>(record.data() + time_at) : at);
      ++chunk.sample_records;
    } else if (type == compressed_record || type == compressed2_record) {
      throw Damage{"it has compressed records, though its header says that it has none"};
    } else if (auto change = decoder.task_change(record, at)) {
      stretch.changes.push_back(std::move(*change));
    } else {
      stretch.losses.count(record);
    }
  }
  if (chunk.sample_records != 0) stretch.chunks.push_back(chunk);
  stretch.end = walk.position();
  return stretch;
}

/// Guesses where the first record from `from` on starts, by looking for a chain of plausible ones.
std::uint64_t guess_record_start(const Input& input, std::uint64_t from) {
  constexpr int convincing_chain = 16;
  std::vector<char> buffer;
  const std::string_view bytes = input.read(from, 2 * max_record_bytes, buffer);
  for (std::size_t start = 0; start < max_record_bytes; start += sizeof(std::uint64_t)) {
    std::size_t at = start;
    int chain = 0;
    for (; chain < convincing_chain && at + sizeof(perf_event_header) <= bytes.size(); ++chain) {
      const auto head = load<perf_event_header>(bytes.data() + at);
      if (!is_plausible(head)) break;
      at += head.size;
    }
    if (chain == convincing_chain || at >= bytes.size()) return from + start;
  }
  return from;
}

bool has_feature(const FileHeader& head, std::uint32_t feature) {
  return (head.features[feature / 64] >> feature % 64 & 1) != 0;
}

bool fits(const Input& input, Section section) {
  return section.offset <= input.size() && section.size <= input.size() - section.offset;
}

/// The files of records that go with a header of `perf record --threads`. `path` is that header or its folder.
std::vector<std::string> parts_of(const std::string& path) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::is_directory(path, error)
                                           ? std::filesystem::path(path)
                                           : std::filesystem::absolute(path).parent_path();
  std::vector<std::string> parts;
  for (const std::string& name : list_folder(folder)) {
    constexpr std::string_view prefix = "data.";
    if (name.starts_with(prefix) && to_number(name.substr(prefix.size()), 10)) parts.push_back(folder / name);
  }
  return parts;
}

}  // namespace
}  // namespace perf_data

PerfFile::PerfFile(std::string name, perf_data::Input input)
    : name_(std::move(name)), input_(std::move(input)), written_at_(input_.written_at()) {
  try {
    const perf_data::Section data = read_header();
    perf_data::name_events(header_);
    decoder_.emplace(header_.events, truncated_);
    scan(data);
  } catch (const perf_data::Damage& damage) {
    reject(damage);
  }
}

void PerfFile::reject(const perf_data::Damage& damage) const { bad_input("{} is damaged: {}", name_, damage.what()); }

perf_data::Section PerfFile::read_header() {
  using namespace perf_data;
  std::vector<char> buffer;
  FileHeader head;
  const std::size_t got = input_.read(0, sizeof head, buffer).copy(reinterpret_cast<char*>(&head), sizeof head);
  if (got == 0) bad_input("{} is empty", name_);
  if (head.magic == __builtin_bswap64(magic))
    bad_input("{} comes from a big-endian machine; those are not read", name_);
  if (head.magic != magic) bad_input("{} is not a perf.data file: it does not start with PERFILE2", name_);
  if (got >= pipe_header_bytes && head.size == pipe_header_bytes) {
    return expand({pipe_header_bytes, input_.size() - pipe_header_bytes});
  }
  if (got < sizeof head) bad_input("{} is truncated inside its header, so it holds no samples", name_);
  if (head.size < sizeof head || head.data.offset < sizeof head) throw Damage{"its header is malformed"};
  read_events(head);
  // A recording that was killed still has the size 0 that it began with.
  truncated_ = head.data.size == 0 || !fits(input_, head.data);
  if (truncated_) {
    head.data.offset = std::min(head.data.offset, input_.size());
    head.data.size = input_.size() - head.data.offset;
  } else {
    read_features(head);
  }
  if (has_feature(head, folder_feature)) return expand(head.data, parts_of(name_));
  return has_feature(head, compressed_feature) ? expand(head.data) : head.data;
}

void PerfFile::read_events(const perf_data::FileHeader& head) {
  using namespace perf_data;
  if (head.attr_size < sizeof(Section) || head.attr_size > max_attr_bytes) {
    throw Damage{fmt::format("it describes each event in {} bytes", head.attr_size)};
  }
  std::vector<char> buffer;
  const auto read = [&](Section section) {
    if (!fits(input_, section)) bad_input("{} is truncated or damaged: it ends inside its list of events", name_);
    return Cursor(input_.read(section.offset, section.size, buffer), "an event");
  };
  std::uint64_t ids_left = std::min(max_event_ids, input_.size() / sizeof(std::uint64_t));
  for (std::uint64_t index = 0; index < head.attrs.size / head.attr_size; ++index) {
    Cursor entry = read({head.attrs.offset + index * head.attr_size, head.attr_size});
    ProfileEvent event{.attr = read_attr(entry.take(head.attr_size - sizeof(Section)))};
    const auto ids = entry.get<Section>();
    const std::uint64_t count = ids.size / sizeof(std::uint64_t);
    if (count > ids_left) throw Damage{fmt::format("an event claims {} IDs", count)};
    ids_left -= count;
    if (count != 0) event.ids = read(ids).words(count);
    add_event(header_, std::move(event));
  }
}

void PerfFile::read_features(const perf_data::FileHeader& head) {
  using namespace perf_data;
  std::vector<char> buffer;
  Section entry{head.data.offset + head.data.size, sizeof(Section)};
  for (std::uint32_t feature = 0; feature < feature_limit && !truncated_; ++feature) {
    if (!has_feature(head, feature)) continue;
    const bool listed = fits(input_, entry);
    const auto section = listed ? load<Section>(input_.read(entry.offset, entry.size, buffer).data()) : entry;
    entry.offset += entry.size;
    truncated_ = !fits(input_, section);
    if (truncated_ || !is_known_feature(feature)) continue;
    if (section.size > max_section_bytes) throw Damage{fmt::format("its header has a part of {} bytes", section.size)};
    read_feature(header_, feature, input_.read(section.offset, section.size, buffer));
  }
}

perf_data::Section PerfFile::expand(perf_data::Section data, const std::vector<std::string>& parts) {
  perf_data::Expansion expansion;
  perf_data::expand(input_, data, header_, expansion);
  for (const std::string& path : parts) {
    const perf_data::Input part(path);
    perf_data::expand(part, {0, part.size()}, header_, expansion);
  }
  text_bytes_ = expansion.text_bytes;
  truncated_ = truncated_ || !expansion.complete;
  if (truncated_ && header_.events.empty()) bad_input("{} is truncated before its list of events", name_);
  input_ = std::move(expansion.records);
  return {0, input_.size()};
}

// Only a walk from the start tells for sure where records begin. So threads start from guesses, and a stretch counts
// only if the one before it ends exactly there; any other is scanned again.
void PerfFile::scan(perf_data::Section data) {
  using namespace perf_data;
  const std::uint64_t end = data.offset + data.size;
  const auto limit = [&](std::size_t index) { return std::min(end, data.offset + index * stretch_bytes); };
  std::vector<Stretch> stretches(data.size / stretch_bytes + 1);
  for_each_in_parallel(stretches.size(), worker_count(), [&](std::size_t /*worker*/, std::size_t index) {
    try {
      const std::uint64_t begin = index == 0 ? data.offset : guess_record_start(input_, limit(index));
      stretches[index] = scan_stretch(input_, *decoder_, begin, limit(index + 1), end);
    } catch (const Damage&) {
      stretches[index] = {};
    }
  });
  std::uint64_t position = data.offset;
  for (std::size_t index = 0; index < stretches.size(); ++index) {
    Stretch stretch = std::move(stretches[index]);
    if (stretch.begin != position) stretch = scan_stretch(input_, *decoder_, position, limit(index + 1), end);
    position = stretch.end;
    chunks_.insert(chunks_.end(), stretch.chunks.begin(), stretch.chunks.end());
    std::move(stretch.changes.begin(), stretch.changes.end(), std::back_inserter(changes_));
    losses_ += stretch.losses;
    has_kernel_samples_ = has_kernel_samples_ || (stretch.modes >> PERF_RECORD_MISC_KERNEL & 1) != 0;
  }
  if (position != end && !truncated_) throw Damage{fmt::format("the record at byte {} runs past the end", position)};
  std::stable_sort(changes_.begin(), changes_.end(), [](const auto& a, const auto& b) { return a.moment < b.moment; });
}

std::uint64_t PerfFile::lost() const {
  // Where the kernel counts each event's losses, perf ends the file with records that repeat the overruns.
  const bool repeated = (header_.events[0].attr.read_format & perf_data::read_format_lost) != 0;
  return repeated ? std::max(losses_.overrun, losses_.dropped) : losses_.overrun + losses_.dropped;
}

std::vector<Sample>& PerfFile::Reader::read(std::size_t chunk, std::vector<SampleStack>* stacks) {
  const Chunk& place = file_.chunks_[chunk];
  try {
    file_.decoder_->decode(file_.input_.read(place.offset, place.bytes, buffer_), place.offset, counters_, samples_,
                           stacks);
  } catch (const perf_data::Damage& damage) {
    file_.reject(damage);
  }
  return samples_;
}

void PerfFile::for_each_chunk(
    std::size_t workers,
    const std::function<void(std::size_t worker, std::size_t chunk, std::vector<Sample>& samples)>& visit) const {
  std::vector<Reader> readers(divisible() ? workers : 1, Reader(*this));
  for_each_in_parallel(chunks_.size(), readers.size(), [&](std::size_t worker, std::size_t chunk) {
    visit(worker, chunk, readers[worker].read(chunk));
  });
}

}  // namespace pmukit
