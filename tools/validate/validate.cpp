#include "pmukit/tools/validate/validate.hpp"

#include <algorithm>
#include <set>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/events/event_rows.hpp"
#include "pmukit/tools/validate/checking.hpp"
#include "pmukit/tools/validate/chosen_checks.hpp"
#include "pmukit/tools/validate/report.hpp"
#include "pmukit/tools/validate/scan.hpp"
#include "pmukit/tools/validate/survey.hpp"

namespace pmukit {
namespace {

void expect_coherent(const ValidateRequest& request) {
  const bool states_a_claim = request.assembly || request.expect;
  if (request.where.subject.is_process() || request.where.subject.duration)
    bad_input("validate runs its own kernels; choose among them with --kernel");
  if (!request.scan.empty() && (states_a_claim || !request.events.empty() || request.tolerance || request.all))
    bad_input("--scan cannot go with -e, --all, --asm, --expect or --tolerance");
  if (request.all && states_a_claim) bad_input("--all cannot go with --asm or --expect");
  if (states_a_claim && request.events.empty()) bad_input("--asm and --expect need the event, with -e");
  if (request.assembly && !request.kernels.empty()) bad_input("give --asm or --kernel, not both");
  if (request.expect && !request.assembly && request.kernels.empty()) bad_input("--expect needs --asm or --kernel");
  if (request.expect && !(*request.expect >= 0)) bad_input("--expect must be 0 or more");
  if (request.tolerance && !(*request.tolerance >= 0 && *request.tolerance <= 1))
    bad_input("--tolerance must be from 0 to 1");
  if (request.timeout <= 0) bad_input("--timeout must be more than 0");
}

Placement place_kernels(Host& host, MeasureOptions where) {
  where.subject.workload = "loop";
  Placement placement = place(host, where);
  if (placement.pinned.size() != 1) bad_input("validate runs on one CPU, and -C names {}", placement.pinned.size());
  return placement;
}

/// Decides what to run. Nothing is changed until run() is called.
class Validation {
 public:
  Validation(Host& host, const ValidateRequest& request)
      : host_(host),
        request_(request),
        placement_(place_kernels(host, request.where)),
        options_{.cpu = placement_.pinned[0], .timeout = request.timeout},
        names_(host.core_of(options_.cpu), host.options().catalogue),
        chosen_(host.model(), names_, request),
        kernels_(host, options_.cpu, request.where.subject, chosen_.claims) {}

  Result run() { return request_.scan.empty() ? run_claims() : run_scan(); }

 private:
  /// Empty if it has one. A mistake in a user's kernel is bad input now; what the machine lacks only skips the kernel.
  std::string why_no_place(const std::string& kernel) {
    try {
      std::ignore = kernels_.named(kernel);
      return "";
    } catch (const Error& error) {
      if (request_.assembly) throw;
      if (error.fault() == Fault::bad_input) bad_input("kernel {}: {}", kernel, error.what());
      return error.what();
    }
  }

  /// Those asked for, or else the built-in ones that `wanted` accepts. chase and stream repeat others.
  std::vector<Workload> kernels_to_try(const std::function<bool(const Kernel&)>& wanted) {
    std::vector<std::string> names = chosen_.kernels;
    for (const Kernel& kernel : names.empty() ? built_in_kernels() : std::span<const Kernel>()) {
      if (kernel.footprint != Footprint::beyond_l3 && wanted(kernel)) names.emplace_back(kernel.name);
    }
    std::vector<Workload> kernels;
    for (const std::string& name : names) {
      const std::string why_not = why_no_place(name);
      if (why_not.empty()) kernels.push_back(kernels_.named(name));
      if (!why_not.empty()) chosen_.notes.push_back(fmt::format("kernel {} is skipped: {}", name, why_not));
    }
    return kernels;
  }

  /// `events` tell which kinds of counter are needed.
  Result on_kernel_cpu(std::span<const Event* const> events, const std::function<Result(KernelCpu&, Steps&)>& body) {
    Selection kinds;
    std::set<std::string> units;
    for (const Event* event : events) {
      if (!event->unit.empty() && units.insert(event->unit).second)
        kinds.add(*event, event->unit == core_unit ? &names_.core() : nullptr);
    }
    const bool dry_run = host_.bus().dry_run();
    Steps steps(dry_run || !request_.scan.empty() ? "" : request_.resume_file, identity(events),
                dry_run ? nullptr : request_.on_progress);
    return measure(host_, request_.where, placement_, kinds, [&](Engine& engine) {
      KernelCpu cpu(engine, options_, kinds);
      steps.start_over();
      Result result = body(cpu, steps);
      cpu.describe(result);
      result.notes.insert(result.notes.begin(), chosen_.notes.begin(), chosen_.notes.end());
      if (const std::string note = steps.finish(); !note.empty()) result.notes.push_back(note);
      if (host_.machine().simulated()) label_as_simulated(result);
      return result;
    });
  }

  /// All that must be the same for a run to go on from another.
  [[nodiscard]] std::string identity(std::span<const Event* const> events) const {
    if (request_.resume_file.empty()) return "";
    std::string all = fmt::format("{} {} {} {} {}", to_json(host_.describe()), host_.options().machine, options_.cpu,
                                  request_.where.isolate, join(chosen_.kernels, ","));
    for (const Event* event : events) all += event->name + bits_of(*event);
    for (const Check& check : chosen_.checks) all += check.label() + check.count.kernel;
    for (const auto& [name, text] : chosen_.claims.kernels) all += text.body + text.init;
    return fmt::format("{} {:x}", host_.model().id(), std::hash<std::string>()(all));
  }

