#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/conditions/circumstances.hpp"
#include "pmukit/tools/measure/engine/core_tracks.hpp"
#include "pmukit/tools/measure/engine/routes.hpp"
#include "pmukit/tools/measure/engine/self_check.hpp"
#include "pmukit/tools/results/readings.hpp"

namespace pmukit {

class ExecWatch;

/// What one run gave.
struct Measurement {
  std::vector<Reading> readings;
  Nanoseconds elapsed = 0;
  Outcome outcome;
  std::optional<Nanoseconds> busy;  ///< How long the CPUs counted were not idle, by the kernel's ticks.
};

/// What measures during a run: counters, a sampler, or nothing at all.
class Instrument {
 public:
  virtual ~Instrument() = default;

  /// The subject is still held. If this refuses, another route may be tried.
  virtual void start() {}
  /// Returns when the subject has ended.
  virtual void follow(Subject& subject) { std::ignore = subject.wait_until(never); }
  /// Stops, verifies, and gives the readings of the whole run.
  [[nodiscard]] virtual std::vector<Reading> stop() { return {}; }
};

/// Why a subject is run.
enum class Purpose {
  measurement,  ///< The user's subject runs, so no other route is tried afterwards.
  trial,        ///< A run of our own, such as a self-check.
};

/// One measurement on one route: plan, admit, self-check, then runs. Every command and every interface goes through
/// it, so all that decides whether a number can be trusted is here.
class Engine {
 public:
  /// What follows if the route proves Unsound: the next one, or null readings that say so.
  enum class Fallback { next_route, none };

  Engine(Host& host, const MeasureOptions& options, Placement placement, Route route, Fallback fallback);
  Engine(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] Session& session() { return session_; }
  [[nodiscard]] CoreTracks& core_tracks() { return core_tracks_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] Circumstances& circumstances() { return circumstances_; }
  [[nodiscard]] Route route() const { return route_; }
  [[nodiscard]] bool last_resort() const { return fallback_ == Fallback::none; }
  [[nodiscard]] bool committed() const { return committed_; }

  /// If one was asked for. The first time, it is calibrated by runs of our own.
  void apply_thread_filter(Selection& selection);
  /// Only reads, unless a thread filter must be calibrated. Names in the selection may gain ":u".
  [[nodiscard]] std::vector<Track> plan(Selection& selection);
  /// For events that are placed elsewhere, with no thread filter.
  [[nodiscard]] std::vector<Track> plan(Selection& selection, const Placement& placement);
  /// For some of the events that take counters, as if there were no others.
  [[nodiscard]] std::vector<Track> plan(Selection& selection, const Placement& placement,
                                        std::span<const std::size_t> events);
  /// Locks and saves all that the tracks use, isolates, moves this thread off the measured CPUs, and runs the
  /// self-checks that the events planned so far call for.
  void admit(std::span<const Track> tracks);
  /// A built-in workload repeats for `time_needed`.
  [[nodiscard]] std::unique_ptr<Subject> launch(std::optional<Nanoseconds> time_needed = std::nullopt) const;
  /// The one run sequence: start, release, follow, stop, end the subject, judge the readings.
  [[nodiscard]] Measurement run(const Selection& selection, Subject& subject, Instrument& instrument,
                                Purpose purpose = Purpose::measurement);
  /// Voids the readings of events that failed their self-check. run() does so itself.
  void judge(const Selection& selection, std::span<Reading> readings);
  /// Zero is a result only if the counters count at all. If all core readings are zero, this tries them on a workload.
  void doubt_silence(const Selection& selection, std::span<Reading> readings);
  /// That of load latency on this type of core, once admit() has run it.
  [[nodiscard]] SelfCheck self_check(const Core& core) const;

  /// For a caller that puts events on trial itself, a pass at a time: they get neither self-checks nor notes.
  void leave_events_to_caller() { judges_events_ = false; }
  /// Says that the cores are sampled by the kernel, whatever the route to the boxes.
  void sample_through_perf() { cores_through_perf_ = counts_cpus_or_process_ = true; }
  /// In a run of this `length`, turns kept each measured CPU from its work for at most `lost`.
  void add_interruptions(Nanoseconds lost, Nanoseconds length) {
    time_interrupted_ += lost;
    time_in_turns_ += length;
  }
  /// For an event that was planned and then never counted.
  void forget_errata_of(const std::string& event);
  /// Each text is kept once.
  void note(const std::string& text);
  /// "msr", or "msr+perf" when a process is counted beside boxes.
  [[nodiscard]] std::string route_name() const;
  [[nodiscard]] std::string heading() const;
  /// Gives the result its machine, versions, command line and heading, once the last run is over.
  void describe(Result& result);
  /// Restores the machine, and gives the result the notes.
  void restore(Result& result);

 private:
  enum class Moment { just_set, after_runs };

  [[nodiscard]] Value versions() const;
  void step_aside();
  void hold_and_admit(std::vector<const Plan*> plans);
  void judge_held();
  void run_self_checks();
  void watch_exec(const PerfTarget& target);
  void end_exec_watch(Outcome& outcome);
  void take_note_of(const Selected& counted);
  [[nodiscard]] bool counts_sockets() const { return counts_boxes_ && !thread_id_; }
  [[nodiscard]] std::vector<std::string> held_faults(Moment moment);

  Host& host_;
  const MeasureOptions& options_;
  Placement placement_;
  Route route_;
  Fallback fallback_;
  bool committed_ = false;
  bool judges_events_ = true;
  bool cores_through_perf_ = false;
  bool counts_cpus_or_process_ = false;
  bool counts_boxes_ = false;
  bool counts_listed_events_ = false;
  bool is_void_ = false;                   // The command was lost, or what was held did not last.
  std::unique_ptr<ExecWatch> exec_watch_;  // While a command is measured as a process.
  std::optional<std::uint64_t> prefetch_control_;
  std::vector<CpuId> bound_before_;
  std::optional<Plan> held_;  // The isolation and the conditions.
  std::optional<int> thread_id_;
  std::map<const Core*, std::optional<SelfCheck>> self_checks_;  // Nothing while one is still to be run.
  std::map<const Core*, SelfCheck> liveness_;
  std::map<std::string, std::vector<std::string>> events_of_erratum_;
  Session session_;
  CoreTracks core_tracks_;
  std::vector<std::string> notes_;
  Nanoseconds time_interrupted_ = 0;
  Nanoseconds time_in_turns_ = 0;
  Circumstances circumstances_{host_, options_, placement_, route_};
};

/// Runs `body` on the first route that can count the selection, and describes the machine in its result.
[[nodiscard]] Result measure(Host& host, const MeasureOptions& options, Placement placement, const Selection& selection,
                             const std::function<Result(Engine&)>& body);

}  // namespace pmukit
