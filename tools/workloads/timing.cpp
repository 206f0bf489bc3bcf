#include "pmukit/tools/workloads/timing.hpp"

#include <algorithm>
#include <vector>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/tools/workloads/assembly.hpp"

namespace pmukit {
namespace {

/// A thread's clock is a system call of up to a microsecond, which is then under 1% of the time.
constexpr Nanoseconds shortest_timed_run = 200'000;

}  // namespace

WorkloadTiming::WorkloadTiming(const Workload& workload, std::span<const ThreadReport> reports)
    : name(workload.name), threads(reports.size()) {
  if (!reports.empty()) place = reports.front().place;
  walks_memory = std::all_of(workload.parts.begin(), workload.parts.end(),
                             [](const Workload::Part& part) { return part.kernel->shape.pattern != Pattern::none; });
  for (const Workload::Part& part : workload.parts) bytes += part.bytes;
  for (const ThreadReport& report : reports) {
    place = place.shared_with(report.place);
    sum += report.progress;
  }
  if (workload.assembly) sum.iterations *= 2 * workload.assembly->copies();  // It is the longer loop that repeats.
}

void WorkloadTiming::add(const WorkloadTiming& run) {
  place = place.shared_with(run.place);
  sum += run.sum;
  runs += run.runs;
}

std::optional<double> WorkloadTiming::ns_per_iteration() const {
  if (sum.iterations == 0 || sum.busy < shortest_timed_run * runs * static_cast<Nanoseconds>(threads))
    return std::nullopt;
  return static_cast<double>(sum.busy) / static_cast<double>(sum.iterations);
}

std::optional<double> WorkloadTiming::ns_per_access() const { return walks_memory ? ns_per_iteration() : std::nullopt; }

std::optional<double> WorkloadTiming::bytes_per_second() const {
  const auto time = ns_per_access();
  return time ? std::optional(static_cast<double>(threads * cache_line_bytes) * second / *time) : std::nullopt;
}

std::optional<double> WorkloadTiming::delivered_per_second() const {
  const auto rate = bytes_per_second();
  return rate ? std::optional(*rate * static_cast<double>(sum.busy) / static_cast<double>(sum.elapsed)) : std::nullopt;
}

void ReportSlot::publish(const Progress& progress) {
  const std::size_t spare = 1 - current_.load(std::memory_order_relaxed);
  versions_[spare] = progress;
  current_.store(spare, std::memory_order_release);
}

ReportBoard::ReportBoard(std::size_t threads)
    : memory_(map_memory(threads * sizeof(ReportSlot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS)) {
  if (!memory_) refuse("cannot start the workload: {}", error_text(errno));
  slots_ = {reinterpret_cast<ReportSlot*>(memory_.get()), threads};
  std::uninitialized_default_construct(slots_.begin(), slots_.end());
}

WorkloadTiming ReportBoard::timing(const Workload& workload) const {
  std::vector<ThreadReport> reports;
  for (const ReportSlot& slot : slots_) reports.push_back(slot.read());
  return {workload, reports};
}

}  // namespace pmukit
