#include "pmukit/tools/profile/folded.hpp"

#include <algorithm>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/profile/report_parts.hpp"

namespace pmukit {
namespace {

std::vector<const ReducedEvent*> folded_events(const Reduction& reduction) {
  std::vector<const ReducedEvent*> events;
  std::vector<std::string> names;
  for (const ReducedEvent& event : reduction.events()) {
    if (event.totals.samples != 0) names.push_back(events.emplace_back(&event)->name);
  }
  const bool before_and_after = events.size() == 2 && events[1]->baseline;
  if (events.size() > 1 && !before_and_after)
    bad_input("folded stacks hold one event. Choose one with -e: {}", printable(join(names, ", ")));
  return events;
}

std::uint64_t folded_count(const std::string& order, const ReducedEvent& event, const Totals& totals) {
  if (order == "samples") return totals.samples;
  if (order == "period") return totals.period;
  return order == "weight" ? totals.weight : static_cast<std::uint64_t>(event.measure(totals));
}

std::string folded_frames(const Reduction& reduction, Reduction::RowId row) {
  const std::size_t stack = reduction.key_index(Key::Kind::stack).value_or(0);
  std::string frames;
  for (std::size_t key = 0; key < reduction.keys().size(); ++key) {
    if (key == stack || reduction.keys()[key].kind == Key::Kind::address_space) continue;
    std::string frame = reduction.label(row, key).full_text();
    std::replace(frame.begin(), frame.end(), ';', ':');
    frames += frame + ';';
  }
  return printable(frames + reduction.label(row, stack).name);
}

}  // namespace

Result write_folded(Profiles& profiles, ReportOptions options,
                    const std::function<void(std::string_view bytes)>& sink) {
  constexpr std::size_t batch_bytes = 64 << 10;
  if (options.inclusive) bad_input("folded stacks hold every caller already, so they take no --inclusive");
  // The stack ends with the function.
  std::erase(options.by, "function");
  if (!any_needs_stacks(parse_keys(options.by))) options.by.emplace_back("stack");
  options.percentiles = false;
  const Reduction reduction(profiles, options);
  if (!reduction.key_index(Key::Kind::stack))
    bad_input("folded stacks hold every caller already, so they take no key 'caller'");
  const std::vector<const ReducedEvent*> events = folded_events(reduction);
  const std::string order = lower(options.sort);
  if (order == "weight" && !events.empty() && !events[0]->has_latency())
    bad_input("--sort weight needs samples with latencies");
  std::string text;
  for (const Reduction::RowId row : reduction.rows()) {
    text += folded_frames(reduction, row);
    for (const ReducedEvent* event : events)
      text += fmt::format(" {}", folded_count(order, *event, reduction.totals(row, *event)));
    text += '\n';
    if (text.size() >= batch_bytes) sink(std::exchange(text, {}));
  }
  sink(text);
  Result result = frame_of(reduction);
  add_notes(reduction, result);
  if (result.simulated) result.notes.emplace_back("these stacks are simulated, not measured");
  return result;
}

}  // namespace pmukit
