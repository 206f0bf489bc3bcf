#include "pmukit/pebs/pebs_record.hpp"

#include <fmt/core.h>

#include "pmukit/msr/field.hpp"

namespace pmukit {
namespace {

constexpr std::array<std::size_t, first_adaptive_pebs_format> fixed_record_bytes{144, 176, 192, 200};
constexpr std::size_t basic_group_bytes = 32;

// The first word of an adaptive record.
constexpr Field has_memory{"memory", 0, 1};
constexpr Field has_registers{"registers", 1, 1};
constexpr Field has_xmm{"xmm", 2, 1};
constexpr Field has_branches{"lbr", 3, 1};
constexpr Field later_groups{"later", 4, 20};  // Counter snapshots, which come last and are stepped over.
constexpr Field last_branch{"lbr_entries", 24, 8};
constexpr Field retire_latency_field{"retire_latency", 32, 16};
constexpr Field record_size{"size", 48, 16};

constexpr Field instruction_latency_field{"instruction", 0, 16};
constexpr Field cache_latency_field{"cache", 32, 16};

PebsRecord decode_fixed_record(std::string_view bytes, int format) {
  perf_data::Cursor cursor(bytes, "a PEBS record");
  PebsRecord record{.bytes = bytes.size(), .registers = cursor.get<PebsRecord::Registers>()};
  if (format < 1) return record;
  record.counters = cursor.u64();
  PebsRecord::Memory& memory = record.memory.emplace(PebsRecord::Memory{cursor.u64(), cursor.u64(), cursor.u64()});
  if (format < 2) return record;
  record.ip = cursor.u64();
  memory.transaction = cursor.u64();
  if (format >= 3) record.tsc = cursor.u64();
  return record;
}

PebsRecord decode_adaptive_record(std::string_view bytes) {
  perf_data::Cursor cursor(bytes, "a PEBS record");
  const std::uint64_t head = cursor.u64();
  PebsRecord record{bytes.size(), cursor.u64(), cursor.u64(), cursor.u64()};
  record.retire_latency = retire_latency_field.get(head);
  if (has_memory.get(head) != 0) record.memory = cursor.get<PebsRecord::Memory>();
  if (has_registers.get(head) != 0) {
    auto& general = record.registers.emplace(cursor.get<PebsRecord::Registers>()).general;
    const auto [rcx, rdx, rbx, rsp, rbp, rsi, rdi] =
        perf_data::load<std::array<std::uint64_t, 7>>(reinterpret_cast<const char*>(&general[1]));
    const std::array usual_order{rbx, rcx, rdx, rsi, rdi, rbp, rsp};
    std::copy(usual_order.begin(), usual_order.end(), general.begin() + 1);
  }
  record.xmm.resize(has_xmm.get(head) * 16);
  for (auto& value : record.xmm) value = cursor.get<std::array<std::uint64_t, 2>>();
  record.branches.resize(has_branches.get(head) * (last_branch.get(head) + 1));
  for (PebsRecord::Branch& branch : record.branches) branch = cursor.get<PebsRecord::Branch>();
  if (cursor.left() != 0 && later_groups.get(head) == 0)
    throw perf_data::Damage{"a PEBS record is longer than its groups"};
  return record;
}

/// A record of architectural PEBS is a chain of fragments, each with a header that names its groups. Only the basic
/// and the memory group are read, which come first.
std::optional<PebsRecord> decode_architectural_record(std::string_view bytes) {
  constexpr std::size_t header_bytes = 16;
  constexpr Field size{"size", 0, 16}, continued{"cont", 31}, has_aux{"aux", 62}, has_basic{"basic", 63};
  struct Basic {
    std::uint64_t ip, counters, tsc, retire_latency;
    std::array<std::uint64_t, 2> reserved;
  };
  struct Aux {
    std::uint64_t address;
    std::array<std::uint64_t, 4> reserved;
    std::uint64_t status, latency, transaction;
  };
  PebsRecord record;
  for (bool more = true; more;) {
    const std::string_view rest = bytes.substr(record.bytes);
    if (rest.size() < header_bytes) return std::nullopt;
    const auto head = perf_data::load<std::uint64_t>(rest.data());
    if (size.get(head) < header_bytes)
      throw perf_data::Damage{fmt::format("a PEBS record claims {} bytes", size.get(head))};
    if (rest.size() < size.get(head)) return std::nullopt;
    perf_data::Cursor cursor(rest.substr(header_bytes, size.get(head) - header_bytes), "a PEBS record");
    if (has_basic.get(head) != 0) {
      const auto basic = cursor.get<Basic>();
      record.ip = basic.ip;
      record.counters = basic.counters;
      record.tsc = basic.tsc;
      record.retire_latency = static_cast<std::uint16_t>(basic.retire_latency);
    }
    if (has_aux.get(head) != 0) {
      const auto aux = cursor.get<Aux>();
      record.memory = {aux.address, aux.status, aux.latency, aux.transaction};
    }
    record.bytes += size.get(head);
    more = continued.get(head) != 0;
  }
  if (!record.ip) throw perf_data::Damage{"a PEBS record has no basic group"};
  return record;
}

}  // namespace

std::optional<PebsRecord> decode_pebs_record(std::string_view bytes, int format) {
  if (format == architectural_pebs_format) return decode_architectural_record(bytes);
  if (format < first_adaptive_pebs_format) {
    const std::size_t size = fixed_record_bytes.at(format);
    if (bytes.size() < size) return std::nullopt;
    return decode_fixed_record(bytes.substr(0, size), format);
  }
  if (bytes.size() < basic_group_bytes) return std::nullopt;
  const std::size_t size = record_size.get(perf_data::load<std::uint64_t>(bytes.data()));
  if (size < basic_group_bytes || size % 8 != 0)
    throw perf_data::Damage{fmt::format("a PEBS record claims {} bytes", size)};
  if (bytes.size() < size) return std::nullopt;
  return decode_adaptive_record(bytes.substr(0, size));
}

Sample to_sample(const PebsRecord& record, const PebsFacts& facts, PebsEvent event) {
  Sample sample{.ip = record.ip.value_or(record.registers ? record.registers->next_ip : 0),
                .time = record.tsc.value_or(0)};
  sample.misc = (static_cast<std::int64_t>(sample.ip) < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                (record.ip ? PERF_RECORD_MISC_EXACT_IP : 0);
  if (!record.memory) return sample;
  sample.address = record.memory->address;
  if (event == PebsEvent::other) return sample;
  sample.source = facts.data_source(record.memory->status, event == PebsEvent::stores);
  const std::uint64_t latency = event == PebsEvent::loads || facts.stores_have_latency() ? record.memory->latency : 0;
  sample.weight = facts.two_latencies ? cache_latency_field.get(latency) : static_cast<std::uint32_t>(latency);
  sample.instruction_latency = facts.two_latencies ? instruction_latency_field.get(latency) : 0;
  return sample;
}

}  // namespace pmukit
