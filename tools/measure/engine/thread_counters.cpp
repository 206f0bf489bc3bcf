#include "pmukit/tools/measure/engine/thread_counters.hpp"

#include <linux/perf_event.h>

#include <algorithm>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/perf_attr.hpp"
#include "pmukit/msr/slot_shares.hpp"
#include "pmukit/msr/support/error.hpp"

namespace pmukit {
namespace {

constexpr std::size_t control_page_bytes = 4096;
constexpr std::uint64_t cap_user_rdpmc = 1 << 2;

// False if the kernel forbids rdpmc, or the event is not on a counter just now.
// The protocol of perf_event_open(2): the kernel changes `lock` whenever it moves the event.
[[gnu::always_inline]] inline bool read_mapped_counter(const volatile perf_event_mmap_page* mapped,
                                                       std::uint64_t& count) {
  if (mapped == nullptr) return false;
  const volatile perf_event_mmap_page& page = *mapped;
  for (;;) {
    const std::uint32_t sequence = page.lock;
    const std::uint32_t index = page.index;
    if (index == 0 || (page.capabilities & cap_user_rdpmc) == 0) return false;
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    // rdpmc does not wait for the instructions before it, nor hold back those after.
    asm volatile("lfence; rdpmc; lfence" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
    const int unused_bits = (64 - page.pmc_width) & 63;
    const std::int64_t value = static_cast<std::int64_t>((high << 32 | low) << unused_bits) >> unused_bits;
    count = static_cast<std::uint64_t>(page.offset) + static_cast<std::uint64_t>(value);
    if (page.lock == sequence) return true;
  }
}

}  // namespace

ThreadCounters::ThreadCounters(std::vector<PerfDescriptor> events, std::uint32_t not_by_rdpmc)
    : events_(std::move(events)), size_(events_.size()) {
  if (size() > max_thread_counters) bad_input("a thread can count at most {} events", max_thread_counters);
  for (std::size_t i = 0; i < size(); ++i) {
    if ((not_by_rdpmc >> i & 1) != 0) continue;
    pages_[i] = static_cast<perf_event_mmap_page*>(events_[i].machine().perf_map(events_[i].get(), control_page_bytes));
  }
  // The page faults of a first read must not fall into a measurement.
  ThreadCounts first{};
  read_before(first);
  read_after(first);
}

// Kept apart, so that the loops below call nothing and need no stack frame.
[[gnu::noinline]] void ThreadCounters::read_rest(ThreadCounts& counts, std::size_t index, int step) {
  for (; index < size(); index += step) {
    std::uint64_t& count = counts[index];
    if (read_mapped_counter(pages_[index], count)) continue;
    const PerfDescriptor& event = events_[index];
    if (event.machine().perf_read(event.get(), {&count, 1}) != sizeof count) lost_ |= 1U << index;
  }
}

void ThreadCounters::read_before(ThreadCounts& counts) {
  for (std::size_t i = 0; i < size(); ++i) {
    if (!read_mapped_counter(pages_[i], counts[i])) return read_rest(counts, i, 1);
  }
}

void ThreadCounters::read_after(ThreadCounts& counts) {
  for (std::size_t i = size(); i-- > 0;) {
    if (!read_mapped_counter(pages_[i], counts[i])) return read_rest(counts, i, -1);
  }
}

std::optional<ThreadPlan> ThreadPlan::of(std::span<const Track> tracks) {
  ThreadPlan plan;
  std::size_t events = 0;
  for (const Track& track : tracks) {
    if (track.size() != 1) return std::nullopt;
    for (const PerfGroup& group : track[0].perf) {
      if (!group.only_on.empty()) return std::nullopt;  // A thread would need a group for each CPU.
      events += plan.groups_.emplace_back(group).events.size();
    }
  }
  return events <= max_thread_counters ? std::optional(plan) : std::nullopt;
}

std::vector<PerfDescriptor> ThreadPlan::open(Machine& machine, int thread) const {
  std::vector<PerfDescriptor> opened;
  for (const PerfGroup& group : groups_) {
    int leader = -1;
    for (const PerfEvent& event : group.events) {
      perf_event_attr attr = attr_of(event);
      attr.disabled = attr.pinned = leader < 0;
      const int descriptor = machine.perf_open(attr, thread, -1, leader);
      if (descriptor < 0)
        refuse("cannot count {} through perf: {}", event.name, perf_cause(machine, attr, -descriptor, -1));
      opened.emplace_back(machine, descriptor);
      if (leader < 0) leader = descriptor;
    }
    if (const int error = machine.perf_ioctl(leader, PERF_EVENT_IOC_ENABLE, 0))
      refuse("cannot enable {}: {}", group.events[0].name, error_text(error));
  }
  return opened;
}

// For a byte of PERF_METRICS, rdpmc gives the whole register and no count. A system call converts it, and resets the
// slots that lead its group without telling their mapped page.
std::uint32_t ThreadPlan::not_by_rdpmc() const {
  std::uint32_t events = 0;
  std::size_t index = 0;
  for (const PerfGroup& group : groups_) {
    const bool has_shares = std::any_of(group.events.begin(), group.events.end(),
                                        [](const PerfEvent& event) { return slot_share_of(event.config).has_value(); });
    if (has_shares) events |= low_bits(static_cast<int>(group.events.size())) << index;
    index += group.events.size();
  }
  return events;
}

std::vector<Reading> ThreadPlan::readings(const ThreadCounts& counts, std::uint32_t lost, const Scope& scope,
                                          std::uint32_t unmodelled) const {
  std::vector<Reading> all;
  std::size_t index = 0;
  for (const PerfGroup& group : groups_) {
    // Only the leader's read fails when a group loses its counters; the others just stand still.
    const std::uint64_t members = ((std::uint64_t{1} << group.events.size()) - 1) << index;
    const Status status = (lost & members) != 0 ? Status::not_counted : Status::ok;
    for (const PerfEvent& event : group.events) {
      const Status own = (unmodelled >> index & 1) != 0 ? Status::unmodelled : status;
      const long double count = counts[index++];
      if (event.event != no_event) all.push_back({event.event, scope, count * event.scale, own});
    }
  }
  return all;
}

}  // namespace pmukit
