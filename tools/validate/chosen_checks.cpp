#include "pmukit/tools/validate/chosen_checks.hpp"

#include <algorithm>
#include <bit>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/selection.hpp"
#include "pmukit/tools/validate/derived_claims.hpp"

namespace pmukit {
namespace {

constexpr const char* typed_kernel = "asm";

bool takes_part(const Event& event, const Check& check) {
  const std::vector<const Event*> judged = check.events_judged();
  return std::any_of(judged.begin(), judged.end(), [&](const Event* one) { return counts_the_same(event, *one); });
}

}  // namespace

ChosenChecks::ChosenChecks(const CpuModel& model, const EventNames& names, const ValidateRequest& request)
    : claims(load_claims(Lineage(model, names.core().type), request.claim_files)), names_(names), request_(request) {
  for (const std::string& list : request.kernels) {
    for (const std::string_view name : split(list, ',')) add_kernel(lower(name));
  }
  const bool typed = request.assembly || request.expect;
  for (const std::string& text : split_all_events(request.events)) {
    if (split_sum(text).size() > 1) {
      if (!typed && kernels.empty()) bad_input("a sum of events needs --kernel or --asm");
      measurements_.claims.push_back({.name = text, .event = text, .required = true});
      continue;
    }
    for (Event& event : names.resolve(text)) events.push_back(std::move(event));
    if (events.size() > max_events) bad_input("at most {} events can be validated at once", max_events);
  }
  if (request.assembly) claims.kernels[kernels.emplace_back(typed_kernel)] = *request.assembly;
  if (typed) claims.claims.clear();
  if (!typed && request.claim_files.empty()) add_derived_claims();
  if (!are_all()) std::erase_if(claims.claims, [](const Claim& claim) { return claim.form == Claim::Form::question; });
  for (Claim& claim : claims.claims) claim.tolerance = request.tolerance.value_or(claim.tolerance);
  checks = checks_of(names, claims);
  keep_what_was_asked();
  if (request.all) return;
  if (kernels.empty()) {
    tell_of_the_unclaimed();
  } else {
    measure_the_unclaimed();
  }
}

void ChosenChecks::add_kernel(const std::string& name) {
  if (!claims.kernels.contains(name)) std::ignore = kernel_named(name.substr(0, name.find(':')));
  add_once(kernels, name);
}

void ChosenChecks::add_derived_claims() {
  const auto is_of_the_core = [](const std::string& name) {
    return !name.starts_with("UNC_") && !is_offcore_mask(name);
  };
  if (!names_.has_list()) {
    if (request_.events.empty() && claims.roles.contains("loads"))
      notes.emplace_back(
          "without Intel's list there are fewer claims, and none derived from it: `pmukit events fetch`");
    return;
  }
  const CorePmu& pmu = names_.core().pmu;
  const int counters = std::popcount(pmu.counters.general & ~pmu.unusable & ~pmu.needs_kernel_bit);
  for (Claim& claim : derive_claims(names_.listed(is_of_the_core), claims, counters))
    claims.claims.push_back(std::move(claim));
}

void ChosenChecks::keep_what_was_asked() {
  std::erase_if(checks, [&](const Check& check) {
    const auto in_check = [&](const Event& event) { return takes_part(event, check); };
    return (!kernels.empty() && std::count(kernels.begin(), kernels.end(), check.count.kernel) == 0) ||
           (!request_.events.empty() && std::none_of(events.begin(), events.end(), in_check));
  });
}

void ChosenChecks::measure_the_unclaimed() {
  const std::size_t sums = measurements_.claims.size();
  for (const Event& event : events) measurements_.claims.push_back({.name = event.name, .event = event.name});
  for (Claim& claim : measurements_.claims) claim.tolerance = request_.tolerance.value_or(claim.tolerance);
  std::vector<Check> added;
  for (const std::string& kernel : kernels) {
    for (Claim& sum : std::span(measurements_.claims).first(sums)) sum.counts.push_back({kernel, request_.expect});
    for (std::size_t i = 0; i < events.size(); ++i) {
      const Event& event = events[i];
      const auto counts_it = [&](const Check& check) {
        return check.count.kernel == kernel && check.events.size() == 1 &&
               counts_the_same(event, check.events[0].event);
      };
      if (std::any_of(checks.begin(), checks.end(), counts_it)) continue;
      added.push_back({.claim = &measurements_.claims[sums + i],
                       .count = {kernel, request_.expect},
                       .left = event.name,
                       .events = {{event}},
                       .unmet = event.incomplete});
    }
  }
  for (const auto& more : {checks_of(names_, measurements_), added})
    checks.insert(checks.end(), more.begin(), more.end());
}

void ChosenChecks::tell_of_the_unclaimed() {
  std::vector<std::string> unclaimed;
  for (const Event& event : events) {
    if (std::none_of(checks.begin(), checks.end(), [&](const Check& check) { return takes_part(event, check); }))
      unclaimed.push_back(event.name);
  }
  if (unclaimed.empty()) return;
  constexpr std::size_t named = 8;
  const std::size_t more = unclaimed.size() - std::min(unclaimed.size(), named);
  unclaimed.resize(unclaimed.size() - more);
  const std::string text = fmt::format(
      "no claim is about {}{} on this CPU.\nSee what {} with --all, or state a claim with --kernel NAME --expect N.",
      join(unclaimed, ", "), more > 0 ? fmt::format(" and {} more", more) : "",
      unclaimed.size() > 1 ? "they count" : "it counts");
  if (checks.empty()) bad_input("{}", text);
  notes.push_back(text);
}

}  // namespace pmukit
