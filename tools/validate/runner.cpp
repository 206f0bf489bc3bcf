#include "pmukit/tools/validate/runner.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/child.hpp"

namespace pmukit {

/// What the process of a kernel is sent, and sends back when it is done.
struct RunOrder {
  std::uint64_t part;
  std::uint64_t iterations;
};

namespace {

constexpr Nanoseconds built_in_timeout = 600 * second;
constexpr Nanoseconds shortest_assembled_run = millisecond;
constexpr std::uint64_t max_assembled_step = 1 << 24;
/// A cache that holds this many lines is gone through in every run, so that a cold start costs each run the same.
constexpr std::uint64_t cached_lines = 1 << 18;
constexpr std::uint64_t warm_lines = 1 << 22;

/// The machine's own clock may be a simulator's.
Nanoseconds wall_time() { return clock_time(CLOCK_MONOTONIC); }

void serve_runs(const Specimen& specimen, const RunnerOptions& options, int socket, const std::function<void()>& gate) {
  pin_to({&options.cpu, 1});
  if (specimen.assembled) drop_privileges(options.user);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int crash : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(crash, SIG_DFL);
  NativeWorkload workload(specimen.workload);
  gate();
  // A user's kernel gets none of our open devices.
  socket = dup2(socket, STDERR_FILENO + 1);
  closefrom(socket + 1);
  for (RunOrder order{}; TEMP_FAILURE_RETRY(read(socket, &order, sizeof order)) == sizeof order;) {
    workload.run(order.part, order.iterations);
    send(socket, &order, sizeof order, MSG_NOSIGNAL);
  }
}

}  // namespace

class KernelRunner::Process {
 public:
  Process(const Specimen& specimen, const RunnerOptions& options)
      : timeout(specimen.assembled ? options.timeout : built_in_timeout) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      refuse("cannot start a kernel: {}", error_text(errno));
    socket = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    child = std::make_unique<Child>([&](const auto& gate) {
      close(socket.get());
      serve_runs(specimen, options, far_end.get(), gate);
    });
    child->release(false);
  }

  Nanoseconds timeout;
  Descriptor socket;
  std::unique_ptr<Child> child;
};

class KernelRunner::Turn final : public Subject {
 public:
  Turn(KernelRunner& runner, RunOrder order) : runner_(runner), process_(*runner.process_), order_(order) {}

  [[nodiscard]] PerfTarget target() const override { return {process_.child->pid(), false}; }

  void release() override {
    give_up_ = wall_time() + process_.timeout;
    send(process_.socket.get(), &order_, sizeof order_, MSG_NOSIGNAL);
  }

  bool wait_until(Nanoseconds deadline) override {
    const Nanoseconds start = wall_time();
    const Nanoseconds wait = deadline - runner_.host_.machine().now();
    for (Nanoseconds now = start; interruption().signal == 0 && now < give_up_; now = wall_time()) {
      const Nanoseconds left = wait - (now - start);
      if (wait_for(process_.socket.get(), std::min({left, give_up_ - now, second}))) break;
      if (left <= 0) return false;
    }
    return true;
  }

  Outcome finish() override {
    RunOrder answer{};
    const ssize_t size = recv(process_.socket.get(), &answer, sizeof answer, MSG_DONTWAIT);
    const bool silent = size < 0 && errno == EAGAIN;
    if (size == sizeof answer || interruption().signal != 0) return {};
    const std::string& name = runner_.specimen_.name;
    const std::unique_ptr<Child> child = std::move(process_.child);
    if (silent || !wait_for(child->ended(), second)) {
      throw KernelFailure(
          fmt::format("kernel {} hung: a run did not end within {:g} s", name, in_seconds(process_.timeout)));
    }
    const int status = child->reap().status;
    throw KernelFailure(status > 128 ? fmt::format("kernel {} crashed: {}", name, strsignal(status - 128))
                                     : fmt::format("kernel {} ended its process, with status {}", name, status));
  }

