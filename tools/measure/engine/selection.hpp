#pragma once

#include <span>
#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit {

inline constexpr std::size_t max_events = 4096;

/// The events of one measurement, resolved for the types of core that it covers.
struct Selection {
  /// What takes a counter.
  struct Counted {
    Event event;
    const Core* core = nullptr;  ///< Null unless it is a core event.
  };
  /// What is shown: one event on one type of core or box, or a sum of several.
  struct Row {
    Event event;
    const Core* core = nullptr;
    std::size_t request = 0;           ///< The index of the text that asked for it.
    std::vector<std::size_t> counted;  ///< Its terms, each to be taken times its Event::sign.
  };

  std::vector<Counted> counted;
  std::vector<Row> rows;
  std::vector<std::string> notes;

  void add(const Event& event, const Core* core, std::size_t request = 0);
  [[nodiscard]] bool has_core_events() const;
  [[nodiscard]] bool has_box_events() const;
};

[[nodiscard]] bool is_box_event(const Event& event);
/// Its extra registers with their values, for a table.
[[nodiscard]] Value extras_of(const Event& event);

/// Resolves events, one text each, as split_events() gives them. On CPUs of several types each type gets its own row.
[[nodiscard]] Selection select_events(Host& host, std::span<const std::string> texts, const Placement& placement);
/// Where the kernel lets us count user mode only, makes perf's events so and names them with ":u".
void restrict_to_allowed_modes(Host& host, Selection& selection);

}  // namespace pmukit
