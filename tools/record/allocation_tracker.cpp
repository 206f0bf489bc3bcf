#include "pmukit/tools/record/allocation_tracker.hpp"

#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/tools/record/hooks_library.hpp"
#include "pmukit/tools/results/terminal.hpp"

namespace pmukit {
namespace {

/// A writer that has held its ticket for so long was killed with it.
constexpr Nanoseconds longest_write = 2 * second;

/// Linux lets processes attach to a segment that is already removed, so not even kill -9 leaves it behind.
std::pair<int, AllocationRing*> make_ring(const SubjectSpec& command) {
  const int id = shmget(IPC_PRIVATE, sizeof(AllocationRing), IPC_CREAT | 0600);
  void* memory = id >= 0 ? shmat(id, nullptr, 0) : MAP_FAILED;
  const int error = errno;
  shmid_ds facts{};
  if (const auto user = invoking_user(); user && !command.as_root && shmctl(id, IPC_STAT, &facts) == 0) {
    facts.shm_perm.uid = user->uid;
    shmctl(id, IPC_SET, &facts);
  }
  shmctl(id, IPC_RMID, nullptr);
  if (memory == MAP_FAILED)
    refuse("--allocations cannot get its shared memory: {}. See the sysctls kernel.shm*", error_text(error));
  return {id, static_cast<AllocationRing*>(memory)};
}

}  // namespace

AllocationTracker::AllocationTracker(SubjectSpec& command) : ring_(nullptr, [](AllocationRing* ring) { shmdt(ring); }) {
  const std::string library = install_hooks_library();
  const auto [id, ring] = make_ring(command);
  ring_.reset(ring);
  ring->token = std::random_device()();
  const char* others = getenv("LD_PRELOAD");
  command.environment.emplace_back("LD_PRELOAD", others != nullptr ? library + ":" + others : library);
  command.environment.emplace_back(AllocationRing::variable, fmt::format("{}:{}", id, ring->token));
}

AllocationTracker::~AllocationTracker() { ring_->closed = true; }

void AllocationTracker::take(std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    if (sample.address != 0) accesses_.push_back({static_cast<std::int64_t>(sample.time), sample.address, sample.pid});
  }
}

// The kernel tells of every exec, also into a program that does not load the hooks.
void AllocationTracker::take(const TaskChange& change) {
  if (change.kind != TaskChange::Kind::exec) return;
  ++programs_;
  events_.push_back(
      {.kind = AllocationEvent::Kind::ended, .pid = change.pid, .time = static_cast<std::int64_t>(change.moment)});
}

std::uint64_t AllocationTracker::read_ring(Nanoseconds patience) {
  const std::uint64_t first = read_;
  for (const std::uint64_t end = std::min(ring_->tickets.load(), first + AllocationRing::size); read_ < end; ++read_) {
    const AllocationRing::Slot& slot = ring_->slots[read_ % AllocationRing::size];
    if (slot.ticket_after.load(std::memory_order_acquire) == read_ + 1) {
      const AllocationEvent& event = events_.emplace_back(slot.event);
      cost_ += std::clamp<Nanoseconds>(event.cost, 0, longest_write);
      made_ += event.kind == AllocationEvent::Kind::made ? 1 : 0;
      followed_programs_ += event.kind == AllocationEvent::Kind::started ? 1 : 0;
    } else {
      const Nanoseconds now = clock_time(CLOCK_MONOTONIC);
      stuck_since_ = std::min(stuck_since_, now);
      if (now - stuck_since_ < patience) break;
      ++lost_;
    }
    stuck_since_ = never;
  }
  ring_->read = read_;
  return read_ - first;
}

double AllocationTracker::advance() {
  const std::uint64_t taken = read_ring(longest_write);
  // The mark is from an earlier call, so the samples before it have come as well.
  if (read_ >= mark_.tickets) {
    const Mark next{clock_time(CLOCK_MONOTONIC), ring_->tickets};
    settle_before(std::exchange(mark_, next).time);
  }
  if (mark_.time >= next_census_) end_vanished_processes();
  return static_cast<double>(taken) / AllocationRing::size;
}

void AllocationTracker::settle_before(Nanoseconds time) {
  const auto earlier = [](const auto& a, const auto& b) { return a.time < b.time; };
  if (!std::is_sorted(events_.begin(), events_.end(), earlier))
    std::stable_sort(events_.begin(), events_.end(), earlier);
  std::sort(accesses_.begin(), accesses_.end(), earlier);
  auto event = events_.begin();
  auto access = accesses_.begin();
  for (; access != accesses_.end() && access->time < time; ++access) {
    for (; event != events_.end() && event->time <= access->time; ++event) objects_.apply(*event);
    objects_.hit(access->pid, access->address);
  }
  for (; event != events_.end() && event->time < time; ++event) objects_.apply(*event);
  events_.erase(events_.begin(), event);
  accesses_.erase(accesses_.begin(), access);
}

// A script may start thousands of programs, and few of them free their objects before they end.
void AllocationTracker::end_vanished_processes() {
  next_census_ = mark_.time + second;
  for (const std::uint32_t pid : objects_.processes()) {
    if (!is_running(static_cast<int>(pid)))
      events_.push_back({.kind = AllocationEvent::Kind::ended, .pid = pid, .time = clock_time(CLOCK_MONOTONIC)});
  }
}

AllocationLog AllocationTracker::finish(std::vector<std::string>& notes) {
  const bool abandoned = ring_->closed.exchange(true);
  read_ring(0);
  settle_before(never);
  AllocationLog log = std::move(objects_).finish();
  if (followed_programs_ < programs_) {
    notes.push_back(
        fmt::format("the allocations of {} of {} programs were not followed: they are linked statically, are not of 64 "
                    "bits, or were "
                    "started without LD_PRELOAD",
                    programs_ - followed_programs_, programs_));
  }
  if (abandoned)
    notes.emplace_back(
        "the recorder stood still for seconds, so later allocations are missing and their samples may name older "
        "objects");
  if (lost_ != 0 && !abandoned)
    notes.push_back(fmt::format("{} calls of the allocator were cut off, and are missing", lost_));
  if (log.objects.size() == LiveObjects::most_logged)
    notes.push_back(
        fmt::format("only the first {} sampled objects are kept. Lower the rate", LiveObjects::most_logged));
  return log;
}

void AllocationTracker::describe(Nanoseconds elapsed, Result& result) const {
  const double share = in_seconds(cost_) / in_seconds(std::max<Nanoseconds>(elapsed, 1));
  result.facts.emplace_back("allocations",
                            Value::Map{{"objects", made_}, {"cost_seconds", in_seconds(cost_)}, {"cost_share", share}});
  result.heading.push_back(fmt::format("Following {} allocations cost the program's threads {:.1f} ms, {} of the run",
                                       show_value(made_, Show::count), 1000 * in_seconds(cost_),
                                       show_value(share, Show::percent)));
}

}  // namespace pmukit
