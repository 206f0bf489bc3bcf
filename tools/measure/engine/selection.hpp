#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/placement.hpp"
#include "pmukit/tools/results/reading_table.hpp"

namespace pmukit {

inline constexpr std::size_t max_events = 4096;

/// One event of a measurement, on one type of core or box.
struct Selected {
  Event event;
  const Core* core = nullptr;  ///< Null unless it is a core event.
  std::size_t request = 0;     ///< The index of the text that asked for it.
  /// If it takes no counter of its own, the events whose sum it is, each times its Event::sign.
  std::vector<std::size_t> terms;
  bool shown = true;      ///< False for a term, and for what only the engine needs.
  bool left_out = false;  ///< Someone else counts it: another rank, or each thread for itself.

  [[nodiscard]] bool takes_counter() const { return terms.empty() && !left_out; }
};

/// The events of one measurement. Plans, readings and metrics all know an event by its index here.
struct Selection {
  std::vector<Selected> events;
  std::set<CpuId> siblings;  ///< Core events count there too, for metrics of whole cores. They are in no total.
  std::vector<std::string> notes;
  bool explains_passes = true;  ///< Whether notes say which events do not fit together, and why.

  /// Returns its index. A derived event brings its terms.
  std::size_t add(const Event& event, const Core* core, std::size_t request = 0);
  /// As add(), but what is counted already takes no second counter.
  std::size_t add_sharing(const Event& event, const Core* core, std::size_t request = 0);
  void leave_out(const std::function<bool(const Selected&)>& goes);

  /// The events that take counters.
  [[nodiscard]] std::vector<std::size_t> counters() const;
  /// The events that take the counters for this one: itself, or its terms.
  [[nodiscard]] std::vector<std::size_t> counters_of(std::size_t event) const;
  [[nodiscard]] bool counts_any(const std::function<bool(const Selected&)>& test) const;
  [[nodiscard]] bool has_core_events() const;
  [[nodiscard]] bool has_box_events() const;
  [[nodiscard]] std::vector<EventLabel> labels() const;
};

[[nodiscard]] bool is_box_event(const Event& event);
/// Its extra registers with their values, for a table.
[[nodiscard]] Value extras_of(const Event& event);

/// Resolves events, one text each, as split_events() gives them. On CPUs of several types each type gets its own.
[[nodiscard]] Selection select_events(Host& host, std::span<const std::string> texts, const Placement& placement);
/// Where the kernel lets us count user mode only, makes perf's events so and names them with ":u".
void restrict_to_allowed_modes(Host& host, Selection& selection);

/// From the readings of counters, those of the events that are shown, in their order.
[[nodiscard]] std::vector<Reading> shown_readings(const Selection& selection, std::span<const Reading> counted);
/// The table "events": each one's encoding and source.
[[nodiscard]] Table encodings_table(const Selection& selection);

}  // namespace pmukit
