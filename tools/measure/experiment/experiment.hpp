#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pmukit/tools/measure/stat.hpp"

namespace pmukit {

inline constexpr std::size_t max_experiment_cells = 100'000;
inline constexpr std::size_t max_experiment_runs = 1'000'000;

/// One combination of the matrix, with its parameters filled in.
struct Cell {
  /// A value of the file, and "FILE:LINE".
  struct Choice {
    std::string text;
    std::string place;
  };
  enum class Kind { events, group, thresholds, timing, metrics };

  std::vector<std::string> command;
  std::vector<std::pair<std::string, std::string>> environment;
  Choice subject;  ///< The command as a shell would take it, the workload or assembly, or empty for a duration.
  std::optional<std::string> init;  ///< If the subject is assembly, what runs before it.
  Kind kind = Kind::events;
  Choice measured;
  std::string over;
  Choice cpus, isolate;
  Choice hold, msr, load, load_rate;
  std::vector<std::optional<std::string>> parameters;  ///< Nothing for one that this cell does not use.

  [[nodiscard]] bool is_sweep() const { return kind == Kind::thresholds || !over.empty(); }
  [[nodiscard]] ConditionOptions conditions() const;
};

/// An experiment file, checked as far as that needs no machine.
struct Experiment {
  std::string path;
  Cell::Choice machine;  ///< Empty unless the file names one.
  std::string output;
  std::uint64_t seed = 1;
  std::uint64_t warmup = 0;
  std::uint64_t repeats = 1;
  std::optional<Nanoseconds> duration, slice;
  Route access = Route::automatic;
  Method method = Method::slice;
  bool per_scope = false;
  /// Those of [parameters], then the keys of conditions that the file has. So a table has a column only for those.
  std::vector<std::string> parameters;
  std::vector<Cell> cells;
  Value plot;  ///< Its [plot], if it has one.

  /// Changes with all that decides what is run, and not with comments or layout.
  [[nodiscard]] std::string fingerprint() const;
};

[[nodiscard]] Experiment parse_experiment(std::string_view text, const std::string& path);

/// One recorded run of a cell.
struct PlannedRun {
  std::size_t number = 0;  ///< From 1, in the order of running.
  std::size_t cell = 0;
  std::size_t repeat = 0;
};

/// Every repeat is a round of all cells, in a random order of its own. A rank gets whole cells.
[[nodiscard]] std::vector<PlannedRun> plan_runs(const Experiment& experiment, int rank = 0, int ranks = 1);

/// Puts "FILE:LINE" before the message of an Error that `check` throws.
void check_at(const std::string& place, const std::function<void()>& check);

}  // namespace pmukit
