#include "pmukit/pebs/perf_data/records.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace pmukit {

void Losses::count(std::string_view record) {
  perf_data::Cursor cursor(record, "a record of lost samples");
  const std::uint32_t type = cursor.get<perf_event_header>().type;
  if (type == PERF_RECORD_LOST) overrun += cursor.words(2)[1];
  if (type == PERF_RECORD_LOST_SAMPLES) dropped += cursor.u64();
  if (type == PERF_RECORD_THROTTLE) ++throttles;
}

Losses& Losses::operator+=(const Losses& other) {
  overrun += other.overrun;
  dropped += other.dropped;
  throttles += other.throttles;
  return *this;
}

namespace perf_data {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);
constexpr std::uint16_t unknown_event = UINT16_MAX;
constexpr std::size_t near_id_span = 1 << 16;
constexpr std::uint64_t variable_fields = PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
                                          PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                                          PERF_SAMPLE_REGS_INTR;
constexpr std::uint64_t read_times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

bool samples_field(const perf_event_attr& attr, std::uint64_t field) { return (attr.sample_type & field) != 0; }

void set_weight(Sample& sample, const perf_event_attr& attr, std::uint64_t word) {
  const bool in_parts = samples_field(attr, PERF_SAMPLE_WEIGHT_STRUCT);
  sample.weight = in_parts ? static_cast<std::uint32_t>(word) : word;
  sample.instruction_latency = in_parts ? static_cast<std::uint16_t>(word >> 32) : 0;
}

void decode_fixed(const char* record, const SampleLayout& at, Sample& sample) {
  const auto word = [&](std::uint16_t offset, std::uint64_t absent) {
    return offset != 0 ? load<std::uint64_t>(record + offset) : absent;
  };
  const std::uint64_t task = word(at.task, UINT64_MAX);
  sample.ip = word(at.ip, 0);
  sample.time = word(at.time, 0);
  sample.address = word(at.address, 0);
  sample.physical = word(at.physical, 0);
  sample.period = word(at.period, at.default_period);
  sample.source = {word(at.source, 0)};
  sample.pid = static_cast<std::uint32_t>(task);
  sample.tid = task >> 32;
  sample.cpu = static_cast<std::uint32_t>(word(at.cpu, no_id));
  set_weight(sample, *at.attr, word(at.weight, 0));
}

/// The words of each counter in a PERF_SAMPLE_READ field.
std::size_t counter_words(const perf_event_attr& attr) {
  const bool group = (attr.read_format & PERF_FORMAT_GROUP) != 0;
  return 1 + std::popcount(attr.read_format & (PERF_FORMAT_ID | read_format_lost | (group ? 0 : read_times)));
}

std::string_view take_counters(Cursor& cursor, const perf_event_attr& attr) {
  std::uint64_t count = 1;
  if ((attr.read_format & PERF_FORMAT_GROUP) != 0) {
    count = cursor.u64();
    cursor.take(std::popcount(attr.read_format & read_times), word_bytes);
  }
  return cursor.take(count, counter_words(attr) * word_bytes);
}

std::string_view take_registers(Cursor& cursor, std::uint64_t abi, std::uint64_t mask) {
  return cursor.take(abi != PERF_SAMPLE_REGS_ABI_NONE ? std::popcount(mask) : 0, word_bytes);
}

