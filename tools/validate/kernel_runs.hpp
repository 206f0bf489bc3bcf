#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/validate/kernel_cpu.hpp"
#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

struct RunsOptions {
  bool less_idle = false;            ///< Takes off what is counted in the same time while no kernel runs.
  std::function<void(Plan&)> alter;  ///< Changes each pass before it is admitted.
  std::uint64_t step = 0;            ///< The iterations of the shortest run, if not the kernel's own.
};

/// Runs of one kernel under events of one kind (core, box or software). Each pass has whole runs to itself.
class KernelRuns {
 public:
  /// So many times an event, by its index among those given.
  struct Weighted {
    std::size_t event = 0;
    double weight = 1;
  };

  KernelRuns(KernelCpu& cpu, KernelRunner& runner, std::vector<Event> events, RunsOptions options = {});

  /// Runs each pass at every length, in a random order, `rounds` times. With `only`, just the passes of those events.
  void add_rounds(int rounds, std::span<const Weighted> only = {});
  /// Runs each pass once, at the shortest length, which gives no slope.
  void glance();

  /// Why an event has no count; empty if it has.
  [[nodiscard]] const std::string& lost(std::size_t event) const { return lost_[event]; }
  /// The most that a counter of the event saw in its first short run.
  [[nodiscard]] double first_count(std::size_t event) const;
  /// Events of one pass are added up run by run, so what disturbs them alike leaves their difference certain. For a
  /// user's kernel it is per copy of its body.
  [[nodiscard]] Slope slope(std::span<const Weighted> sum) const;
  [[nodiscard]] Slope slope(std::size_t event) const;

 private:
  /// Counts by the kernel's loop, then by length.
  using Counts = std::vector<std::vector<std::vector<double>>>;

  /// What takes a counter: an event, or a term of one.
  struct Counted {
    std::size_t event = 0;
    std::size_t pass = 0;
    Counts counts;
    double idle_rate = 0;
  };

  void plan(const std::vector<std::size_t>& chosen);
  void plan_what_fits();
  void index_counters();
  void run(std::size_t pass, std::size_t loop, std::size_t length);
  void measure_idle(std::size_t pass);
  void lose(std::size_t counter, const std::string& why);
  [[nodiscard]] bool is_wanted(std::size_t pass) const;
  [[nodiscard]] Slope fit(const Counts& counts) const;

  KernelCpu& cpu_;
  KernelRunner& runner_;
  std::vector<Event> events_;
  RunsOptions options_;
  std::vector<std::string> lost_;
  Selection selection_;
  std::vector<Track> tracks_;
  std::vector<std::vector<std::size_t>> counters_of_event_;  ///< These index the selection, as does the next.
  std::vector<std::vector<std::size_t>> counters_of_pass_;
  std::vector<Counted> counted_;
};

}  // namespace pmukit
