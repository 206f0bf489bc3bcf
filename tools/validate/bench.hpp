#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/msr/support/random.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"
#include "pmukit/tools/validate/runner.hpp"
#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

/// The one CPU on which kernels run and events count, on one route.
class Bench {
 public:
  /// With `counts_cores`, refuses at once if the route cannot count core events.
  Bench(Engine& engine, const RunnerOptions& options, bool counts_cores);

  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] Host& host() const { return engine_.host(); }
  [[nodiscard]] CpuId cpu() const { return options_.cpu; }
  [[nodiscard]] const Core& core() const { return host().core_of(cpu()); }
  /// Whether we, not the kernel, choose counters and write their registers.
  [[nodiscard]] bool programs_registers() const { return engine_.route() != Route::perf; }
  /// The general counters that no erratum rules out for user mode.
  [[nodiscard]] std::uint32_t sound_counters() const;

  /// The kernel that ran last stays loaded, since a large one takes long to set up.
  [[nodiscard]] KernelRunner& load(const Specimen& specimen);
  /// For the rest of the session. Refuses if they cannot be turned off.
  void turn_prefetchers_off();
  /// Gives the result "method", and the notes that go with it.
  void describe(Result& result) const;

 private:
  friend class Trial;

  [[nodiscard]] std::optional<std::uint64_t> smi_count();

  Engine& engine_;
  RunnerOptions options_;
  bool counts_cores_;
  Random random_;
  std::optional<KernelRunner> runner_;
  bool prefetchers_off_ = false;
  bool sees_smis_ = true;
  std::uint64_t runs_ = 0;
  std::uint64_t runs_repeated_ = 0;
};

/// The event, confined to one general counter.
[[nodiscard]] Event on_counter(Event event, int counter);

struct TrialOptions {
  bool less_idle = false;            ///< Takes off what is counted in the same time while no kernel runs.
  std::function<void(Plan&)> alter;  ///< Changes each pass before it is admitted.
};

/// Events of one kind (core, box or software) on one kernel. Each pass has whole runs to itself.
class Trial {
 public:
  Trial(Bench& bench, KernelRunner& runner, std::vector<Event> events, TrialOptions options = {});

  /// Runs each pass at every length, in a random order, `rounds` times.
  void add_rounds(int rounds);
  /// Runs each pass once, at the shortest length, which gives no slope.
  void glance();

  /// Why an event has no count; empty if it has.
  [[nodiscard]] const std::string& lost(std::size_t event) const { return lost_[event]; }
  [[nodiscard]] bool counted_any(std::size_t event) const;
  /// For a user's kernel, per copy of its body.
  [[nodiscard]] Slope slope(std::size_t event) const;

 private:
  /// The counts of one term of an event, by part and length.
  using Runs = std::vector<std::vector<std::vector<double>>>;

  void plan(const std::vector<std::size_t>& chosen);
  void plan_what_fits();
  void run(std::size_t pass, std::size_t part, std::size_t length);
  void measure_idle(std::size_t pass);
  void lose(std::size_t term, const std::string& why);
  [[nodiscard]] bool is_wanted(std::size_t pass) const;

  Bench& bench_;
  KernelRunner& runner_;
  std::vector<Event> events_;
  TrialOptions options_;
  Selection selection_;
  std::vector<Track> tracks_;
  std::vector<std::vector<std::size_t>> terms_of_pass_;
  std::vector<std::size_t> event_of_term_;
  std::vector<std::vector<std::size_t>> terms_of_event_;
  std::vector<std::string> lost_;
  std::vector<Runs> runs_;
  std::vector<double> idle_rates_;
};

}  // namespace pmukit
