#include "pmukit/tools/validate/validate.hpp"

#include <algorithm>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/validate/report.hpp"
#include "pmukit/tools/validate/scan.hpp"

namespace pmukit {
namespace {

constexpr const char* typed_kernel = "asm";

bool states_a_claim(const ValidateRequest& request) { return request.assembly || request.expect; }

void expect_coherent(const ValidateRequest& request) {
  if (request.where.subject.is_process() || request.where.subject.duration)
    bad_input("validate runs its own kernels; choose among them with --kernel");
  if (!request.scan.empty() && (states_a_claim(request) || !request.events.empty() || request.tolerance))
    bad_input("--scan cannot go with -e, --asm, --expect or --tolerance");
  if (states_a_claim(request) && request.events.empty()) bad_input("--asm and --expect need the event, with -e");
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

bool counts_the_same(const Event& a, const Event& b) {
  const auto same_term = [](const Event& x, const Event& y) { return x.sign == y.sign && counts_the_same(x, y); };
  return a.unit == b.unit && a.encoding == b.encoding && a.free_running == b.free_running &&
         std::equal(a.terms.begin(), a.terms.end(), b.terms.begin(), b.terms.end(), same_term);
}

/// Decides what to run. Nothing is changed until run() is called.
class Validation {
 public:
  Validation(Host& host, const ValidateRequest& request)
      : host_(host),
        request_(request),
        placement_(place_kernels(host, request.where)),
        options_{placement_.pinned[0], {.as_root = request.where.subject.as_root}, request.timeout},
        claims_(load_claims(Lineage(host.model(), host.core_of(options_.cpu).type), request.claim_files)),
        specimens_(host, options_, claims_) {
    events_ = split_all_events(request.events);
    if (events_.size() > max_events) bad_input("at most {} events can be validated at once", max_events);
    for (const std::string& list : request.kernels) {
      for (const std::string_view name : split(list, ',')) add_kernel(lower(name));
    }
  }

  Result run() { return request_.scan.empty() ? run_claims() : run_scan(); }

 private:
  void add_kernel(const std::string& name) {
    if (!claims_.kernels.contains(name)) std::ignore = kernel_named(name.substr(0, name.find(':')));
    if (std::count(kernels_.begin(), kernels_.end(), name) == 0) kernels_.push_back(name);
  }

  void state_typed_claims() {
    if (request_.assembly) claims_.kernels[kernels_.emplace_back(typed_kernel)] = *request_.assembly;
    claims_.claims.clear();
    for (const std::string& event : events_) {
      Claim& claim = claims_.claims.emplace_back(Claim{.name = event, .event = event, .required = true});
      for (const std::string& kernel : kernels_) claim.counts.push_back({kernel, request_.expect});
    }
  }

  /// Keeps the checks in which one of the events asked for takes part, however it is spelt.
  void keep_those_of_events(std::vector<Check>& checks) const {
    std::vector<bool> kept(checks.size());
    for (const std::string& text : events_) {
      const std::vector<Event> asked = events_to_validate(host_, options_.cpu, text);
      const auto takes_part = [&](std::span<const Event> side) {
        return std::find_first_of(side.begin(), side.end(), asked.begin(), asked.end(), counts_the_same) != side.end();
      };
      bool claimed = false;
      for (std::size_t i = 0; i < checks.size(); ++i) {
        if (takes_part(checks[i].events) || takes_part(checks[i].others)) claimed = kept[i] = true;
      }
      if (!claimed) {
        bad_input(
            "no claim is about {} on this CPU.\nState one with --kernel NAME --expect N or with --asm, or see what it "
            "counts with --scan.",
            text);
      }
    }
    std::vector<Check> chosen;
    for (std::size_t i = 0; i < checks.size(); ++i) {
      if (kept[i]) chosen.push_back(std::move(checks[i]));
    }
    checks = std::move(chosen);
  }

  [[nodiscard]] bool is_plain() const { return events_.empty() && kernels_.empty(); }

  std::vector<Check> choose_checks() {
    if (states_a_claim(request_)) state_typed_claims();
    if (!is_plain())
      std::erase_if(claims_.claims, [](const Claim& claim) { return claim.form == Claim::Form::question; });
    for (Claim& claim : claims_.claims) claim.tolerance = request_.tolerance.value_or(claim.tolerance);
    std::vector<Check> checks = checks_of(host_, options_.cpu, claims_);
    if (!events_.empty() && !states_a_claim(request_)) keep_those_of_events(checks);
    std::erase_if(checks, [&](const Check& check) {
      return !kernels_.empty() && std::count(kernels_.begin(), kernels_.end(), check.count.kernel) == 0;
    });
    if (checks.empty())
      bad_input("no claim applies to {} with these options.\nState one with -e, --kernel and --expect.", host_.title());
    for (Check& check : checks) {
      if (!has_place(check.count.kernel, check.unmet)) check.events.clear();
    }
    return checks;
  }

  /// A mistake in a user's kernel is bad input now; what the machine lacks only skips the kernel.
  bool has_place(const std::string& kernel, std::string& why_not) {
    try {
      std::ignore = specimens_.named(kernel);
      return true;
    } catch (const Error& error) {
      if (request_.assembly) throw;
      if (error.fault() == Fault::bad_input) bad_input("kernel {}: {}", kernel, error.what());
      why_not = error.what();
      return false;
    }
  }

  Result on_bench(const Selection& kinds, const std::function<Result(Bench&)>& body) {
    return measure(host_, request_.where, placement_, kinds, [&](Engine& engine) {
      engine.leave_events_to_caller();
      Bench bench(engine, options_, kinds.has_core_events());
      Result result = body(bench);
      bench.describe(result);
      return result;
    });
  }

  Result run_claims() {
    const std::vector<Check> checks = choose_checks();
    Selection kinds;
    for (const Check& check : checks) {
      if (!check.unmet.empty()) continue;
      const Event& event = check.events[0];
      kinds.events.push_back({event, event.unit == core_unit ? &host_.core_of(options_.cpu) : nullptr});
    }
    return on_bench(kinds, [&](Bench& bench) {
      Result result = report_checks(run_checks(bench, specimens_, checks));
      if (is_plain() && request_.claim_files.empty() && result.command_status == 0) add_access_costs(bench, result);
      return result;
    });
  }

  /// The single core events that claims are about.
  std::vector<Event> documented_events() {
    std::vector<Event> events;
    for (const Check& check : checks_of(host_, options_.cpu, claims_)) {
      if (check.claim->form != Claim::Form::count || check.events.size() != 1) continue;
      const Event& event = check.events[0];
      const auto same = [&](const Event& other) { return counts_the_same(event, other); };
      if (event.unit == core_unit && std::none_of(events.begin(), events.end(), same)) events.push_back(event);
    }
    return events;
  }

  Result run_scan() {
    const std::vector<std::uint64_t> codes = parse_scan(request_.scan);
    // chase and stream repeat others, and a partner would add its own work to what is found.
    for (const Kernel& kernel : request_.kernels.empty() ? built_in_kernels() : std::span<const Kernel>()) {
      if (kernel.footprint != Footprint::beyond_l3 && !kernel.has_partner) kernels_.emplace_back(kernel.name);
    }
    std::vector<Specimen> specimens;
    std::vector<std::string> skipped;
    for (const std::string& kernel : kernels_) {
      std::string why_not;
      if (has_place(kernel, why_not)) specimens.push_back(specimens_.named(kernel));
      if (!why_not.empty()) skipped.push_back(fmt::format("kernel {} is skipped: {}", kernel, why_not));
    }
    const std::vector<Event> documented = documented_events();
    return on_bench({.events = {{Event{}, &host_.core_of(options_.cpu)}}}, [&](Bench& bench) {
      Result result = scan_codes(bench, specimens, codes, documented);
      result.notes.insert(result.notes.begin(), skipped.begin(), skipped.end());
      return result;
    });
  }

  Host& host_;
  const ValidateRequest& request_;
  Placement placement_;
  RunnerOptions options_;
  ClaimSet claims_;
  Specimens specimens_;
  std::vector<std::string> events_;
  std::vector<std::string> kernels_;
};

}  // namespace

Result validate(Host& host, const ValidateRequest& request) {
  expect_coherent(request);
  return Validation(host, request).run();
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
