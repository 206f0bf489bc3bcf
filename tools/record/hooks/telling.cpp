#include "pmukit/tools/record/hooks/telling.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

namespace pmukit::hooks {
namespace {

std::atomic<bool> tried_to_attach;
std::atomic<AllocationRing*> shared_ring;
std::uint32_t own_pid;

std::int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// It counts its naps and not the clock, which runs on while a job is stopped.
bool wait_for_slot(AllocationRing& ring, std::uint64_t ticket) {
  constexpr int most_naps = 100'000;
  constexpr timespec nap{0, 50'000};
  for (int naps = 0; ticket >= ring.read + AllocationRing::size; ++naps) {
    if (naps == most_naps) ring.closed = true;
    if (ring.closed) return false;
    int state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);  // A thread cannot be cancelled inside malloc.
    nanosleep(&nap, nullptr);
    pthread_setcancelstate(state, &state);
  }
  return true;
}

void publish(AllocationRing& ring, AllocationEvent& event, std::int64_t began) {
  const std::uint64_t ticket = ring.tickets++;
  if (!wait_for_slot(ring, ticket)) return;
  event.pid = own_pid;
  event.time = now();
  event.cost = event.time - began;
  AllocationRing::Slot& slot = ring.slots[ticket % AllocationRing::size];
  slot.event = event;
  slot.ticket_after.store(ticket + 1, std::memory_order_release);
}

void start_process(AllocationRing& ring, AllocationEvent event, std::int64_t began) {
  own_pid = getpid();
  populate(&ring, sizeof ring);
  populate_traces();
  publish(ring, event, began);
}

void after_fork() { start_process(*shared_ring, {.kind = AllocationEvent::Kind::forked, .address = own_pid}, now()); }

// Other libraries allocate before our constructor runs, so the first call of a hook comes here too.
[[gnu::constructor]] void attach() {
  if (environ == nullptr || tried_to_attach.exchange(true)) return;
  const std::int64_t began = now();
  const char* text = getenv(AllocationRing::variable);
  if (text == nullptr) return;
  char* rest = nullptr;
  const auto id = static_cast<int>(strtol(text, &rest, 10));
  shmid_ds facts{};
  if (*rest != ':' || shmctl(id, IPC_STAT, &facts) != 0 || facts.shm_segsz != sizeof(AllocationRing)) return;
  void* memory = shmat(id, nullptr, 0);
  if (memory == MAP_FAILED) return;
  auto* ring = static_cast<AllocationRing*>(memory);
  if (ring->token != strtoull(rest + 1, nullptr, 10)) {
    shmdt(memory);
    return;
  }
  start_process(*ring, {.kind = AllocationEvent::Kind::started}, began);
  shared_ring = ring;
  pthread_atfork(nullptr, nullptr, after_fork);
}

}  // namespace

void populate(void* start, std::size_t bytes) {
  constexpr int populate_for_writing = 23;  // MADV_POPULATE_WRITE, of Linux 5.14.
  madvise(start, bytes, populate_for_writing);
}

void tell(AllocationEvent::Kind kind, const void* address, std::uint64_t bytes, const std::uint64_t* caller) {
  const int error = errno;
  if (!tried_to_attach) attach();
  AllocationRing* ring = shared_ring;
  if (ring != nullptr && !ring->closed) {
    const std::int64_t began = now();
    AllocationEvent event{.kind = kind, .address = reinterpret_cast<std::uint64_t>(address), .bytes = bytes};
    if (caller != nullptr) find_returns(caller, event);
    publish(*ring, event, began);
  }
  errno = error;
}

}  // namespace pmukit::hooks
