#pragma once

#include <memory>
#include <optional>

#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

class ClockWatch;

/// What goes on around the runs of a measurement: the load beside them, their clocks, and a workload's own timing.
class Circumstances {
 public:
  Circumstances(Host& host, const MeasureOptions& options, const Placement& placement, Route route);
  Circumstances(const Circumstances&) = delete;
  ~Circumstances();

  /// Before the counters start. The subject that it returns stands for `subject` until end_run().
  [[nodiscard]] Subject& begin_run(Subject& subject);
  /// After they have stopped.
  void end_run();
  void take_timing(const Outcome& outcome);
  /// For a caller that could count the core's clock where the engine could not.
  void offer_core_hz(double hz) { offered_core_hz_ = hz; }
  /// For a result that depends on the clocks, and so shows them even if none is held.
  void show_clocks() { shows_clocks_ = true; }
  /// Makes a workload's own timing a figure of the result, as any condition does. A plain count has only its events.
  void show_timing() { shows_timing_ = true; }

  [[nodiscard]] std::optional<double> core_hz() const;
  [[nodiscard]] const std::optional<WorkloadTiming>& timing() const { return timing_; }
  /// Ends the load. Adds to the JSON's "machine", and to the result its facts, headings, figures and notes. Conditions
  /// that did not hold make it invalid.
  void describe(Value::Map& machine, Result& result);

 private:
  class Watched;

  void prepare();
  void describe_clocks(Value::Map& machine, Result& result) const;
  void describe_workload(Result& result) const;
  void describe_load(Result& result);

  Host& host_;
  const MeasureOptions& options_;
  const Placement& placement_;
  Route route_;
  bool shows_clocks_;
  bool shows_timing_;
  std::unique_ptr<ClockWatch> clocks_;
  std::unique_ptr<Subject> load_, watched_;
  std::optional<WorkloadTiming> timing_;
  std::optional<double> offered_core_hz_;
};

}  // namespace pmukit
