#pragma once

#include <optional>
#include <string>

namespace pmukit {

// What hotplug destroys and no file holds is read and written like a file, so that one journal serves for all:
//   /proc/TID@affinity@START   the CPUs of a task, as a list
//   /proc/TID@cpuset@START     its cgroup v1 cpuset
//   PATH@mode                  "MODE:UID:GID" of a device node
// START is the task's start time, which tells it from a later task with the same number.

inline constexpr const char* cpuset_mount = "/sys/fs/cgroup/cpuset";

[[nodiscard]] bool is_attribute(const std::string& path);
[[nodiscard]] std::optional<std::string> read_attribute(const std::string& path);
/// Returns 0 or an errno value.
[[nodiscard]] int write_attribute(const std::string& path, const std::string& value);
/// The path of a task's attribute; nothing if the task is gone, or if only the kernel may move it.
[[nodiscard]] std::optional<std::string> task_attribute(const std::string& task, const std::string& name);

}  // namespace pmukit
