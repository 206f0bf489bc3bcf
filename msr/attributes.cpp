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

bool task_lives(const Attribute& attribute) {
  const auto now = Attribute::of_task(attribute.kind, attribute.task);
  return now && now->task_start == attribute.task_start;
}

int write_mode(const std::string& node, const std::string& value) {
  const auto parts = split(value, ':');
  if (parts.size() != 3) return EINVAL;
  const auto part = [&](int index, int base) {
    return static_cast<unsigned>(to_number(parts[index], base).value_or(0));
  };
  return chown(node.c_str(), part(1, 10), part(2, 10)) == 0 && chmod(node.c_str(), part(0, 8)) == 0 ? 0 : errno;
}

}  // namespace

std::optional<Attribute> Attribute::of_task(Kind kind, int task) {
  constexpr std::size_t flags_field = 6, start_field = 19;  // Counted from the one after the name.
  constexpr std::uint64_t pf_no_setaffinity = 0x04000000;
  const std::string stat = try_read_file(fmt::format("/proc/{}/stat", task)).value_or("");
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() <= start_field || (to_number(fields[flags_field]).value_or(0) & pf_no_setaffinity) != 0)
    return std::nullopt;
  return Attribute{.kind = kind, .task = task, .task_start = to_number(fields[start_field]).value_or(0)};
}

std::string Attribute::name() const {
  if (kind == Kind::mode) return node + "@mode";
  return fmt::format("/proc/{}@{}@{}", task, kind == Kind::affinity ? "affinity" : "cpuset", task_start);
}

std::optional<Attribute> Attribute::from_name(const std::string& name) {
  constexpr std::string_view tasks = "/proc/";
  if (name.ends_with("@mode")) return Attribute{.node = name.substr(0, name.rfind('@'))};
  const auto parts = split(name, '@');
  if (parts.size() != 3 || !name.starts_with(tasks)) return std::nullopt;
  return Attribute{.kind = parts[1] == "affinity" ? Kind::affinity : Kind::cpuset,
                   .task = static_cast<int>(to_number(parts[0].substr(tasks.size())).value_or(0)),
                   .task_start = to_number(parts[2]).value_or(0)};
}

std::optional<std::string> Attribute::read(const std::string& root) const {
  if (kind == Kind::mode) {
    struct stat status {};
    if (stat((root + node).c_str(), &status) != 0) return std::nullopt;
    return fmt::format("{:o}:{}:{}", status.st_mode & 07777, status.st_uid, status.st_gid);
  }
  if (!task_lives(*this)) return std::nullopt;
  if (kind == Kind::affinity) return fmt::format("{}", fmt::join(affinity(task), ","));
  return std::string(trim(try_read_file(fmt::format("/proc/{}/cpuset", task)).value_or("")));
}

int Attribute::write(const std::string& root, const std::string& value) const {
  if (kind == Kind::mode) return write_mode(root + node, value);
  if (!task_lives(*this)) return 0;
  if (kind == Kind::cpuset) {
    const Descriptor tasks(open((cpuset_mount + value + "/tasks").c_str(), O_WRONLY | O_CLOEXEC));
    return tasks ? write_all(tasks.get(), std::to_string(task)) : errno;
  }
  std::vector<CpuId> cpus;
  for (const std::string_view cpu : split(value, ','))
    cpus.push_back(static_cast<CpuId>(to_number(cpu).value_or(max_cpus)));
  return set_affinity(cpus, task);
}

}  // namespace pmukit