SampleStack take_stack(Cursor& cursor, const perf_event_attr& attr) {
  SampleStack stack;
  if (samples_field(attr, PERF_SAMPLE_CALLCHAIN)) stack.chain = cursor.take(cursor.u64(), word_bytes);
  if (samples_field(attr, PERF_SAMPLE_RAW)) cursor.take(cursor.u32());
  if (samples_field(attr, PERF_SAMPLE_BRANCH_STACK)) {
    const std::uint64_t branches = cursor.u64();
    if ((attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) cursor.u64();
    stack.branches = cursor.take(branches, sizeof(perf_branch_entry));
    if ((attr.branch_sample_type & branch_counters) != 0) cursor.take(branches, word_bytes);
  }
  if (samples_field(attr, PERF_SAMPLE_REGS_USER)) {
    stack.abi = cursor.u64();
    stack.registers = take_registers(cursor, stack.abi, attr.sample_regs_user);
  }
  if (samples_field(attr, PERF_SAMPLE_STACK_USER)) stack.memory = cursor.take(cursor.u64());
  if (!stack.memory.empty()) stack.memory = stack.memory.substr(0, cursor.u64());  // The kernel could copy only these.
  return stack;
}

/// What take_stack() reads as no stack at all.
void append_empty_stack(Builder& record, const perf_event_attr& attr) {
  if (samples_field(attr, PERF_SAMPLE_CALLCHAIN)) record.u64(0);
  if (samples_field(attr, PERF_SAMPLE_BRANCH_STACK)) record.u64(0);
  if (samples_field(attr, PERF_SAMPLE_REGS_USER)) record.u64(PERF_SAMPLE_REGS_ABI_NONE);
  if (samples_field(attr, PERF_SAMPLE_STACK_USER)) record.u64(0);
}

void read_mapping(Cursor& cursor, const perf_event_header& head, TaskChange& change) {
  change.start = cursor.u64();
  change.length = cursor.u64();
  change.offset = cursor.u64();
  change.executable = (head.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
  change.kernel = (head.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  if (head.type == PERF_RECORD_MMAP2) {
    const std::size_t id_size = cursor.u32() & 0xff;
    const std::string_view id = cursor.take(max_build_id_bytes);
    if ((head.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) change.build_id = id.substr(0, id_size);
    cursor.u64();  // Protection and flags.
  }
  change.name = cursor.name();
}

std::string mapping_record(Builder& out, const TaskChange& change, const Builder& sample_id) {
  std::array<char, max_build_id_bytes> id{};
  out.u64(change.start).u64(change.length).u64(change.offset);
  out.u32(change.build_id.copy(id.data(), id.size())).put(id);
  out.u32(PROT_READ | (change.executable ? PROT_EXEC : PROT_WRITE)).u32(MAP_PRIVATE).name(change.name);
  out.bytes += sample_id.bytes;
  return out.record(PERF_RECORD_MMAP2, (change.kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                                           (change.executable ? 0 : PERF_RECORD_MISC_MMAP_DATA) |
                                           (change.build_id.empty() ? 0 : PERF_RECORD_MISC_MMAP_BUILD_ID));
}

}  // namespace

SampleLayout::SampleLayout(const perf_event_attr& event)
    : attr(&event), variable(samples_field(event, variable_fields)), default_period(event.sample_period) {
  const auto place = [&](std::uint64_t field) -> std::uint16_t {
    return samples_field(event, field) ? std::exchange(fixed_bytes, fixed_bytes + word_bytes) : 0;
  };
  const std::uint16_t identifier = place(PERF_SAMPLE_IDENTIFIER);
  ip = place(PERF_SAMPLE_IP);
  task = place(PERF_SAMPLE_TID);
  time = place(PERF_SAMPLE_TIME);
  address = place(PERF_SAMPLE_ADDR);
  id = place(PERF_SAMPLE_ID);
  if (identifier != 0) id = identifier;
  place(PERF_SAMPLE_STREAM_ID);
  cpu = place(PERF_SAMPLE_CPU);
  period = place(PERF_SAMPLE_PERIOD);
  if (variable) return;
  weight = place(PERF_SAMPLE_WEIGHT_TYPE);
  source = place(PERF_SAMPLE_DATA_SRC);
  place(PERF_SAMPLE_TRANSACTION);
  physical = place(PERF_SAMPLE_PHYS_ADDR);
}

RecordDecoder::RecordDecoder(std::span<const ProfileEvent> events, bool unfinished)
    : first_id_(UINT64_MAX), unfinished_(unfinished) {
  if (events.empty()) throw Damage{"it describes no event"};
  time_offset_ = SampleLayout(events[0].attr).time;
  for (const ProfileEvent& event : events) {
    for (const std::uint64_t id : event.ids) {
      ids_.emplace(id, layouts_.size());
      first_id_ = std::min(first_id_, id);
    }
    const SampleLayout& layout = layouts_.emplace_back(event.attr);
    if (events.size() > 1 && (layout.id == 0 || layout.id != layouts_[0].id)) {
      throw Damage{"its samples do not say which of its events they belong to"};
    }
    if (layout.time != time_offset_ || event.attr.sample_id_all == 0) time_offset_ = 0;
    reads_counters_ = reads_counters_ || event.has(PERF_SAMPLE_READ);
  }
  for (const auto& [id, event] : ids_) {
    if (id - first_id_ >= near_id_span) continue;
    near_ids_.resize(std::max(near_ids_.size(), id - first_id_ + 1), unknown_event);
    near_ids_[id - first_id_] = event;
  }
}

std::uint16_t RecordDecoder::event_of(std::uint64_t id) const {
  if (id - first_id_ < near_ids_.size()) return near_ids_[id - first_id_];
  const auto found = ids_.find(id);
  return found != ids_.end() ? found->second : unknown_event;
}

std::uint64_t RecordDecoder::moment_of(std::string_view record, std::uint64_t position) const {
  if (time_offset_ == 0) return position;
  const perf_event_attr* attr = layouts_[0].attr;
  if (samples_field(*attr, PERF_SAMPLE_IDENTIFIER)) {
    const std::uint16_t event = event_of(load<std::uint64_t>(record.data() + record.size() - word_bytes));
    if (event != unknown_event) attr = layouts_[event].attr;
  }
  constexpr std::uint64_t from_time_on =
      PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  Cursor cursor(record, "a record about a task");
  cursor.take(record.size() - std::popcount(attr->sample_type & from_time_on) * word_bytes);
  return cursor.u64();
}

std::optional<TaskChange> RecordDecoder::task_change(std::string_view record, std::uint64_t position) const {
  Cursor cursor(record, "a record about a task");
  const auto head = cursor.get<perf_event_header>();
  const bool mapping = head.type == PERF_RECORD_MMAP || head.type == PERF_RECORD_MMAP2;
  if (!mapping && head.type != PERF_RECORD_FORK && head.type != PERF_RECORD_COMM) return std::nullopt;
  if ((head.misc & PERF_RECORD_MISC_CPUMODE_MASK) >= PERF_RECORD_MISC_GUEST_KERNEL) return std::nullopt;
  TaskChange change{.moment = moment_of(record, position), .pid = cursor.u32()};
  if (head.type == PERF_RECORD_FORK) {
    change.kind = TaskChange::Kind::fork;
    change.parent_pid = cursor.u32();
    change.tid = cursor.u32();
    change.parent_tid = cursor.u32();
    change.inherits = (head.misc & PERF_RECORD_MISC_FORK_EXEC) == 0;
    return change;
  }
  change.tid = cursor.u32();
  if (mapping) {
    read_mapping(cursor, head, change);
  } else {
    change.kind = (head.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? TaskChange::Kind::exec : TaskChange::Kind::rename;
    change.name = cursor.name();
  }
  return change;
}

// A record that reads a group stands for one sample of each counter that has moved, with its growth as the period.
void RecordDecoder::split_by_counter(std::string_view values, Counters& counters, std::vector<Sample>& samples) const {
  Sample sample = samples.back();
  const perf_event_attr& attr = *layouts_[sample.event].attr;
  if ((attr.read_format & PERF_FORMAT_ID) == 0) return;
  samples.pop_back();
  const std::size_t stride = counter_words(attr) * word_bytes;
  const std::size_t id_at = stride - ((attr.read_format & read_format_lost) != 0 ? 2 : 1) * word_bytes;
  for (; !values.empty(); values.remove_prefix(stride)) {
    const auto value = load<std::uint64_t>(values.data());
    const auto id = load<std::uint64_t>(values.data() + id_at);
    sample.event = event_of(id);
    if (sample.event == unknown_event) continue;
    sample.period = value - std::exchange(counters[{id, attr.inherit != 0 ? sample.tid : 0}], value);
    if (sample.period != 0) samples.push_back(sample);
  }
}

SampleStack RecordDecoder::decode_variable(std::string_view rest, Counters& counters,
                                           std::vector<Sample>& samples) const {
  Sample& sample = samples.back();
  const perf_event_attr& attr = *layouts_[sample.event].attr;
  Cursor cursor(rest, "a sample");
  const std::string_view values = samples_field(attr, PERF_SAMPLE_READ) ? take_counters(cursor, attr) : "";
  const SampleStack stack = take_stack(cursor, attr);
  if (samples_field(attr, PERF_SAMPLE_WEIGHT_TYPE)) set_weight(sample, attr, cursor.u64());
  if (samples_field(attr, PERF_SAMPLE_DATA_SRC)) sample.source = {cursor.u64()};
  if (samples_field(attr, PERF_SAMPLE_TRANSACTION)) cursor.u64();
  if (samples_field(attr, PERF_SAMPLE_REGS_INTR)) take_registers(cursor, cursor.u64(), attr.sample_regs_intr);
  if (samples_field(attr, PERF_SAMPLE_PHYS_ADDR)) sample.physical = cursor.u64();
  if (samples_field(attr, PERF_SAMPLE_READ)) split_by_counter(values, counters, samples);
  return stack;
}

void RecordDecoder::decode(std::string_view records, std::uint64_t position, Counters& counters,
                           std::vector<Sample>& samples, std::vector<SampleStack>* stacks) const {
  if (stacks != nullptr) stacks->clear();
  // The last samples are overwritten, not cleared and made anew, which would take as long as decoding them.
  std::size_t count = 0;
  const std::size_t id_at = layouts_.size() > 1 ? layouts_[0].id : 0;
  for (std::size_t at = 0; at + sizeof(perf_event_header) <= records.size();) {
    const char* record = records.data() + at;
    const auto head = load<perf_event_header>(record);
    if (head.size < sizeof head || head.size > records.size() - at) throw Damage{"it changed while it was read"};
    at += head.size;
    if (head.type != PERF_RECORD_SAMPLE) continue;
    if (head.size < id_at + word_bytes) throw Damage{"a sample is shorter than its contents"};
    const std::uint16_t event = id_at != 0 ? event_of(load<std::uint64_t>(record + id_at)) : 0;
    if (event == unknown_event && unfinished_) continue;
    if (event == unknown_event) throw Damage{"a sample belongs to none of its events"};
    const SampleLayout& layout = layouts_[event];
    if (head.size < layout.fixed_bytes) throw Damage{"a sample is shorter than its contents"};
    Sample& sample = ++count <= samples.size() ? samples[count - 1] : samples.emplace_back();
    decode_fixed(record, layout, sample);
    sample.moment = time_offset_ != 0 ? sample.time : position + at - head.size;
    sample.event = event;
    sample.misc = head.misc;
    if (!layout.variable) continue;
    samples.resize(count);
    if (stacks != nullptr) stacks->resize(count - 1);
    const SampleStack stack = decode_variable({record + layout.fixed_bytes, records.data() + at}, counters, samples);
    count = samples.size();
    if (stacks != nullptr) stacks->resize(count, stack);
  }
  samples.resize(count);
  if (stacks != nullptr) stacks->resize(count);
}

std::string sample_record(const perf_event_attr& attr, std::uint64_t id, const Sample& sample) {
  Builder record;
  const auto put = [&](std::uint64_t field, std::uint64_t word) {
    if (samples_field(attr, field)) record.u64(word);
  };
  put(PERF_SAMPLE_IDENTIFIER, id);
  put(PERF_SAMPLE_IP, sample.ip);
  put(PERF_SAMPLE_TID, sample.pid | std::uint64_t{sample.tid} << 32);
  put(PERF_SAMPLE_TIME, sample.time);
  put(PERF_SAMPLE_ADDR, sample.address);
  put(PERF_SAMPLE_ID, id);
  put(PERF_SAMPLE_STREAM_ID, id);
  put(PERF_SAMPLE_CPU, sample.cpu);
  put(PERF_SAMPLE_PERIOD, sample.period);
  append_empty_stack(record, attr);
  put(PERF_SAMPLE_WEIGHT, sample.weight);
  put(PERF_SAMPLE_WEIGHT_STRUCT, sample.weight | std::uint64_t{sample.instruction_latency} << 32);
  put(PERF_SAMPLE_DATA_SRC, sample.source.word);
  put(PERF_SAMPLE_TRANSACTION, 0);
  put(PERF_SAMPLE_PHYS_ADDR, sample.physical);
  return record.record(PERF_RECORD_SAMPLE, sample.misc);
}

void append_sample_id(Builder& record, const perf_event_attr& attr, std::uint64_t id, const Sample& sample) {
  if (attr.sample_id_all == 0) return;
  if (samples_field(attr, PERF_SAMPLE_TID)) record.u32(sample.pid).u32(sample.tid);
  if (samples_field(attr, PERF_SAMPLE_TIME)) record.u64(sample.time);
  if (samples_field(attr, PERF_SAMPLE_ID)) record.u64(id);
  if (samples_field(attr, PERF_SAMPLE_STREAM_ID)) record.u64(id);
  if (samples_field(attr, PERF_SAMPLE_CPU)) record.u64(sample.cpu);
  if (samples_field(attr, PERF_SAMPLE_IDENTIFIER)) record.u64(id);
}

std::string task_record(const perf_event_attr& attr, std::uint64_t id, const TaskChange& change) {
  Builder sample_id;
  append_sample_id(sample_id, attr, id, {.time = change.moment, .pid = change.pid, .tid = change.tid, .cpu = 0});
  Builder out;
  out.u32(change.pid);
  if (change.kind == TaskChange::Kind::fork) {
    out.u32(change.parent_pid).u32(change.tid).u32(change.parent_tid).u64(change.moment).bytes += sample_id.bytes;
    return out.record(PERF_RECORD_FORK, change.inherits ? 0 : PERF_RECORD_MISC_FORK_EXEC);
  }
  out.u32(change.tid);
  if (change.kind == TaskChange::Kind::map) return mapping_record(out, change, sample_id);
  out.name(change.name).bytes += sample_id.bytes;
  return out.record(PERF_RECORD_COMM, change.kind == TaskChange::Kind::exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
}

}  // namespace perf_data
}  // namespace pmukit
