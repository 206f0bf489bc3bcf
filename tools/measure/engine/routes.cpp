#include "pmukit/tools/measure/engine/routes.hpp"

#include <algorithm>

#include "pmukit/msr/core_plan.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/engine.hpp"

namespace pmukit {
namespace {

std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

/// The first route's cause and remedy, then a line for each other route.
class RouteFailures {
 public:
  void add(Route route, const Error& error) {
    if (!first_) {
      first_ = error;
    } else if (std::string_view(first_->what()) != error.what()) {
      others_.push_back(fmt::format("--access {} fails too: {}", to_string(route), first_line(error.what())));
    }
    notes.push_back(fmt::format("the {} route does not work: {}", to_string(route), first_line(error.what())));
  }

  [[noreturn]] void raise(const std::vector<std::string>& session_notes) const {
    std::vector<std::string> parts{first_->what()};
    parts.insert(parts.end(), others_.begin(), others_.end());
    parts.insert(parts.end(), session_notes.begin(), session_notes.end());
    throw Error(first_->fault(), join(parts, "\n"));
  }

  void replace_with(const Error& error) {
    first_ = error;
    others_.clear();
  }

  std::vector<std::string> notes;

 private:
  std::optional<Error> first_;
  std::vector<std::string> others_;
};

}  // namespace

bool needs_unproven_recipe(const Selected& one) {
  return one.core != nullptr && one.core->pmu.counters.architectural_pebs &&
         is_load_latency(one.core->pmu, one.event.encoding);
}

std::vector<Route> register_routes(Host& host, Route asked) {
  if (asked != Route::automatic) return {asked};
  const std::string folder = fmt::format("/dev/cpu/{}", host.topology().cpus[0].id);
  const auto devices = host.machine().list(folder);
  if (std::count(devices.begin(), devices.end(), "msr_safe") == 0) return {Route::msr};
  // For a user of msr-safe, that the msr device is closed is no news.
  if (!host.machine().can_write(folder + "/msr") && host.machine().can_write(folder + "/msr_safe"))
    return {Route::msr_safe};
  return {Route::msr, Route::msr_safe};
}

std::vector<Route> routes_for(Host& host, const MeasureOptions& options, const Placement& placement,
                              const Selection& selection) {
  const bool direct = options.access == Route::msr || options.access == Route::msr_safe;
  if (direct && placement.is_process() && selection.has_core_events()) {
    bad_input(
        "counters programmed through MSRs see everything on a CPU, so a command needs -C with --access {}.\n"
        "Without --access it is counted as a process, through perf.",
        to_string(options.access));
  }
  const bool on_cpus = !placement.is_process() &&
                       selection.counts_any([](const Selected& one) { return one.event.unit != software_unit; });
  if (!selection.has_box_events() && !on_cpus) return {Route::perf};
  if (options.access != Route::automatic) return {options.access};
  if (!host.model().intel() || selection.counts_any(needs_unproven_recipe)) return {Route::perf};
  std::vector<Route> routes = register_routes(host, options.access);
  routes.push_back(Route::perf);
  return routes;
}

Result on_first_route(Host& host, const MeasureOptions& options, const Placement& placement,
                      std::span<const Route> routes, const std::function<Result(Engine&)>& body) {
  const InterruptGuard interrupts;
  struct Try {
    Route route;
    Engine::Fallback fallback;
  };
  std::vector<Try> tries;
  for (const Route route : routes)
    tries.push_back({route, routes.size() > 1 ? Engine::Fallback::next_route : Engine::Fallback::none});
  RouteFailures failures;
  std::vector<std::string> session_notes;
  for (std::size_t i = 0; i < tries.size(); ++i) {
    Engine engine(host, options, placement, tries[i].route, tries[i].fallback);
    bool final = false;
    try {
      Result result = body(engine);
      engine.restore(result);
      if (i < routes.size()) result.notes.insert(result.notes.begin(), failures.notes.begin(), failures.notes.end());
      result.notes.insert(result.notes.begin(), session_notes.begin(), session_notes.end());
      return result;
    } catch (const Error& error) {
      failures.add(tries[i].route, error);
      final = engine.committed() || error.fault() == Fault::bad_input || dynamic_cast<const Busy*>(&error) != nullptr;
      if (final) failures.replace_with(error);
      // If no other route works, this one is run after all, for its statuses.
      if (dynamic_cast<const Unsound*>(&error) != nullptr && tries.size() == routes.size())
        tries.push_back({tries[i].route, Engine::Fallback::none});
    }
    const bool had_changed = engine.session().is_open();
    const bool restored = engine.session().finish() && engine.session().left_as_found();
    for (std::string& text : engine.session().take_notes()) session_notes.push_back(std::move(text));
    if (had_changed && restored && (final || i + 1 == tries.size()))
      session_notes.emplace_back("The machine is as it was found.");
    if (final || interruption().signal != 0) break;
  }
  failures.raise(session_notes);
}

}  // namespace pmukit
