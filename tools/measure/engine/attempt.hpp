#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/tools/measure/engine/core_tracks.hpp"
#include "pmukit/tools/measure/engine/selection.hpp"
#include "pmukit/tools/results/result.hpp"

namespace pmukit {

/// A measurement on one route to the counters, with its session.
class Attempt {
 public:
  /// With `last_resort`, a route that proves Unsound gives null readings; otherwise the next route is tried.
  Attempt(Host& host, const MeasureOptions& options, Placement placement, Route route, bool last_resort);

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] Session& session() { return session_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] Route route() const { return route_; }
  [[nodiscard]] bool last_resort() const { return last_resort_; }

  /// Only reads, unless a thread filter must be calibrated. The plans' event numbers index `selection.counted`, whose
  /// names may gain ":u".
  [[nodiscard]] std::vector<Track> plan(Selection& selection);
  /// For a run of our own, placed elsewhere and with no thread filter.
  [[nodiscard]] std::vector<Track> plan(Selection& selection, const Placement& placement);
  /// Locks and saves all that the tracks use, isolates, and moves this thread off the measured CPUs.
  void admit(std::span<const Track> tracks);
  [[nodiscard]] std::unique_ptr<Subject> launch() const;
  /// Says that the subject is about to run, after which no other route is tried.
  void commit() { committed_ = true; }
  [[nodiscard]] bool committed() const { return committed_; }

  /// For a caller that gives every pass runs of its own: no note says why there are several.
  void expect_many_passes() { explains_passes_ = false; }
  /// Each text is kept once.
  void note(const std::string& text);
  /// Restores the machine, and gives the result its machine, command line, heading and notes.
  void finish(Result& result);
  /// "msr", or "msr+perf" when a process is counted beside boxes.
  [[nodiscard]] std::string route_name() const;
  [[nodiscard]] std::string heading() const;

 private:
  void step_aside();
  [[nodiscard]] bool counts_sockets() const { return counts_boxes_ && !thread_id_; }
  [[nodiscard]] std::vector<std::string> isolation_faults();

  Host& host_;
  const MeasureOptions& options_;
  Placement placement_;
  Route route_;
  bool last_resort_;
  bool committed_ = false;
  bool explains_passes_ = true;
  bool cores_through_perf_ = false;
  bool counts_cpus_or_process_ = false;
  bool counts_boxes_ = false;
  std::optional<std::uint64_t> prefetch_control_;
  std::optional<AffinityGuard> affinity_;
  std::optional<Plan> isolation_;
  std::optional<int> thread_id_;
  Session session_;
  CoreTracks core_tracks_;
  std::vector<std::string> notes_;
};

/// The route takes its writes but does not count: they did not hold, or a self-check failed.
class Unsound : public Error {
 public:
  explicit Unsound(const std::string& message) : Error(Fault::refused, message) {}
};

/// Runs `body` on the route asked for, or on the first of msr, msr-safe and perf on which it gets as far as
/// Attempt::commit(). `selection` tells which kinds of event there are. Signals end the run, and it is restored.
[[nodiscard]] Result measure(Host& host, const MeasureOptions& options, const Placement& placement,
                             const Selection& selection, const std::function<Result(Attempt&)>& body);

}  // namespace pmukit
