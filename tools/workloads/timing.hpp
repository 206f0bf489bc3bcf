#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "pmukit/msr/support/time.hpp"
#include "pmukit/tools/workloads/memory.hpp"

namespace pmukit {

struct Workload;

/// How far one thread of a workload has got.
struct Progress {
  std::uint64_t iterations = 0;
  Nanoseconds busy = 0;  ///< On its CPU: what other programs took from it is left out.
  Nanoseconds elapsed = 0;

  Progress& operator+=(const Progress& more) {
    return *this = {iterations + more.iterations, busy + more.busy, elapsed + more.elapsed};
  }
};

struct ThreadReport {
  Progress progress;
  MemoryPlace place;
};

/// What a workload found out about itself, by its own clock.
struct WorkloadTiming {
  std::string name;
  std::uint64_t bytes = 0;  ///< Of one thread.
  MemoryPlace place;
  std::size_t threads = 0;
  int runs = 1;
  bool walks_memory = false;  ///< Each iteration is an access to one cache line.
  Progress sum;               ///< Over its threads and runs.

  WorkloadTiming(const Workload& workload, std::span<const ThreadReport> reports);
  /// Pools another run of the same workload.
  void add(const WorkloadTiming& run);

  /// These give nothing if it ran so briefly that reading the clock was much of it.
  [[nodiscard]] std::optional<double> ns_per_iteration() const;
  [[nodiscard]] std::optional<double> ns_per_access() const;
  /// Of all threads together, while they had their CPUs.
  [[nodiscard]] std::optional<double> bytes_per_second() const;
  /// The same by the wall clock, which is what the memory saw.
  [[nodiscard]] std::optional<double> delivered_per_second() const;
};

/// Where a thread leaves its report, so that it is whole at whatever instruction the thread is killed.
class alignas(128) ReportSlot {
 public:
  void set_place(const MemoryPlace& place) { place_ = place; }
  void publish(const Progress& progress);
  [[nodiscard]] ThreadReport read() const { return {versions_[current_.load()], place_}; }

 private:
  MemoryPlace place_;
  std::array<Progress, 2> versions_;
  std::atomic<std::size_t> current_ = 0;
};

/// A slot for each thread, in memory that a forked child shares with us.
class ReportBoard {
 public:
  explicit ReportBoard(std::size_t threads);
  [[nodiscard]] ReportSlot& operator[](std::size_t thread) const { return slots_[thread]; }
  /// Once the child has ended.
  [[nodiscard]] WorkloadTiming timing(const Workload& workload) const;

 private:
  std::shared_ptr<char> memory_;
  std::span<ReportSlot> slots_;
};

}  // namespace pmukit
