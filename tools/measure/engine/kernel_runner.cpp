#include "pmukit/tools/measure/engine/kernel_runner.hpp"

#include <algorithm>

#include "pmukit/msr/support/interrupts.hpp"

namespace pmukit {
namespace {

constexpr std::uint64_t most_timed_iterations = 1 << 24;
/// A cache that holds this many lines is gone through in every run, so that a cold start costs each run the same.
constexpr std::uint64_t cached_lines = 1 << 18;
constexpr std::uint64_t warm_lines = 1 << 22;
/// No built-in kernel's step takes this long on hardware. Under an emulator some would take seconds.
constexpr Nanoseconds longest_step = 25 * millisecond;

}  // namespace

KernelRunner::KernelRunner(Host& host, Workload workload, const KernelOptions& options)
    : host_(host), workload_(std::move(workload)) {
  if (const CpuId partner = workload_.parts[0].partner; partner >= 0) {
    const std::vector<CpuId> runnable = host.machine().runnable_cpus();
    if (std::count(runnable.begin(), runnable.end(), partner) == 0)
      refuse("{} needs CPU {} too, which is offline or outside this cpuset", workload_.name, partner);
  }
  std::ignore = host.machine().with_cpuid(
      options.cpu, [&](const Cpuid& cpuid) { expect_instructions(*workload_.parts[0].kernel, cpuid); });
  if (host.bus().dry_run()) return;
  loaded_ = host.launcher().load(workload_, options);
  if (!workload_.assembly) {
    warm_up();
    return;
  }
  time_an_iteration();
  step_ = iterations_in(millisecond);
  run_uncounted(0, step_);
}

std::unique_ptr<Subject> KernelRunner::prepare(std::size_t part, std::uint64_t iterations) {
  return loaded_ ? loaded_->prepare(part, iterations) : std::make_unique<TimedSubject>(host_.machine(), 0);
}

std::uint64_t KernelRunner::iterations_in(Nanoseconds time) const {
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(static_cast<double>(time) / iteration_time_), 1);
}

Nanoseconds KernelRunner::run_uncounted(std::size_t part, std::uint64_t iterations) {
  if (interruption().signal != 0) return 0;
  const auto run = prepare(part, iterations);
  run->release();
  while (!run->wait_until(never)) continue;
  return run->finish().cpu_time.value_or(0);
}

void KernelRunner::warm_up() {
  const Workload::Part& part = workload_.parts[0];
  const Loop& shape = part.kernel->shape;
  const bool is_code = part.kernel->prepare != nullptr;
  const std::uint64_t lap = shape.pattern == Pattern::none && !is_code ? 1 : part.bytes / shape.stride;
  // Setting the memory up has left the caches full of written lines. A quarter of the largest kernels is twice L3.
  run_uncounted(0, is_code ? std::min(lap, cached_lines) : std::max(std::min(lap, warm_lines), lap / 4));
  time_an_iteration();
  const std::uint64_t for_caches = is_code ? 1 : lap <= cached_lines ? lap : cached_lines / 2;
  step_ = std::min(std::max(part.kernel->iterations / 8, for_caches), iterations_in(longest_step));
}

/// Beyond the time of a single iteration, which has that of the user's init. Each is the faster of two runs, so that
/// a cold start or an interrupt does not count.
void KernelRunner::time_an_iteration() {
  const auto time_of = [&, part = workload_.parts.size() - 1](std::uint64_t iterations) {
    return std::min(run_uncounted(part, iterations), run_uncounted(part, iterations));
  };
  const Nanoseconds of_one = time_of(1);
  Nanoseconds taken = 0;
  std::uint64_t iterations = 1;
  while (taken < std::max(millisecond / 2, of_one) && iterations < most_timed_iterations &&
         interruption().signal == 0) {
    iterations *= of_one + taken < millisecond / 20 ? 8 : 2;
    taken = time_of(iterations + 1) - of_one;
  }
  iteration_time_ = static_cast<double>(std::max(taken, millisecond / 2)) / static_cast<double>(iterations);
}

}  // namespace pmukit
