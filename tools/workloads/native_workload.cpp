#include <immintrin.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/random.hpp"
#include "pmukit/tools/workloads/timing.hpp"
#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit {
namespace {

constexpr Nanoseconds report_period = 2 * millisecond;
constexpr std::uint64_t step_iterations = 1024;
/// A paced load waits after each page, so that the memory controller sees a stream and not bursts.
constexpr std::uint64_t paced_lines = small_page_bytes / cache_line_bytes;
/// It makes up for an interrupt, but not for a longer pause.
constexpr Nanoseconds longest_catching_up = 50'000;

/// Sattolo's shuffle, which gives one cycle through all elements.
void link_in_random_cycle(char* begin, std::uint64_t elements, std::uint64_t stride) {
  const auto next = [&](std::uint64_t i) -> char*& { return *reinterpret_cast<char**>(begin + i * stride); };
  Random random(elements);
  for (std::uint64_t i = elements - 1; i > 0; --i) std::swap(next(i), next(random.below(i)));
}

/// Clears the first word whenever it is set, and keeps writing a line that lies well apart.
void be_partner(const std::stop_token& stop, char* memory) {
  const std::atomic_ref<std::uint64_t> shared(*reinterpret_cast<std::uint64_t*>(memory));
  const std::atomic_ref<std::uint64_t> own(*reinterpret_cast<std::uint64_t*>(memory + 1024));
  for (std::uint64_t turn = 0; !stop.stop_requested(); ++turn) {
    if (shared.load(std::memory_order_relaxed) != 0) shared.store(0, std::memory_order_relaxed);
    own.store(turn, std::memory_order_relaxed);
  }
}

class Stopwatch {
 public:
  [[nodiscard]] Progress after(std::uint64_t iterations) const {
    const Nanoseconds busy = clock_time(CLOCK_THREAD_CPUTIME_ID) - busy_at_start_;
    return {iterations, busy, clock_time(CLOCK_MONOTONIC) - started_};
  }

 private:
  Nanoseconds started_ = clock_time(CLOCK_MONOTONIC);
  Nanoseconds busy_at_start_ = clock_time(CLOCK_THREAD_CPUTIME_ID);
};

}  // namespace

class NativeWorkload::Memory {
 public:
  Memory(const Workload::Part& part, const MemoryPlace& wanted)
      : memory_(part.bytes, wanted, part.kernel->pages), cursor_(memory_.begin()) {
    const Kernel& kernel = *part.kernel;
    char* const begin = memory_.begin();
    const Loop& shape = kernel.shape;
    for (char* element = begin; element < begin + part.bytes; element += shape.stride)
      *reinterpret_cast<char**>(element) = element;
    if (shape.pattern == Pattern::chase) link_in_random_cycle(begin, part.bytes / shape.stride, shape.stride);
    if (kernel.prepare != nullptr) kernel.prepare(begin, part.bytes);
    if (kernel.has_partner) start_partner(part);
  }

  void run(const Workload::Part& part, std::uint64_t iterations) {
    cursor_ = part.kernel->code(cursor_, iterations, memory_.begin(), memory_.begin() + part.bytes);
  }
  [[nodiscard]] MemoryPlace place() const { return memory_.place(); }

 private:
  /// A new thread has the affinity of the one that starts it.
  void start_partner(const Workload::Part& part) {
    const AffinityGuard come_back;
    if (set_affinity({&part.partner, 1}) != 0)
      refuse("{} needs CPU {} too, which is offline or outside this cpuset", part.kernel->name, part.partner);
    partner_ = std::jthread(be_partner, memory_.begin());
  }

  PlacedMemory memory_;
  char* cursor_;
  std::jthread partner_;
};

NativeWorkload::NativeWorkload(const Workload& workload) : workload_(workload) {
  MemoryPlace wanted{.page_bytes = workload.page_bytes};
  if (!workload.nodes.empty()) wanted.node = workload.nodes.at(sched_getcpu());
  for (const Workload::Part& part : workload.parts) {
    expect_native_instructions(*part.kernel);
    memories_.push_back(std::make_unique<Memory>(part, wanted));
  }
}

NativeWorkload::~NativeWorkload() = default;

MemoryPlace NativeWorkload::place() const {
  MemoryPlace common = memories_.front()->place();
  for (const auto& memory : std::span(memories_).subspan(1)) common = common.shared_with(memory->place());
  return common;
}

void NativeWorkload::run(std::size_t part, std::uint64_t iterations) {
  memories_[part]->run(workload_.parts[part], iterations);
}

std::uint64_t NativeWorkload::run_repeats(std::uint64_t repeats) {
  std::uint64_t iterations = 0;
  for (std::uint64_t repeat = 0; repeat < repeats; ++repeat) {
    for (std::size_t part = 0; part < memories_.size(); ++part) {
      run(part, workload_.parts[part].iterations);
      iterations += workload_.parts[part].iterations;
    }
  }
  return iterations;
}

// One lap of a large memory takes seconds, and that of a small one less than a call. Since a walk goes on from where
// it got to, it can be cut anywhere.
std::uint64_t NativeWorkload::run_steps(std::uint64_t steps) {
  // Each call of a user's assembly runs its init first, so calls must be few and long.
  if (workload_.assembly) {
    run(0, steps);
    return steps;
  }
  if (memories_.size() > 1 || workload_.parts[0].kernel->shape.pattern == Pattern::none) return run_repeats(steps);
  run(0, steps * step_iterations);
  return steps * step_iterations;
}

std::uint64_t NativeWorkload::run_paced(double bytes_per_second) {
  const double time_per_page = static_cast<double>(small_page_bytes) * second / bytes_per_second;
  const Nanoseconds started = clock_time(CLOCK_MONOTONIC);
  std::uint64_t iterations = 0;
  for (double now = 0, due = 0; now < report_period; iterations += paced_lines) {
    run(0, paced_lines);
    due = std::max(due, now - longest_catching_up) + time_per_page;
    while ((now = static_cast<double>(clock_time(CLOCK_MONOTONIC) - started)) < due) _mm_pause();
  }
  return iterations;
}

void NativeWorkload::run(ReportSlot& report) {
  const Stopwatch stopwatch;
  if (workload_.repeats != Workload::endless) return report.publish(stopwatch.after(run_repeats(workload_.repeats)));
  const double pace = workload_.pace.value_or(HUGE_VAL);
  Progress progress;
  for (std::uint64_t steps = 1;;) {
    const Nanoseconds busy_before = progress.busy;
    progress = stopwatch.after(progress.iterations + (std::isfinite(pace) ? run_paced(pace) : run_steps(steps)));
    report.publish(progress);
    if (progress.busy - busy_before < report_period) steps *= 2;
  }
}

}  // namespace pmukit
