#include "pmukit/tools/measure/engine/selection.hpp"

#include <linux/perf_event.h>

#include <algorithm>

#include "pmukit/msr/diagnosis.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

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

void make_user_only(Event& event) {
  if (is_box_event(event) || !event.kernel) return;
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

bool is_box_event(const Event& event) { return event.unit != core_unit && event.unit != software_unit; }

Value extras_of(const Event& event) {
  Value::Map extra;
  for (const Extra& one : event.encoding.extra) extra.emplace_back(one.name, hex(one.value));
  return extra;
}

void Selection::add(const Event& event, const Core* core, std::size_t request) {
  Row& row = rows.emplace_back(Row{event, core, request});
  for (const Event& term : event.terms.empty() ? std::span(&event, 1) : std::span(event.terms)) {
    row.counted.push_back(counted.size());
    counted.push_back({term, core});
    counted.back().event.group = event.group;
  }
  if (counted.size() > max_events) bad_input("at most {} events can be counted at once", max_events);
}

bool Selection::has_core_events() const {
  return std::any_of(counted.begin(), counted.end(), [](const Counted& one) { return one.core != nullptr; });
}

bool Selection::has_box_events() const {
  return std::any_of(counted.begin(), counted.end(), [](const Counted& one) { return is_box_event(one.event); });
}

Selection select_events(Host& host, std::span<const std::string> texts, const Placement& placement) {
  if (texts.size() > max_events)
    bad_input("at most {} events can be counted at once, not {}", max_events, texts.size());
  Selection selection;
  std::vector<const Core*> cores;
  for (std::size_t request = 0; request < texts.size(); ++request) {
    if (const auto event = software_event(texts[request], host.options().catalogue.kernel_by_default)) {
      selection.add(*event, nullptr, request);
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
      selection.add(event, core, request);
    }
  }
  return selection;
}

void restrict_to_allowed_modes(Host& host, Selection& selection) {
  if (try_perf(host.machine(), -1, true) != EACCES || try_perf(host.machine(), -1, false) != 0) return;
  for (Selection::Counted& one : selection.counted) make_user_only(one.event);
  for (Selection::Row& row : selection.rows) make_user_only(row.event);
}

}  // namespace pmukit
