#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/measure/host.hpp"

namespace pmukit {

/// How a typical measurement fares on this machine, for this user.
struct JobTrial {
  enum class Verdict { works, works_another_way, fails };

  std::string job;
  Verdict verdict = Verdict::works;
  std::string finding;  ///< What follows its first line is the remedy.
};

/// Puts each kind of job through the engine as a dry run, and so through a run's own checks.
[[nodiscard]] std::vector<JobTrial> rehearse_jobs(Host& host);
/// Runs each for a moment, which also shows writes that do not take and events that do not count.
[[nodiscard]] std::vector<JobTrial> run_jobs(Host& host);

}  // namespace pmukit
