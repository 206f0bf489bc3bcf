#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/workloads/assembly.hpp"
#include "pmukit/tools/workloads/subject.hpp"

namespace pmukit {

/// At most one of `command`, `workload`, `assembly` and `custom`. Without any, the machine is watched for `duration`;
/// with one, `duration` ends it, and a workload repeats until then.
struct SubjectSpec {
  std::vector<std::string> command;
  std::string workload;
  /// Gets the CPUs to pin to, and the time that a workload would need to give every pass its turns.
  std::function<std::unique_ptr<Subject>(Host&, std::span<const CpuId>, std::optional<Nanoseconds>)> custom;
  std::optional<Nanoseconds> duration;
  std::vector<std::pair<std::string, std::string>> environment;  ///< Variables to set for the command.
  bool as_root = false;           ///< Under sudo a command otherwise runs as the invoking user.
  bool output_to_stderr = false;  ///< Where the command's standard output goes.
  /// Running processes that are measured instead, until they end. A command or `duration` then only sets the time.
  std::vector<int> pids;
  std::uint64_t laps = 1;                ///< How many times a workload with no duration does its work.
  std::optional<AssemblyText> assembly;  ///< A workload of the user's own.

  [[nodiscard]] bool is_workload() const { return !workload.empty() || assembly; }
  [[nodiscard]] bool is_process() const { return !command.empty() || is_workload() || custom || !pids.empty(); }
};

/// Bad input if the spec is contradictory or its command cannot be found; refuses if it cannot run on `cpus`.
void check_subject(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus);
/// Pinned to `cpus`, unless there are none. A workload runs once on each, or with no duration of its own repeats for
/// `time_needed`. In a dry run nothing is started.
[[nodiscard]] std::unique_ptr<Subject> launch(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus,
                                              std::optional<Nanoseconds> time_needed = std::nullopt);
[[nodiscard]] std::unique_ptr<Subject> launch(Host& host, const Workload& workload, std::span<const CpuId> cpus,
                                              std::optional<Nanoseconds> duration = std::nullopt);

}  // namespace pmukit
