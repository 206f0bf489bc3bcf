#include "pmukit/tools/measure/engine/kernel_process.hpp"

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
namespace {

constexpr Nanoseconds built_in_timeout = 600 * second;

struct RunOrder {
  std::uint64_t part;
  std::uint64_t iterations;
};

/// The machine's own clock may be a simulator's.
Nanoseconds wall_time() { return clock_time(CLOCK_MONOTONIC); }

/// Answers each order with the time that it took.
void serve_runs(const Workload& workload, const KernelOptions& options, int socket, const std::function<void()>& gate) {
  pin_to({&options.cpu, 1});
  if (workload.assembly) drop_privileges({.as_root = workload.as_root});
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int crash : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(crash, SIG_DFL);
  NativeWorkload native(workload);
  gate();
  // A user's kernel gets none of our open devices.
  socket = dup2(socket, STDERR_FILENO + 1);
  closefrom(socket + 1);
  for (RunOrder order{}; TEMP_FAILURE_RETRY(read(socket, &order, sizeof order)) == sizeof order;) {
    const Nanoseconds started = clock_time(CLOCK_THREAD_CPUTIME_ID);
    native.run(order.part, order.iterations);
    const Nanoseconds taken = clock_time(CLOCK_THREAD_CPUTIME_ID) - started;
    send(socket, &taken, sizeof taken, MSG_NOSIGNAL);
  }
}

class KernelProcess final : public LoadedKernel {
 public:
  KernelProcess(Machine& machine, const Workload& workload, const KernelOptions& options)
      : machine_(machine),
        name_(workload.name),
        bytes_(workload.parts[0].bytes),
        timeout_(workload.assembly ? options.timeout : built_in_timeout) {
    const std::uint64_t all_bytes = bytes_ * workload.parts.size();
    if (all_bytes > static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 2)
      refuse("{} needs {} MiB, which is more than half of the memory", name_, all_bytes >> 20);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      refuse("cannot start a kernel: {}", error_text(errno));
    socket_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);
    child_ = std::make_unique<Child>([&](const auto& gate) {
      close(socket_.get());
      serve_runs(workload, options, far_end.get(), gate);
    });
    child_->release(/*until_exec=*/false);
  }

  std::unique_ptr<Subject> prepare(std::size_t part, std::uint64_t iterations) override {
    return std::make_unique<Run>(*this, RunOrder{part, iterations});
  }

  [[nodiscard]] bool failed() const override { return !child_; }

  [[nodiscard]] bool has_huge_pages() const override {
    const std::string usage = try_read_file(fmt::format("/proc/{}/smaps_rollup", child_->pid())).value_or("");
    for (const std::string_view line : lines(usage)) {
      const auto fields = words(line);
      if (fields.size() < 2 || fields[0] != "AnonHugePages:") continue;
      return to_number(fields[1]).value_or(0) << 10 >= bytes_ / 100 * 99;
    }
    return false;
  }

 private:
  class Run final : public Subject {
   public:
    Run(KernelProcess& process, RunOrder order) : process_(process), order_(order) {}

    [[nodiscard]] PerfTarget target() const override { return {process_.child_->pid(), false}; }

    void release() override {
      give_up_ = wall_time() + process_.timeout_;
      send(process_.socket_.get(), &order_, sizeof order_, MSG_NOSIGNAL);
    }

    bool wait_until(Nanoseconds deadline) override {
      const Nanoseconds start = wall_time();
      const Nanoseconds wait = deadline - process_.machine_.now();
      for (Nanoseconds now = start; interruption().signal == 0 && now < give_up_; now = wall_time()) {
        const Nanoseconds left = wait - (now - start);
        if (wait_for(process_.socket_.get(), std::min({left, give_up_ - now, second}))) break;
        if (left <= 0) return false;
      }
      return true;
    }

    Outcome finish() override { return {.status = interrupted_status(), .cpu_time = process_.take_answer()}; }

   private:
    KernelProcess& process_;
    RunOrder order_;
    Nanoseconds give_up_ = 0;
  };

  Nanoseconds take_answer() {
    Nanoseconds taken = 0;
    const ssize_t size = recv(socket_.get(), &taken, sizeof taken, MSG_DONTWAIT);
    const bool silent = size < 0 && errno == EAGAIN;
    if (size == sizeof taken || interruption().signal != 0) return taken;
    const std::unique_ptr<Child> child = std::move(child_);
    if (silent || !wait_for(child->ended(), second))
      throw KernelFailure(fmt::format("kernel {} hung: a run did not end within {:g} s", name_, in_seconds(timeout_)));
    const int status = child->reap().status;
    throw KernelFailure(status > 128 ? fmt::format("kernel {} crashed: {}", name_, strsignal(status - 128))
                                     : fmt::format("kernel {} ended its process, with status {}", name_, status));
  }

  Machine& machine_;
  std::string name_;
  std::uint64_t bytes_;
  Nanoseconds timeout_;
  Descriptor socket_;
  std::unique_ptr<Child> child_;
};

}  // namespace

std::unique_ptr<LoadedKernel> load_in_process(Machine& machine, const Workload& workload,
                                              const KernelOptions& options) {
  return std::make_unique<KernelProcess>(machine, workload, options);
}

}  // namespace pmukit
