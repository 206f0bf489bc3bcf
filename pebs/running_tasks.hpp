#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pmukit/msr/machine.hpp"
#include "pmukit/pebs/perf_data/records.hpp"

// The kernel reports only what changes during a recording. These describe what was there before, as of moment 0.
namespace pmukit {

/// The mappings of code in the text of a /proc/PID/maps, and with `data` the others too.
[[nodiscard]] std::vector<TaskChange> parse_maps(std::string_view text, std::uint32_t pid, bool data);
/// Empty if the process is gone.
[[nodiscard]] std::vector<int> threads_of(int pid);
[[nodiscard]] std::vector<int> running_processes();
/// Whether any of its threads still runs.
[[nodiscard]] bool is_running(int pid);
/// A process's threads, their names and its mappings.
[[nodiscard]] std::vector<TaskChange> describe_process(int pid, bool data);
/// The mappings of the kernel and its modules; none if their addresses are hidden.
[[nodiscard]] std::vector<TaskChange> describe_kernel();
/// Adds the NUMA nodes, with their CPUs and physical memory.
void describe_nodes(Machine& machine, ProfileHeader& header);

}  // namespace pmukit
