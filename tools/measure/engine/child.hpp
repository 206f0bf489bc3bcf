#pragma once

#include <functional>
#include <string>
#include <thread>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/process.hpp"
#include "pmukit/tools/measure/engine/subject.hpp"

namespace pmukit {

/// A forked process that waits at a gate.
class Child {
 public:
  /// `body` runs in the child: it gets ready, calls `gate`, which returns on release(), and works or calls exec. An
  /// Error that it throws is thrown again here, or by release().
  explicit Child(const std::function<void(const std::function<void()>& gate)>& body);
  Child(const Child&) = delete;
  ~Child();

  [[nodiscard]] int pid() const { return pid_; }
  /// With `until_exec`, returns only once the child has replaced its program.
  void release(bool until_exec);
  /// Can be read once it has ended.
  [[nodiscard]] int ended() const { return ended_.get(); }
  [[nodiscard]] Outcome reap();
  /// Leaves it running.
  void abandon();

 private:
  /// What the watching thread has seen. It is read only after that thread has ended.
  struct Seen {
    std::optional<int> status;
    bool paused = false;
  };

  static void watch(int pid, Seen& seen);
  void throw_reported(const std::string& report);

  ChildStatusesKept statuses_kept_;
  std::shared_ptr<Seen> seen_ = std::make_shared<Seen>();
  int pid_ = -1;
  Descriptor channel_;
  Descriptor ended_;
  std::thread watcher_;
};

/// In a child: becomes the command. Its environment and user are settled before `gate` is called.
[[noreturn]] void exec_command(const SubjectSpec& spec, const std::function<void()>& gate);
/// In a child: under sudo, becomes the invoking user, unless the spec says otherwise.
void drop_privileges(const SubjectSpec& spec);
/// In a child: runs one copy of the workload on each CPU.
void run_workload(const Workload& workload, std::span<const CpuId> cpus, const ReportBoard& reports,
                  const std::function<void()>& gate);
/// Pins the calling thread, unless `cpus` is empty; refuses unless it gets exactly those.
void pin_to(std::span<const CpuId> cpus);

}  // namespace pmukit
