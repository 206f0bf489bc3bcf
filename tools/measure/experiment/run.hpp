#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pmukit/tools/measure/host.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

struct ExperimentRequest {
  std::string path;
  std::string output;  ///< Instead of the file's `output`, or of its name with ".csv".
  /// An empty `machine` is the file's, or else the host. A dry run checks the file and lists the runs that are left.
  HostOptions host{.machine = ""};
  std::optional<std::uint64_t> seed;  ///< Instead of the file's.
  bool as_root = false;
  bool output_to_stderr = false;
  /// Called before each run and after the last.
  std::function<void(std::size_t done, std::size_t total)> on_progress;
  /// Likewise for each cell, while the file is checked.
  std::function<void(std::size_t done, std::size_t total)> on_check;
};

/// Runs what the results file lacks, or under a launcher this rank's share of that. Gives the file as merge() does.
/// After a signal it gives no tables, and 128 plus the signal as the command's status.
[[nodiscard]] Result run_experiment(const ExperimentRequest& request);

}  // namespace pmukit
