#include "pmukit/tools/validate/survey.hpp"

#include <algorithm>
#include <map>

#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/validate/kernel_runs.hpp"
#include "pmukit/tools/validate/stored_values.hpp"

namespace pmukit {
namespace {

/// All runs together, if every event counted on every kernel. Claims and setting kernels up get the rest of ten
/// minutes.
constexpr Nanoseconds time_for_runs = 240 * second;
/// Fewer than this in the shortest run may be an interrupt's, or the start's and end's.
constexpr double least_counts = 20;

bool leaves_the_core(const Kernel& kernel) {
  return kernel.has_partner || kernel.footprint == Footprint::l3 || kernel.footprint == Footprint::far_beyond_l3;
}

bool bears_on(const Workload& kernel, const Event& event) {
  const bool is_outside = is_box_event(event) || is_offcore_mask(event.name);
  return !is_outside || kernel.name == "loop" || leaves_the_core(*kernel.parts[0].kernel);
}

/// About the share of a pass that an event takes.
double passes_for(const Event& event) { return event.taken_alone ? 1 : event.encoding.extra.empty() ? 0.25 : 0.5; }

std::string bits_as_key(const Event& event) {
  if (!event.terms.empty()) return event.name;
  std::string key = fmt::format("{} {:x} {} {} {:x}", event.unit, event.encoding.config, event.fixed.value_or(-1),
                                event.free_running.value_or(-1), event.counters);
  for (const Extra& extra : event.encoding.extra) key += fmt::format(" {:x}={:x}", extra.address, extra.value);
  return key;
}

}  // namespace

bool SurveyedEvent::was_measured() const {
  return std::any_of(rates.begin(), rates.end(), [](const auto& rate) { return rate.has_value(); });
}

bool SurveyedEvent::has_a_rate() const {
  return std::any_of(rates.begin(), rates.end(), [](const auto& rate) { return rate && rate->value > 0; });
}

EventSurvey::EventSurvey(KernelCpu& cpu, Steps& steps, std::vector<Event> events, std::span<const Workload> kernels,
                         Kernels which)
    : cpu_(cpu), steps_(steps), kernels_(kernels) {
  std::map<std::string, std::size_t> first_of_bits;
  for (Event& event : events) {
    const std::size_t index = found_.events.size();
    const bool is_whole = event.incomplete.empty();
    first_with_its_bits_.push_back(is_whole ? first_of_bits.try_emplace(bits_as_key(event), index).first->second
                                            : index);
    SurveyedEvent& added = found_.events.emplace_back(SurveyedEvent{std::move(event), Rates(kernels.size())});
    added.lost = added.event.incomplete;
  }
  for (const Workload& kernel : kernels) {
    for (const bool of_boxes : {false, true}) {
      Step step{fmt::format("rates through {} on {} of {}", to_string(cpu.engine().route()), kernel.name,
                            of_boxes ? "boxes" : "the core"),
                found_.kernels.size()};
      for (std::size_t i = 0; i < found_.events.size(); ++i) {
        const Event& event = found_.events[i].event;
        if (first_with_its_bits_[i] == i && event.incomplete.empty() && is_box_event(event) == of_boxes &&
            (which == Kernels::all_on_all || bears_on(kernel, event)))
          step.events.push_back(i);
      }
      if (step.events.empty()) continue;
      steps.expect(step.name, step.events.size() + work_of_setting_up(of_boxes ? 0 : kernel.parts[0].bytes));
      plan_.push_back(std::move(step));
    }
    found_.kernels.push_back(kernel.name);
  }
  choose_shortest_run();
}

void EventSurvey::choose_shortest_run() {
  // A first look, and then one run of each length.
  constexpr double shortest_runs_of_a_pass = 1 + run_lengths * (run_lengths + 1) / 2.0;
  double passes = 1;
  for (const Step& step : plan_) {
    for (const std::size_t event : step.events) passes += passes_for(found_.events[event].event);
  }
  const auto affordable = static_cast<Nanoseconds>(time_for_runs / (passes * shortest_runs_of_a_pass));
  found_.shortest_run = std::clamp(affordable, millisecond / 4, 2 * millisecond);
}

/// Most events count next to nothing on most kernels, and one short run shows that. Only the others are given a slope.
void EventSurvey::measure_some(KernelRunner& runner, std::span<const std::size_t> some, Value::List& findings) {
  const RunsOptions options{.step = runner.iterations_in(found_.shortest_run)};
  const double least_rate = least_counts / static_cast<double>(options.step);
  std::vector<Event> events, counting;
  for (const std::size_t event : some) events.push_back(found_.events[event].event);
  KernelRuns first_look(cpu_, runner, events, options);
  first_look.glance();
  if (interruption().signal != 0) return;
  const auto counts = [&](std::size_t i) {
    return first_look.lost(i).empty() && first_look.first_count(i) >= least_counts;
  };
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (counts(i)) counting.push_back(events[i]);
  }
  KernelRuns runs(cpu_, runner, counting, options);
  runs.add_rounds(1);
  for (std::size_t i = 0, next = 0; i < events.size(); ++i) {
    const auto own = counts(i) ? std::optional(next++) : std::nullopt;
    if (const std::string& lost = own ? runs.lost(*own) : first_look.lost(i); !lost.empty()) {
      findings.emplace_back(Value::List{some[i], lost});
      continue;
    }
    const Slope slope = own ? runs.slope(*own) : Slope{};
    const double doubt = std::max(least_rate, slope.error);
    findings.emplace_back(
        Value::List{some[i], stored(slope.value > doubt ? slope : Slope{0, doubt}), first_look.first_count(i) > 0});
  }
}

