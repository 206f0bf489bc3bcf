#include "pmukit/tools/measure/engine/selection.hpp"

#include <linux/perf_event.h>

#include <algorithm>
#include <tuple>

#include "pmukit/eventdb/free_running.hpp"
#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/results/readings.hpp"

namespace pmukit {
namespace {

/// The events of one text on each type of core that has them.
std::vector<std::pair<Event, const Core*>> resolve_on(std::span<const Core* const> cores, const std::string& text,
                                                      std::vector<std::string>& notes) {
  std::vector<std::pair<Event, const Core*>> found;
  std::vector<std::string> lacking;
  std::optional<Error> first_error;
  bool first = true;
  for (const Core* core : cores) {
    try {
      for (const Event& event : core->catalogue.resolve(text)) {
        if (event.unit == core_unit || first) found.emplace_back(event, event.unit == core_unit ? core : nullptr);
      }
      first = false;
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      lacking.push_back(core->pmu.perf_name);
    }
  }
  if (found.empty() && first_error) throw Error(*first_error);
  if (found.empty()) bad_input("{} is for a type of core that is not among the CPUs measured", text);
  if (!lacking.empty())
    notes.push_back(fmt::format("{} is not counted on {}, which lacks it", text, join(lacking, ", ")));
  return found;
}

/// An event of a group must be counted at the same time as its fellows, and one tied to a counter on that counter.
bool can_share_counter(const Event& a, const Event& b) {
  const auto how = [](const Event& event) {
    return std::tie(event.unit, event.encoding, event.box, event.user, event.kernel, event.precise, event.counters,
                    event.fixed, event.free_running, event.group, event.value_unit);
  };
  return a.terms.empty() && how(a) == how(b);
}

void make_user_only(Event& event) {
  if (is_box_event(event) || event.unit == free_running_unit || !event.kernel) return;
  const bool scheduler_event =
      event.unit == software_unit && (event.encoding.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                      event.encoding.config == PERF_COUNT_SW_CPU_MIGRATIONS);
  if (!event.user || scheduler_event) {
    refuse(
        "cannot count {}: it happens in kernel mode, and perf_event_paranoid allows user mode only.\nRun as root, "
        "or set the sysctl kernel.perf_event_paranoid to 1.",
        event.name);
  }
  event.kernel = false;
  event.name += event.name.ends_with('/') ? "u" : ":u";
}

}  // namespace

bool is_box_event(const Event& event) {
  if (event.unit == free_running_unit) return !free_running_msr(event).follows_process();
  return event.unit != core_unit && event.unit != software_unit;
}

Value extras_of(const Event& event) {
  Value::Map extra;
  for (const Extra& one : event.encoding.extra) extra.emplace_back(one.name, hex(one.value));
  return extra;
}

std::size_t Selection::add(const Event& event, const Core* core, std::size_t request) {
  const std::size_t index = events.size();
  events.push_back({event, core, request});
  for (Event term : event.terms) {
    term.group = event.group;
    events[index].terms.push_back(events.size());
    events.push_back({.event = std::move(term), .core = core, .request = request, .shown = false});
  }
  if (events.size() > max_events) bad_input("at most {} events can be counted at once", max_events);
  return index;
}

std::size_t Selection::add_sharing(const Event& event, const Core* core, std::size_t request) {
  const auto twin = std::find_if(events.begin(), events.end(), [&](const Selected& other) {
    return other.shown && other.core == core && other.takes_counter() && can_share_counter(event, other.event);
  });
  const std::vector<std::size_t> terms{static_cast<std::size_t>(twin - events.begin())};
  const std::size_t index = add(event, core, request);
  if (terms[0] != index) events[index].terms = terms;
  return index;
}

void Selection::leave_out(const std::function<bool(const Selected&)>& goes) {
  for (Selected& one : events) one.left_out = one.left_out || goes(one);
}

std::vector<std::size_t> Selection::counters() const {
  std::vector<std::size_t> found;
  for (std::size_t event = 0; event < events.size(); ++event) {
    if (events[event].takes_counter()) found.push_back(event);
  }
  return found;
}

std::vector<std::size_t> Selection::counters_of(std::size_t event) const {
  return events[event].terms.empty() ? std::vector{event} : events[event].terms;
}

bool Selection::counts_any(const std::function<bool(const Selected&)>& test) const {
  return std::any_of(events.begin(), events.end(),
                     [&](const Selected& one) { return one.takes_counter() && test(one); });
}

bool Selection::has_core_events() const {
  return counts_any([](const Selected& one) { return one.core != nullptr; });
}

bool Selection::has_box_events() const {
  return counts_any([](const Selected& one) { return is_box_event(one.event); });
}

std::vector<EventLabel> Selection::labels() const {
  std::vector<EventLabel> labels;
  labels.reserve(events.size());
  for (const Selected& one : events) labels.push_back({one.event.name, one.event.value_unit});
  return labels;
}

Selection select_events(Host& host, std::span<const std::string> texts, const Placement& placement) {
  if (texts.size() > max_events)
    bad_input("at most {} events can be counted at once, not {}", max_events, texts.size());
  Selection selection;
  std::vector<const Core*> cores;
  for (std::size_t request = 0; request < texts.size(); ++request) {
    if (const auto event = software_event(texts[request], host.options().catalogue.kernel_by_default)) {
      selection.add_sharing(*event, nullptr, request);
      continue;
    }
    if (cores.empty()) cores = cores_of(host, placement);
    for (auto& [event, core] : resolve_on(cores, texts[request], selection.notes)) {
      if (core != nullptr && cores.size() > 1 && event.core_pmu.empty()) {
        if (event.raw) {
          bad_input(
              "{} is a raw code, which means different things on this machine's types of core.\nWrite it as "
              "cpu_core/../ or cpu_atom/../, or choose CPUs of one type with -C.",
              texts[request]);
        }
        event.name = fmt::format("{}/{}/", core->pmu.perf_name, event.name);
      }
      if (event.group != 0) event.group = static_cast<int>(request) + 1;
      selection.add_sharing(event, core, request);
    }
  }
  return selection;
}

void restrict_to_allowed_modes(Host& host, Selection& selection) {
  if (try_perf(host.machine(), -1, true) != EACCES || try_perf(host.machine(), -1, false) != 0) return;
  for (Selected& one : selection.events) make_user_only(one.event);
}

std::vector<Reading> shown_readings(const Selection& selection, std::span<const Reading> counted) {
  std::vector<std::vector<const Reading*>> of_counter(selection.events.size());
  for (const Reading& reading : counted) of_counter[reading.event].push_back(&reading);
  std::vector<Reading> terms;
  for (std::size_t event = 0; event < selection.events.size(); ++event) {
    if (!selection.events[event].shown || selection.events[event].left_out) continue;
    for (const std::size_t counter : selection.counters_of(event)) {
      // A rerun that was interrupted leaves events that no pass has counted.
      if (of_counter[counter].empty()) terms.push_back({event, Scope(), 0, Status::not_counted});
      for (const Reading* reading : of_counter[counter]) {
        add_to(terms.emplace_back(Reading{event, reading->scope, 0, Status::absent}), *reading,
               selection.events[counter].event.sign);
      }
    }
  }
  return sum_readings(terms, [](const Scope& scope) { return scope; });
}

Table encodings_table(const Selection& selection) {
  Table table{"events", {{"name"}, {"unit"}, {"config"}, {"extra"}, {"user"}, {"kernel"}, {"source"}, {"errata"}}};
  table.in_terminal = table.in_csv = false;
  for (std::size_t shown = 0; shown < selection.events.size(); ++shown) {
    if (!selection.events[shown].shown) continue;
    for (const std::size_t counter : selection.counters_of(shown)) {
      const Event& event = selection.events[counter].event;
      table.rows.push_back({selection.events[shown].event.name, event.unit, hex(event.encoding.config),
                            extras_of(event), event.user, event.kernel, event.source, event.errata});
    }
  }
  return table;
}

}  // namespace pmukit
