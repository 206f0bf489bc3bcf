#include "pmukit/tools/measure/engine/subject.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/msr/support/user_files.hpp"
#include "pmukit/pebs/running_tasks.hpp"
#include "pmukit/tools/measure/engine/native_launcher.hpp"
#include "pmukit/tools/measure/engine/per_copy.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

bool is_program(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? std::optional(name) : std::nullopt;
  const char* path = getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    if (is_program(candidate)) return candidate;
  }
  return std::nullopt;
}

void expect_program(const std::string& name) {
  if (find_program(name)) return;
  if (name.find('/') == std::string::npos) bad_input("cannot run '{}': it is not found in PATH", name);
  bad_input("cannot run '{}': {}", name, access(name.c_str(), F_OK) == 0 ? "it is not executable" : error_text(errno));
}

/// The program, and the files that its arguments name, are not to be written over.
void declare_inputs(const std::vector<std::string>& command) {
  if (const auto program = find_program(command[0])) CommandFiles::declare(*program, CommandFiles::Use::input);
  for (const std::string& argument : std::span(command).subspan(1)) {
    if (access(argument.c_str(), F_OK) == 0) CommandFiles::declare(argument, CommandFiles::Use::input);
  }
}

void expect_nodes(Host& host, const Workload& workload) {
  if (workload.nodes.empty()) return;
  const auto online = parse_kernel_list(host.machine().read_file("/sys/devices/system/node/online").value_or("0"));
  const int node = workload.nodes[host.topology().cpus[0].id];
  if (std::count(online.begin(), online.end(), node) == 0)
    refuse("this machine has no node {} for the workload; it has {}", node, format_list(online));
}

void check_running_processes(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus) {
  if (!cpus.empty() || !spec.workload.empty()) bad_input("-p cannot go with -C, --workload or --isolate");
  host.launcher().expect_real_processes("attach to a process");
  for (const int pid : spec.pids) {
    if (!is_running(pid)) bad_input("there is no running process {}", pid);
    if (std::count(spec.pids.begin(), spec.pids.end(), pid) > 1) bad_input("-p names process {} twice", pid);
  }
}

}  // namespace

void check_subject(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus) {
  if (!spec.is_process() && !spec.duration && !host.bus().dry_run()) {
    bad_input("there is nothing to measure. Give a command after --, or --workload NAME, or --duration SECONDS");
  }
  if (!spec.command.empty() && !spec.workload.empty()) bad_input("give a command or --workload, not both");
  if (!spec.command.empty()) declare_inputs(spec.command);
  if (spec.assembly) check_assembly(host, spec);
  if (!spec.pids.empty()) check_running_processes(host, spec, cpus);
  if (!spec.workload.empty())
    expect_nodes(host, parse_workload(spec.workload, host.topology(), host.topology().cpus[0].id));
  if (host.bus().dry_run() || !spec.is_process()) return;
  if (!spec.command.empty()) {
    host.launcher().expect_real_processes(fmt::format("run '{}'", spec.command[0]));
    expect_program(spec.command[0]);
  }
  if (cpus.empty()) return;
  const std::vector<CpuId> runnable = host.machine().runnable_cpus();
  std::vector<CpuId> outside;
  std::set_difference(cpus.begin(), cpus.end(), runnable.begin(), runnable.end(), std::back_inserter(outside));
  if (!outside.empty()) {
    refuse(
        "cannot run on CPU {}: it is outside this cpuset, which has {}.\nChoose among those, or watch it with "
        "--duration alone.",
        format_list(outside), format_list(runnable));
  }
}

std::unique_ptr<Subject> launch(Host& host, const Workload& workload, std::span<const CpuId> cpus,
                                std::optional<Nanoseconds> duration) {
  if (host.bus().dry_run()) return std::make_unique<TimedSubject>(host.machine(), 0);
  return host.launcher().launch(workload, cpus, duration);
}

std::unique_ptr<Subject> launch(Host& host, const SubjectSpec& spec, std::span<const CpuId> cpus,
                                std::optional<Nanoseconds> time_needed) {
  Machine& machine = host.machine();
  if (host.bus().dry_run()) return std::make_unique<TimedSubject>(machine, 0);
  if (spec.custom) return spec.custom(host, cpus, time_needed);
  if (spec.assembly)
    return launch(host, repeated_assembly(host, spec), cpus, spec.duration.value_or(time_needed.value_or(second)));
  if (!spec.workload.empty()) {
    Workload workload = parse_workload(spec.workload, host.topology(), cpus[0]);
    workload.repeats *= spec.laps;
    return launch(host, workload, cpus, spec.duration ? spec.duration : time_needed);
  }
  std::unique_ptr<Subject> own = spec.command.empty() ? std::make_unique<TimedSubject>(machine, spec.duration)
                                                      : launch_command(machine, spec, cpus);
  return spec.pids.empty() ? std::move(own) : attach(machine, spec, std::move(own));
}

}  // namespace pmukit
