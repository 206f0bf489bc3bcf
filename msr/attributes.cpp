#include "pmukit/msr/attributes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::string_view mode_suffix = "@mode";

struct TaskAttribute {
  int task = 0;
  bool is_affinity = false;
};

std::string node_of(const std::string& path) { return path.substr(0, path.size() - mode_suffix.size()); }

/// Nothing if that task has ended.
std::optional<TaskAttribute> living_task(const std::string& path) {
  const auto parts = split(std::string_view(path).substr(path.rfind('/') + 1), '@');
  if (parts.size() != 3 || task_attribute(std::string(parts[0]), std::string(parts[1])) != path) return std::nullopt;
  return TaskAttribute{static_cast<int>(to_number(parts[0]).value_or(0)), parts[1] == "affinity"};
}

}  // namespace

bool is_attribute(const std::string& path) {
  return path.ends_with(mode_suffix) || (path.starts_with("/proc/") && path.find('@') != std::string::npos);
}

std::optional<std::string> task_attribute(const std::string& task, const std::string& name) {
  constexpr std::size_t flags_field = 6, start_field = 19;  // Counted from the one after the name.
  constexpr std::uint64_t pf_no_setaffinity = 0x04000000;
  const std::string stat = try_read_file("/proc/" + task + "/stat").value_or("");
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() <= start_field || (to_number(fields[flags_field]).value_or(0) & pf_no_setaffinity) != 0)
    return std::nullopt;
  return fmt::format("/proc/{}@{}@{}", task, name, fields[start_field]);
}

std::optional<std::string> read_attribute(const std::string& path) {
  if (path.ends_with(mode_suffix)) {
    struct stat status {};
    if (stat(node_of(path).c_str(), &status) != 0) return std::nullopt;
    return fmt::format("{:o}:{}:{}", status.st_mode & 07777, status.st_uid, status.st_gid);
  }
  const auto found = living_task(path);
  if (!found) return std::nullopt;
  if (found->is_affinity) return fmt::format("{}", fmt::join(affinity(found->task), ","));
  return std::string(trim(try_read_file(fmt::format("/proc/{}/cpuset", found->task)).value_or("")));
}

int write_attribute(const std::string& path, const std::string& value) {
  if (path.ends_with(mode_suffix)) {
    const auto parts = split(value, ':');
    if (parts.size() != 3) return EINVAL;
    const auto part = [&](int index, int base) {
      return static_cast<unsigned>(to_number(parts[index], base).value_or(0));
    };
    const std::string node = node_of(path);
    return chown(node.c_str(), part(1, 10), part(2, 10)) == 0 && chmod(node.c_str(), part(0, 8)) == 0 ? 0 : errno;
  }
  const auto found = living_task(path);
  if (!found) return 0;
  if (!found->is_affinity) {
    const Descriptor tasks(open((cpuset_mount + value + "/tasks").c_str(), O_WRONLY | O_CLOEXEC));
    return tasks ? write_all(tasks.get(), std::to_string(found->task)) : errno;
  }
  std::vector<CpuId> cpus;
  for (const std::string_view cpu : split(value, ','))
    cpus.push_back(static_cast<CpuId>(to_number(cpu).value_or(max_cpus)));
  return set_affinity(cpus, found->task);
}

}  // namespace pmukit
