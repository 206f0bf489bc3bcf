#include "pmukit/tools/sim/sampling.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/field.hpp"
#include "pmukit/pebs/ring_buffer.hpp"
#include "pmukit/pebs/running_tasks.hpp"

namespace pmukit::sim {
namespace {

constexpr std::uint64_t memory_block_bytes = std::uint64_t{1} << 34;
constexpr std::uint64_t blocks_per_node = 4;
constexpr std::uint64_t first_heap = 0x2000'0000'0000;
constexpr std::uint64_t heap_spacing = std::uint64_t{1} << 36;

constexpr std::uint64_t frame_spacing = 1 << 28;
constexpr double most_samples_per_second = 100'000;
// Every built-in loop starts with `mov rax, rdi`, then accesses memory, and ends with `dec rsi; jnz; ret`.
constexpr std::uint64_t prologue_bytes = 3;
constexpr std::uint64_t epilogue_bytes = 6;

/// Most cores have one code for each level; the others get the first of theirs that means it.
std::uint64_t source_code(const PebsFacts& facts, Source source) {
  // In the order of Source.
  constexpr std::array<std::pair<std::uint64_t, MemoryLevel>, 5> usual{{{0x1, MemoryLevel::l1},
                                                                        {0x3, MemoryLevel::l2},
                                                                        {0x4, MemoryLevel::l3},
                                                                        {0xa, MemoryLevel::local_dram},
                                                                        {0xb, MemoryLevel::remote_dram}}};
  const auto [code, level] = usual.at(static_cast<int>(source));
  if (facts.sources.contains(code) && facts.sources.at(code).first == level) return code;
  for (const auto& [other, meaning] : facts.sources) {
    if (meaning.first == level) return other;
  }
  return code;
}

}  // namespace

Sampling::Sampling(const Spec& spec, Files& files) : spec_(spec) {
  files["/sys/devices/system/memory/block_size_bytes"] = fmt::format("{:x}", memory_block_bytes);
  for (std::uint64_t block = 0; block < blocks_per_node * spec.sockets; ++block) {
    files[fmt::format("/sys/devices/system/node/node{}/memory{}/state", block / blocks_per_node, block)] = "online";
  }
}

void* Sampling::map(int descriptor, std::size_t bytes) {
  errno = EINVAL;
  if (bytes < 2 * RingBuffer::control_bytes || !std::has_single_bit(bytes - RingBuffer::control_bytes)) return nullptr;
  auto& ring = streams_[descriptor].ring = std::make_shared<Ring>();
  ring->words.resize(bytes / sizeof(std::uint64_t));
  return ring->words.data();
}

int Sampling::redirect(int descriptor, int target) {
  if (!streams_.contains(target) || streams_.contains(descriptor)) return EINVAL;
  streams_[descriptor].ring = streams_[target].ring;
  return 0;
}

std::uint64_t Sampling::lost(int descriptor) const {
  return streams_.contains(descriptor) ? streams_.at(descriptor).lost : 0;
}

bool Sampling::Ring::put(std::string_view record) {
  auto* control = reinterpret_cast<perf_event_mmap_page*>(words.data());
  char* data = reinterpret_cast<char*>(words.data()) + RingBuffer::control_bytes;
  const std::size_t size = words.size() * sizeof(std::uint64_t) - RingBuffer::control_bytes;
  if (control->data_head - control->data_tail + record.size() >= size) return false;
  const std::size_t start = control->data_head % size;
  const std::size_t before_end = record.copy(data + start, size - start);
  record.copy(data, record.size(), before_end);
  control->data_head += record.size();
  return true;
}

void Sampling::emit(const Turn& turn, const std::string& record) {
  Ring& ring = *turn.stream.ring;
  perf_data::Builder loss;
  if (ring.untold_losses != 0)
    perf_data::append_sample_id(loss.u64(turn.id).u64(ring.untold_losses), turn.attr, turn.id, turn.task);
  if (ring.put(loss.bytes.empty() ? record : loss.record(PERF_RECORD_LOST) + record)) {
    ring.untold_losses = 0;
  } else {
    ++ring.untold_losses;
    ++turn.stream.lost;
  }
}

std::uint64_t Sampling::memory_of(const Activity& activity) {
  const std::uint64_t next = first_heap + memories_.size() * heap_spacing;
  return memories_.try_emplace({activity.pid, activity.cpu->id, activity.model}, next).first->second;
}

// The workloads' code is this very program's, so its mappings are ours.
void Sampling::announce(const Turn& turn) {
  const Loop& loop = turn.activity.model->loop;
  const auto is_new = [&](std::uint64_t what) { return announced_.emplace(turn.activity.pid, what).second; };
  const auto tell = [&](TaskChange change) {
    std::tie(change.moment, change.pid, change.tid) = std::tuple(turn.activity.from, turn.task.pid, turn.task.tid);
    emit(turn, perf_data::task_record(turn.attr, turn.id, change));
  };
  if (is_new(turn.task.tid)) tell({.kind = TaskChange::Kind::rename, .name = "workload"});
  if (is_new(0)) {
    for (const TaskChange& mapping : describe_process(getpid(), false)) {
      if (loop.code_address - mapping.start < mapping.length) tell(mapping);
    }
  }
  const std::uint64_t memory = memory_of(turn.activity);
  if (turn.attr.mmap_data != 0 && loop.bytes != 0 && is_new(memory)) {
    tell({.executable = false, .start = memory, .length = loop.bytes, .offset = memory, .name = "//anon"});
  }
}

const PebsFacts& Sampling::facts_of(const CoreSpec& core) {
  if (!facts_.contains(&core)) {
    const CpuModel model{spec_.vendor, spec_.family, spec_.model, spec_.stepping, "", spec_.core_types.size() > 1};
    const CoreType type{static_cast<int>(core.leaf_1a >> 24), static_cast<int>(core.leaf_1a & low_bits(24))};
    facts_[&core] = find_pebs_facts({model, type}).value_or(PebsFacts{});
  }
  return facts_[&core];
}

std::string Sampling::hardware_record(const Turn& turn, const Load* load, Nanoseconds time) {
  const Loop& loop = turn.activity.model->loop;
  const PebsFacts& facts = facts_of(*turn.core);
  const std::uint64_t ip = loop.code_address + prologue_bytes;
  const std::uint64_t next_ip = loop.code_address + loop.code_bytes - epilogue_bytes;
  const auto tsc = static_cast<std::uint64_t>(static_cast<double>(time) * spec_.ghz);
  perf_data::Builder memory;
  if (load == nullptr) {
    memory.u64(0).u64(0).u64(0);
  } else {
    memory.u64(memory_of(turn.activity) + load->offset);
    memory.u64(source_code(facts, load->source) | (load->walked ? facts.status.tlb_miss : 0));
    memory.u64(facts.two_latencies ? std::uint64_t{load->latency} << 32 | (load->latency + 1) : load->latency);
  }
  const std::uint64_t format = spec_.file.at("pebs_format").number();
  perf_data::Builder record;
  if (format >= first_adaptive_pebs_format) {
    record.u64(std::uint64_t{64} << 48 | 1).u64(ip).u64(1).u64(tsc).bytes += memory.u64(0).bytes;
    return record.bytes;
  }
  record.u64(0x202).u64(next_ip).put(std::array<std::uint64_t, 16>{}).u64(1).bytes += memory.bytes;
  if (format >= 2) record.u64(ip).u64(0);
  if (format >= 3) record.u64(tsc);
  return record.bytes;
}

void Sampling::sample(const Turn& turn, const Load* load, std::uint64_t period) {
  const Activity& activity = turn.activity;
  const Loop& loop = activity.model->loop;
  const Nanoseconds time = activity.from + static_cast<Nanoseconds>(random_.below(activity.to - activity.from));
  Sample sample{.ip = loop.code_address + loop.code_bytes - epilogue_bytes};  // An interrupt comes late.

  if (turn.attr.precise_ip != 0 && turn.core != nullptr) {
    const PebsFacts& facts = facts_of(*turn.core);
    // The kernel makes the same of a record of architectural PEBS as of one in the last format before it.
    const auto format = std::min(static_cast<int>(spec_.file.at("pebs_format").number()), newest_pebs_format);
    const bool store = facts.store_code == (turn.attr.config & 0xffff);
    // The model does not follow stores; one goes to any element, and hits L1.
    const Load stored{.offset = random_.below(std::max<std::uint64_t>(loop.bytes / loop.stride, 1)) * loop.stride};
    const auto record = decode_pebs_record(hardware_record(turn, store ? &stored : load, time), format).value();
    sample = to_sample(record, facts,
                       store             ? PebsEvent::stores
                       : load != nullptr ? PebsEvent::loads
                                         : PebsEvent::other);
    if (!record.ip && turn.attr.precise_ip > 1) {  // The kernel finds it from the last branch.
      sample.ip = loop.code_address + prologue_bytes;
      sample.misc |= PERF_RECORD_MISC_EXACT_IP;
    }
  }
  const std::uint64_t node_bytes = blocks_per_node * memory_block_bytes;
  const int node = (activity.cpu->package + loop.sockets_away) % spec_.sockets;
  const std::uint64_t frame = sample.address + ((sample.address - first_heap) / heap_spacing + 1) * frame_spacing;
  if (sample.address != 0) sample.physical = node * node_bytes + frame % node_bytes;
  std::tie(sample.pid, sample.tid, sample.cpu) = std::tie(turn.task.pid, turn.task.tid, turn.task.cpu);
  sample.time = time;
  sample.period = period;
  emit(turn, perf_data::sample_record(turn.attr, turn.id, sample));
}

void Sampling::observe(int descriptor, const perf_event_attr& attr, const CoreSpec* core, const Activity& activity,
                       double amount) {
  const auto found = streams_.find(descriptor);
  if (found == streams_.end() || activity.kernel) return;  // The simulated kernel has no code to sample.
  Stream& stream = found->second;
  const auto pid = static_cast<std::uint32_t>(activity.pid);
  const bool first_thread = threads_.lower_bound({pid, 0}) == threads_.lower_bound({pid + 1, 0});
  const std::uint32_t tid =
      threads_.try_emplace({pid, activity.cpu->id}, first_thread ? pid : pid * 1000 + activity.cpu->id).first->second;
  const Turn turn{descriptor,
                  attr,
                  core,
                  activity,
                  stream,
                  {.time = static_cast<std::uint64_t>(activity.from),
                   .pid = pid,
                   .tid = tid,
                   .cpu = static_cast<std::uint32_t>(activity.cpu->id)}};
  if (attr.mmap != 0) announce(turn);
  if (attr.sample_period == 0) return;

  stream.total += amount;
  stream.active += activity.to - std::max(activity.from, std::exchange(stream.active_until, activity.to));
  const double rate =
      core == nullptr ? second : stream.total * second / static_cast<double>(std::max<Nanoseconds>(stream.active, 1));
  const auto asked = static_cast<double>(attr.sample_period);
  const double period = attr.freq != 0 ? std::max(std::round(rate / asked), 1.0) : asked;
  const double due = std::floor((stream.since_sample += amount) / period);
  stream.since_sample -= due * period;
  const double allowed = std::ceil(most_samples_per_second * static_cast<double>(activity.to - activity.from) / second);
  if (due > allowed) {
    perf_data::Builder throttle;
    perf_data::append_sample_id(throttle.u64(activity.from).u64(descriptor).u64(descriptor), attr, descriptor,
                                turn.task);
    emit(turn, throttle.record(PERF_RECORD_THROTTLE));
  }
  std::vector<const Load*> slow;
  if (core != nullptr && (attr.config & 0xffff) == core->latency_code) {
    std::copy_if(activity.tagged.begin(), activity.tagged.end(), std::back_inserter(slow),
                 [&](const Load* load) { return load->latency > attr.config1; });
    if (slow.empty()) return;
  }
  for (auto left = static_cast<std::size_t>(std::min(due, allowed)); left > 0; --left) {
    sample(turn, slow.empty() ? nullptr : slow[left % slow.size()], static_cast<std::uint64_t>(period));
  }
}

}  // namespace pmukit::sim