/// For each event its index, then either why it was lost, or its rate and whether it counted at all. A kernel that
/// cannot run gives the reason alone.
Value EventSurvey::measure(const Step& step) {
  constexpr std::size_t events_at_once = 512;
  std::vector<std::size_t> wanted = step.events;
  // What could not be counted on any kernel so far is a box that is absent, or the like.
  std::erase_if(wanted,
                [&](std::size_t i) { return !found_.events[i].lost.empty() && !found_.events[i].was_measured(); });
  Value::List findings;
  if (wanted.empty() || interruption().signal != 0) return findings;
  KernelRunner* runner = nullptr;
  try {
    runner = &cpu_.load(kernels_[step.kernel]);
    for (std::size_t first = 0; first < wanted.size() && interruption().signal == 0; first += events_at_once)
      measure_some(*runner, std::span(wanted).subspan(first, std::min(events_at_once, wanted.size() - first)),
                   findings);
  } catch (const KernelFailure& failure) {
    return failure.what();
  } catch (const Error& error) {
    if (runner != nullptr && !cpu_.engine().committed()) throw;
    return error.what();
  }
  return findings;
}

void EventSurvey::take_findings(const Step& step, const Value& findings) {
  if (const auto* why = std::get_if<std::string>(&findings.get()))
    add_once(found_.notes, fmt::format("kernel {} is skipped: {}", found_.kernels[step.kernel], *why));
  for (const Value& finding : items_of(findings)) {
    const auto fields = items_of(finding);
    const double index = fields.size() < 2 ? -1 : fields[0].number().value_or(-1);
    if (index < 0 || index >= static_cast<double>(found_.events.size())) continue;
    SurveyedEvent& event = found_.events[static_cast<std::size_t>(index)];
    event.rates[step.kernel] = slope_from(fields[1]);
    if (!event.rates[step.kernel]) event.lost = fields[1].text();
    event.counted_any = event.counted_any || fields.back().text() == "true";
  }
}

SurveyFindings EventSurvey::run() && {
  for (const Step& step : plan_) take_findings(step, steps_.take(step.name, [&] { return measure(step); }));
  for (std::size_t i = 0; i < found_.events.size(); ++i) {
    SurveyedEvent& own = found_.events[i];
    if (interruption().signal != 0 && own.lost.empty()) own.lost = "the run was interrupted";
    if (first_with_its_bits_[i] == i) continue;
    const SurveyedEvent& first = found_.events[first_with_its_bits_[i]];
    own = {std::move(own.event), first.rates, first.counted_any, first.lost};
  }
  return std::move(found_);
}

}  // namespace pmukit
