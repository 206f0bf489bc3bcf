#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/counters.hpp"
#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit {

struct Outcome {
  int status = 0;  ///< As a shell gives it: 128 plus the signal, if one ended the run.
  std::optional<Nanoseconds> cpu_time;
};

/// What is measured. It is made ready, pinned and held; it runs only once the counters do.
class Subject {
 public:
  virtual ~Subject() = default;

  [[nodiscard]] virtual PerfTarget target() const { return {}; }
  virtual void release() = 0;
  /// True once it has ended, its duration is over, or a signal has come; false at the deadline, by the machine's clock.
  [[nodiscard]] virtual bool wait_until(Nanoseconds deadline) = 0;
  /// Ends it if it still runs, and waits for it.
  [[nodiscard]] virtual Outcome finish() = 0;
};

/// At most one of `command`, `workload` and `custom`. Without any, the machine is watched for `duration`; with one,
/// `duration` ends it, and a workload repeats until then.
struct SubjectSpec {
  std::vector<std::string> command;
  std::string workload;
  std::function<std::unique_ptr<Subject>(Host&, std::span<const CpuId>)> custom;
  std::optional<Nanoseconds> duration;
  std::vector<std::pair<std::string, std::string>> environment;  ///< Variables to set for the command.
  bool as_root = false;           ///< Under sudo a command otherwise runs as the invoking user.
  bool output_to_stderr = false;  ///< Where the command's standard output goes.

  [[nodiscard]] bool is_process() const { return !command.empty() || !workload.empty() || custom; }
};

/// Bad input if the spec is contradictory or its command cannot be found; refuses if it cannot run on `cpus`.
void check_subject(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus);
/// Pinned to `cpus`, unless there are none. A workload runs once on each. In a dry run nothing is started.
[[nodiscard]] std::unique_ptr<Subject> launch(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus);
[[nodiscard]] std::unique_ptr<Subject> launch(Host& host, Workload workload, std::span<const CpuId> cpus,
                                              std::optional<Nanoseconds> duration = std::nullopt);

}  // namespace pmukit
