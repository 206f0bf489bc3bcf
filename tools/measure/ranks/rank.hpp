#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pmukit/tools/results/value.hpp"

namespace pmukit {

/// This process's place in a parallel job, as its launcher tells it.
struct Rank {
  int rank = 0;
  int size = 1;
  int on_this_host = 1;  ///< How many ranks, this one included.
  std::string job;       ///< Empty if the launcher gives no name.
  int proxy = 0;         ///< The PID of Hydra's process on this host, which tells its nameless jobs apart.

  /// JSON's "rank" object.
  [[nodiscard]] Value describe() const;
};

/// From the environment of Open MPI, Hydra (MPICH, Intel MPI) or Slurm's srun. Nothing outside a launcher, in a batch
/// script or interactive shell of Slurm, or with PMUKIT_RANKS=off.
[[nodiscard]] std::optional<Rank> launcher_rank();
/// The tasks on one node, from Slurm's "2(x3),1".
[[nodiscard]] int slurm_tasks_on(std::string_view counts, int node);

[[nodiscard]] std::string host_name();
/// Fills in %h (host), %r (rank; 0 outside a launcher), %j (job) and %%. Any other % stays.
[[nodiscard]] std::string expand_rank_pattern(std::string_view pattern);

}  // namespace pmukit
