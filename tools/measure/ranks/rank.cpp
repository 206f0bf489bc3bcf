#include "pmukit/tools/measure/ranks/rank.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/local_socket.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr int max_ranks = 100'000'000;
constexpr std::uint64_t first_special_slurm_step = 0xfffffff0;  // Batch, interactive and extern steps.

std::string launcher_variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

/// Of the first variable that is set.
int launcher_number(std::initializer_list<const char*> names, int min, int absent) {
  for (const char* name : names) {
    if (getenv(name) != nullptr) return static_cast<int>(parse_number(launcher_variable(name), name, min, max_ranks));
  }
  return absent;
}

/// It becomes part of the names of files and sockets.
std::string job_name(std::string text) {
  constexpr std::size_t longest = 64;
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  return text.substr(text.size() - std::min(text.size(), longest));
}

std::optional<Rank> slurm_rank() {
  const std::string job = launcher_variable("SLURM_JOB_ID");
  const std::string step = launcher_variable("SLURM_STEP_ID");
  const bool of_srun = job.empty() || to_number(step).value_or(UINT64_MAX) < first_special_slurm_step;
  if (getenv("SLURM_PROCID") == nullptr || !of_srun || getenv("SLURM_PTY_PORT") != nullptr) return std::nullopt;
  const std::string counts = launcher_variable("SLURM_STEP_TASKS_PER_NODE");
  return Rank{launcher_number({"SLURM_PROCID"}, 0, 0), launcher_number({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, 1, 1),
              counts.empty() ? 1 : slurm_tasks_on(counts, launcher_number({"SLURM_NODEID"}, 0, 0)),
              job.empty() ? "" : job_name(job + "." + step)};
}

}  // namespace

Value Rank::describe() const { return Value::Map{{"rank", rank}, {"size", size}, {"job", job}}; }

int slurm_tasks_on(std::string_view counts, int node) {
  constexpr std::string_view what = "a count in SLURM_STEP_TASKS_PER_NODE";
  std::uint64_t nodes = 0;
  for (const std::string_view part : split(counts, ',')) {
    const std::size_t times = part.ends_with(')') ? part.find("(x") : std::string_view::npos;
    nodes += times == std::string_view::npos
                 ? 1
                 : parse_number(part.substr(times + 2, part.size() - times - 3), what, 1, max_ranks);
    if (std::cmp_less(node, nodes)) return static_cast<int>(parse_number(part.substr(0, times), what, 1, max_ranks));
  }
  bad_input("SLURM_STEP_TASKS_PER_NODE is '{}', which has no node {}", counts, node);
}

std::optional<Rank> launcher_rank() {
  if (equal_ignoring_case(launcher_variable("PMUKIT_RANKS"), "off")) return std::nullopt;
  // mpirun comes first: inside an allocation its ranks also inherit the variables of the step that started it.
  std::optional<Rank> rank;
  if (getenv("OMPI_COMM_WORLD_RANK") != nullptr) {
    rank = {launcher_number({"OMPI_COMM_WORLD_RANK"}, 0, 0), launcher_number({"OMPI_COMM_WORLD_SIZE"}, 1, 1),
            launcher_number({"OMPI_COMM_WORLD_LOCAL_SIZE"}, 1, 1), job_name(launcher_variable("PMIX_NAMESPACE"))};
  } else if (getenv("PMI_RANK") != nullptr && (getenv("MPI_LOCALNRANKS") != nullptr || !slurm_rank())) {
    rank = {launcher_number({"PMI_RANK"}, 0, 0), launcher_number({"PMI_SIZE"}, 1, 1),
            launcher_number({"MPI_LOCALNRANKS"}, 1, 1), job_name(launcher_variable("SLURM_JOB_ID")),
            local_socket::peer_pid(Descriptor(dup(launcher_number({"PMI_FD"}, 0, -1))))};
  } else {
    rank = slurm_rank();
  }
  if (rank) rank->size = std::max(rank->size, rank->rank + 1);
  return rank;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string expand_rank_pattern(std::string_view pattern) {
  std::string path;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char code = pattern[i] == '%' && i + 1 < pattern.size() ? pattern[i + 1] : '\0';
    if (code != 'h' && code != 'r' && code != 'j' && code != '%') {
      path += pattern[i];
      continue;
    }
    const Rank rank = launcher_rank().value_or(Rank{.job = job_name(launcher_variable("SLURM_JOB_ID"))});
    path += code == 'h' ? host_name() : code == 'r' ? std::to_string(rank.rank) : code == 'j' ? rank.job : "%";
    ++i;
  }
  return path;
}

}  // namespace pmukit