  [[nodiscard]] std::vector<Event> events_to_survey() const {
    if (!request_.all) return {};
    std::vector<Event> events = chosen_.events.empty() ? names_.listed([](auto&) { return true; }) : chosen_.events;
    if (events.empty()) refuse("no events are listed for {}; name some with -e or --events", host_.title());
    std::stable_sort(events.begin(), events.end(), [](const Event& a, const Event& b) {
      return std::pair(a.unit != core_unit, a.name) < std::pair(b.unit != core_unit, b.name);
    });
    return events;
  }

  Result run_claims() {
    if (chosen_.checks.empty() && !request_.all)
      bad_input("no claim applies to {} with these options.\nState one with -e, --kernel and --expect.", host_.title());
    std::vector<const Event*> counted;
    for (Check& check : chosen_.checks) {
      if (check.unmet.empty()) check.unmet = why_no_place(check.count.kernel);
      if (check.unmet.empty()) counted.push_back(&check.events[0].event);
    }
    const std::vector<Event> listed = events_to_survey();
    for (const Event& event : listed) counted.push_back(&event);
    const auto kernels = request_.all ? kernels_to_try([](const Kernel&) { return true; }) : std::vector<Workload>();
    return on_kernel_cpu(counted, [&](KernelCpu& cpu, Steps& steps) {
      // The survey comes first, since the claims leave the prefetchers off.
      EventSurvey survey(
          cpu, steps, listed, kernels,
          chosen_.kernels.empty() ? EventSurvey::Kernels::as_they_bear : EventSurvey::Kernels::all_on_all);
      Checking checking(cpu, kernels_, steps, chosen_.checks);
      const SurveyFindings findings = std::move(survey).run();
      const std::vector<Check> checks = std::move(checking).run();
      Result result = report_checks(cpu, checks);
      if (chosen_.are_all() && request_.claim_files.empty()) add_access_costs(cpu, result);
      if (request_.all) report_survey(findings, checks, result);
      refuse_if_nothing_counted(result, checks, findings);
      return result;
    });
  }

  static void refuse_if_nothing_counted(Result& result, std::span<const Check> checks, const SurveyFindings& findings) {
    if (result.invalid || std::any_of(checks.begin(), checks.end(), [](const Check& one) { return one.measured; }) ||
        std::any_of(findings.events.begin(), findings.events.end(), std::mem_fn(&SurveyedEvent::was_measured)))
      return;
    result.command_status = static_cast<int>(Fault::refused);
    result.notes.push_back("nothing was validated: " + (checks.empty() ? findings.events[0].lost : checks[0].unmet));
  }

  /// The single core events whose counts are claimed.
  [[nodiscard]] std::vector<Event> documented_events() const {
    std::vector<Event> events;
    for (const Check& check : checks_of(names_, chosen_.claims)) {
      if (check.claim->form != Claim::Form::count || check.events.size() != 1) continue;
      const Event& event = check.events[0].event;
      const auto same = [&](const Event& other) { return counts_the_same(event, other); };
      if (event.unit == core_unit && std::none_of(events.begin(), events.end(), same)) events.push_back(event);
    }
    return events;
  }

  Result run_scan() {
    const std::vector<std::uint64_t> codes = parse_scan(request_.scan);
    // A partner would add its own work to what is found.
    const std::vector<Workload> kernels = kernels_to_try([](const Kernel& kernel) { return !kernel.has_partner; });
    const std::vector<Event> documented = documented_events();
    const Event of_the_core;
    return on_kernel_cpu(std::array{&of_the_core}, [&](KernelCpu& cpu, Steps& steps) {
      return scan_codes(cpu, steps, kernels, codes, documented);
    });
  }

  Host& host_;
  const ValidateRequest& request_;
  Placement placement_;
  KernelOptions options_;
  EventNames names_;
  ChosenChecks chosen_;
  NamedKernels kernels_;
};

}  // namespace

Result validate(Host& host, const ValidateRequest& request) {
  expect_coherent(request);
  return Validation(host, request).run();
}

Result list_claims(const ModelEvents& events, const CatalogueOptions& options, const ValidateRequest& request) {
  expect_coherent(request);
  const EventNames names(events.core(), options);
  const ChosenChecks chosen(events.model(), names, request);
  Result result = events.start_result();
  result.notes = chosen.notes;
  report_claims(names, chosen.checks, result);
  return result;
}

Result list_kernels(Host& host) {
  const CpuId cpu = place_kernels(host, {}).pinned[0];
  Table table{"kernels", {{"name"}, {"bytes", Show::count}, {"iteration"}, {"skipped", Show::sparse}}};
  for (const Kernel& kernel : built_in_kernels()) {
    std::vector<Value>& row = table.rows.emplace_back(std::vector<Value>{kernel.name, Value(), kernel.summary, ""});
    try {
      row[1] = parse_workload(kernel.name, host.topology(), cpu).parts[0].bytes;
      std::ignore = host.machine().with_cpuid(cpu, [&](const Cpuid& id) { expect_instructions(kernel, id); });
    } catch (const Error& error) {
      row[3] = error.what();
    }
  }
  return {.tables = {table}, .simulated = host.machine().simulated()};
}

}  // namespace pmukit
