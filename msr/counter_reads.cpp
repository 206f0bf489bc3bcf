#include "pmukit/msr/counter_reads.hpp"

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/slot_shares.hpp"

namespace pmukit {
namespace {

constexpr std::size_t reads_of_split_counter = 3;  // High, low, high.

bool is_split(const Counter& counter) { return counter.width > counter.reg.bytes * 8; }

Register high_half(Register reg) {
  reg.address += reg.bytes;
  return reg;
}

CounterSample join_halves(Bus& bus, const Counter& counter, std::span<Access> reads) {
  constexpr int attempts = 8;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    for (const Access& read : reads) {
      if (read.error != 0) return {.status = status_of_error(read.error), .problem = bus.diagnose(read)};
    }
    if (reads.front().value == reads.back().value) {
      const std::uint64_t count = reads.size() == 1 ? reads[0].value : reads[0].value << 32 | reads[1].value;
      return {count & low_bits(counter.width), reads.back().time};
    }
    bus.transfer(reads);
  }
  return {.status = Status::disturbed, .problem = counter.name + " never gave the same high half twice"};
}

/// Turns the slots that these counters have read into their shares. All shares of a CPU come from one read.
void apply_slot_shares(Bus& bus, std::span<const Counter* const> counters, std::span<CounterSample> samples) {
  std::optional<Access> shares;
  std::uint64_t slots = 0;
  for (std::size_t i = 0; i < counters.size(); ++i) {
    const std::optional<int> byte = counters[i]->slot_share;
    if (!byte || samples[i].status != Status::ok) continue;
    if (!shares || shares->reg.device != counters[i]->reg.device) {
      shares = {.reg = msr(static_cast<CpuId>(counters[i]->reg.device), perf_metrics_address),
                .comment = "PERF_METRICS"};
      bus.transfer({&*shares, 1});
      slots = samples[i].count;
    }
    samples[i].count = slots_in_share(slots, shares->value, *byte);
    if (shares->error != 0) samples[i] = {.status = status_of_error(shares->error), .problem = bus.diagnose(*shares)};
  }
}

}  // namespace

std::vector<CounterSample> read_counters(Bus& bus, std::span<const Counter* const> counters) {
  std::vector<Access> reads;
  for (const Counter* counter : counters) {
    if (is_split(*counter)) reads.push_back({.reg = high_half(counter->reg), .comment = counter->name});
    reads.push_back({.reg = counter->reg, .comment = counter->name});
    if (is_split(*counter)) reads.push_back({.reg = high_half(counter->reg), .comment = counter->name});
  }
  bus.transfer(reads);
  std::vector<CounterSample> samples;
  samples.reserve(counters.size());
  std::span<Access> rest = reads;
  for (const Counter* counter : counters) {
    const std::span<Access> own = rest.first(is_split(*counter) ? reads_of_split_counter : 1);
    rest = rest.subspan(own.size());
    samples.push_back(join_halves(bus, *counter, own));
  }
  apply_slot_shares(bus, counters, samples);
  return samples;
}

bool is_part_of(const Counter& counter, const Register& reg) {
  return reg == counter.reg || (is_split(counter) && reg == high_half(counter.reg));
}

bool moves_at_every_read(Bus& bus, const Counter& clock) {
  const auto first = bus.try_read(clock.reg, clock.name);
  const auto second = bus.try_read(clock.reg, clock.name);
  return first != second && bus.try_read(clock.reg, clock.name) != second;
}

bool still_moves(Bus& bus, const Counter& clock) {
  constexpr Nanoseconds time_to_wake = millisecond;
  const auto first = bus.try_read(clock.reg, clock.name);
  if (bus.dry_run() || !first || bus.try_read(clock.reg, clock.name) != first) return true;
  bus.machine().wait(-1, bus.machine().now() + time_to_wake);
  return bus.try_read(clock.reg, clock.name) != first;
}

}  // namespace pmukit
