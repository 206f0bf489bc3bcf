#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pmukit {

inline constexpr const char* cpuset_mount = "/sys/fs/cgroup/cpuset";

/// A kernel setting that no file holds, and that hotplug destroys.
struct Attribute {
  enum class Kind {
    mode,      ///< "MODE:UID:GID" of a device node.
    affinity,  ///< The CPUs of a task, as a list.
    cpuset,    ///< A task's cgroup v1 cpuset.
  };

  Kind kind = Kind::mode;
  std::string node;
  int task = 0;
  std::uint64_t task_start = 0;  ///< Tells it from a later task with the same number.

  /// Nothing if the task is gone, or if only the kernel may move it.
  [[nodiscard]] static std::optional<Attribute> of_task(Kind kind, int task);

  /// As traces and journals spell it: NODE@mode, /proc/TID@affinity@START or /proc/TID@cpuset@START.
  [[nodiscard]] std::string name() const;
  /// Nothing for the path of a file.
  [[nodiscard]] static std::optional<Attribute> from_name(const std::string& name);

  /// On this computer, whose device nodes lie below `root`.
  [[nodiscard]] std::optional<std::string> read(const std::string& root) const;
  /// Returns 0 or an errno value.
  [[nodiscard]] int write(const std::string& root, const std::string& value) const;
};

}  // namespace pmukit