 private:
  KernelRunner& runner_;
  Process& process_;
  RunOrder order_;
  Nanoseconds give_up_ = 0;
};

KernelRunner::KernelRunner(Host& host, Specimen specimen, const RunnerOptions& options)
    : host_(host), specimen_(std::move(specimen)), cpu_(options.cpu) {
  expect_room();
  if (host.bus().dry_run()) return;
  if (!host.machine().simulated()) process_ = std::make_unique<Process>(specimen_, options);
  if (specimen_.assembled) {
    calibrate();
  } else {
    warm_up();
  }
}

KernelRunner::~KernelRunner() = default;

bool KernelRunner::failed() const { return process_ && !process_->child; }

void KernelRunner::expect_room() const {
  const Workload::Part& part = specimen_.workload.parts[0];
  const std::vector<CpuId> runnable = part.partner < 0 ? std::vector{part.partner} : host_.machine().runnable_cpus();
  if (std::count(runnable.begin(), runnable.end(), part.partner) == 0)
    refuse("{} needs CPU {} too, which is offline or outside this cpuset", specimen_.name, part.partner);
  if (host_.machine().simulated()) {
    std::ignore = host_.machine().with_cpuid(cpu_, [&](const Cpuid& id) { expect_instructions(*part.kernel, id); });
    return;
  }
  const std::uint64_t bytes = part.bytes * specimen_.workload.parts.size();
  if (bytes > static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 2)
    refuse("{} needs {} MiB, which is more than half of the memory", specimen_.name, bytes >> 20);
}

std::unique_ptr<Subject> KernelRunner::prepare(std::size_t part, std::uint64_t iterations) {
  if (process_) return std::make_unique<Turn>(*this, RunOrder{part, iterations});
  Workload workload{{specimen_.workload.parts[part]}};
  workload.parts[0].iterations = iterations;
  return launch(host_, workload, {&cpu_, 1});
}

Nanoseconds KernelRunner::run_uncounted(std::size_t part, std::uint64_t iterations) {
  const auto run = prepare(part, iterations);
  const Nanoseconds start = wall_time();
  run->release();
  while (!run->wait_until(never)) continue;
  std::ignore = run->finish();
  return wall_time() - start;
}

void KernelRunner::warm_up() {
  const Workload::Part& part = specimen_.workload.parts[0];
  const Loop& shape = part.kernel->shape;
  const std::uint64_t lap = shape.pattern == Pattern::none ? 1 : part.bytes / shape.stride;
  step_ = std::max(part.kernel->iterations / 8, lap <= cached_lines ? lap : cached_lines / 2);
  // Setting the memory up has left the caches full of written lines. A quarter of the largest kernels is twice L3.
  run_uncounted(0, std::max({step_, std::min(lap, warm_lines), lap / 4}));
}

/// The fastest of a few runs, so that a busy machine does not make the step too short.
void KernelRunner::calibrate() {
  const auto time_of_step = [&] {
    return std::min({run_uncounted(1, step_), run_uncounted(1, step_), run_uncounted(1, step_)});
  };
  const Nanoseconds enough = shortest_assembled_run + time_of_step();
  while (step_ < max_assembled_step && interruption().signal == 0 && time_of_step() < enough) step_ *= 2;
  run_uncounted(0, step_);
}

bool KernelRunner::has_huge_pages() const {
  if (!process_) return true;
  const std::string usage = try_read_file(fmt::format("/proc/{}/smaps_rollup", process_->child->pid())).value_or("");
  for (const std::string_view line : lines(usage)) {
    const auto fields = words(line);
    if (fields.size() < 2 || fields[0] != "AnonHugePages:") continue;
    return to_number(fields[1]).value_or(0) << 10 >= specimen_.workload.parts[0].bytes / 100 * 99;
  }
  return false;
}

}  // namespace pmukit
