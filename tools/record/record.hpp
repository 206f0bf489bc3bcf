#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pmukit/pebs/perf_data/writer.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"
#include "pmukit/tools/record/call_graph.hpp"

namespace pmukit {

/// Takes part in a recording, as something that measures beside the samples does.
class RecordObserver {
 public:
  virtual ~RecordObserver() = default;

  /// What it counts itself, which decides the routes to try.
  [[nodiscard]] virtual Selection counted() const { return {}; }
  /// The subject is held and the events are open. A sample's time is Machine::now() plus `clock_offset`.
  virtual void start(Engine& engine, Nanoseconds clock_offset) = 0;
  /// Called once the subject runs, and again at each time that it returns, by Machine::now().
  [[nodiscard]] virtual Nanoseconds poll() = 0;
  /// The samples of one CPU, as they are written. Sample::event indexes the writer's events.
  virtual void take(std::span<const Sample> samples, PerfWriter& writer) = 0;
  /// Sampling has stopped. The file is still open for events, samples and annotations.
  virtual void finish(PerfWriter& writer, Result& result) = 0;
};

struct RecordRequest {
  MeasureOptions where;
  std::string output = "perf.data";
  /// Lists of events. With none, and neither of the next two, cycles; or cpu-clock where there is no PMU.
  std::vector<std::string> events;
  std::optional<std::uint64_t> load_latency;  ///< The threshold.
  bool stores = false;
  bool data = false;  ///< Whether all events sample data addresses, as far as they have any.
  /// At most one. Without, 4000 samples a second; but every page fault and other rare software event.
  std::optional<std::uint64_t> frequency, period;
  std::size_t buffer_bytes = 0;  ///< For each CPU; 0 leaves the choice to us.
  RecordObserver* observer = nullptr;
  CallGraph call_graph;
  bool allocations =
      false;  ///< Whether the command's objects are followed. It implies `data`, and by default page faults.
};

/// Samples into a perf.data file. The table "events" tells how each was sampled, and how often.
[[nodiscard]] Result record(Host& host, const RecordRequest& asked);

}  // namespace pmukit
