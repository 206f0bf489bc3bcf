#include "pmukit/pebs/perf_data/writer.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"

namespace pmukit {
namespace {

constexpr std::size_t flush_bytes = 64 << 10;

}  // namespace

PerfWriter::PerfWriter(int descriptor, std::string name, ProfileHeader header)
    : descriptor_(descriptor),
      name_(std::move(name)),
      header_(std::move(header)),
      head_{.magic = perf_data::magic,
            .size = sizeof head_,
            .attr_size = perf_data::written_attr_bytes + sizeof(perf_data::Section)},
      leading_events_(header_.events.size()) {
  const std::string table = event_table(sizeof head_);
  size_ = head_.data.offset = sizeof head_ + table.size();
  if (const int error = put(0, perf_data::Builder().put(head_).bytes + table)) {
    refuse("cannot write {}: {}", name_, error_text(error));
  }
  boundaries_.push_back(size_);
}

int PerfWriter::put(std::uint64_t offset, std::string_view bytes) const {
  return lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0 ? errno : write_all(descriptor_, bytes);
}

std::string PerfWriter::event_table(std::uint64_t offset) {
  perf_data::Builder ids;
  perf_data::Builder attrs;
  for (const ProfileEvent& event : header_.events) {
    attrs.bytes += perf_data::attr_bytes(event.attr);
    attrs.u64(offset + ids.bytes.size()).u64(event.ids.size() * sizeof(std::uint64_t));
    for (const std::uint64_t id : event.ids) ids.u64(id);
  }
  head_.attrs = {offset + ids.bytes.size(), attrs.bytes.size()};
  return ids.bytes + attrs.bytes;
}

std::uint16_t PerfWriter::add_event(std::string name, const perf_event_attr& attr) {
  std::uint64_t id = 1;
  for (const ProfileEvent& event : header_.events) {
    for (const std::uint64_t taken : event.ids) id = std::max(id, taken + 1);
  }
  header_.events.push_back({std::move(name), attr, {id}});
  return header_.events.size() - 1;
}

void PerfWriter::write_records(std::string_view records) {
  pending_ += records;
  if (pending_.size() >= flush_bytes) flush();
}

void PerfWriter::write(const Sample& sample) {
  const ProfileEvent& event = header_.events.at(sample.event);
  write_records(perf_data::sample_record(event.attr, event.ids.at(0), sample));
}

void PerfWriter::write(const TaskChange& change) {
  const ProfileEvent& event = header_.events.at(0);
  write_records(perf_data::task_record(event.attr, event.ids.at(0), change));
}

void PerfWriter::end_round() {
  write_records(perf_data::Builder().record(perf_data::finished_round_record));
  flush();
}

void PerfWriter::flush() {
  if (error_ == 0) {
    error_ = put(size_, pending_);
    if (error_ == 0) boundaries_.push_back(size_ += pending_.size());
    if (error_ != 0) give_up_records(0);
  }
  pending_.clear();
}

// Cuts the file at the last end of a record that lies at least `bytes` before its present end.
void PerfWriter::give_up_records(std::uint64_t bytes) {
  struct stat status {};
  const std::uint64_t present = fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  const std::uint64_t limit = present - std::min(present, bytes);
  while (boundaries_.size() > 1 && boundaries_.back() > limit) boundaries_.pop_back();
  const std::uint64_t records_end = bytes == 0 ? limit : std::min(limit, size_);
  perf_event_header record{};
  size_ = boundaries_.back();
  while (pread(descriptor_, &record, sizeof record, static_cast<off_t>(size_)) == sizeof record && record.size != 0 &&
         size_ + record.size <= records_end) {
    size_ += record.size;
  }
  if (ftruncate(descriptor_, static_cast<off_t>(size_)) != 0) refuse("cannot write {}: {}", name_, error_text(errno));
}

std::string PerfWriter::trailer() {
  const auto sections = perf_data::write_features(header_);
  const std::uint64_t first = size_ + sections.size() * sizeof(perf_data::Section);
  perf_data::Builder table;
  std::string bodies;
  for (const auto& [feature, body] : sections) {
    head_.features[feature / 64] |= std::uint64_t{1} << feature % 64;
    table.u64(first + bodies.size()).u64(body.size());
    bodies += body;
  }
  if (header_.events.size() > leading_events_) bodies += event_table(first + bodies.size());
  return table.bytes + bodies;
}

void PerfWriter::finish() {
  end_round();
  std::string rest = trailer();
  if (const int error = put(size_, rest)) {
    if (error_ == 0) error_ = error;
    give_up_records(rest.size());
    rest = trailer();
    if (size_ == head_.data.offset || put(size_, rest) != 0) refuse("cannot write {}: {}", name_, error_text(error));
  }
  head_.data.size = size_ - head_.data.offset;
  size_ += rest.size();
  if (const int error = put(0, perf_data::Builder().put(head_).bytes)) {
    refuse("cannot write {}: {}", name_, error_text(error));
  }
}

}  // namespace pmukit
