#include "pmukit/tools/validate/checks.hpp"

#include <algorithm>
#include <tuple>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

using Batch = std::vector<Check*>;

bool needs(const Check& check, Condition condition) {
  return std::count(check.claim->conditions.begin(), check.claim->conditions.end(), condition) > 0;
}

/// Cores first: they settle the route.
int kind_of_unit(const Event& event) { return event.unit == core_unit ? 0 : is_box_event(event) ? 1 : 2; }

bool has_omitted_part(const CorePmu& pmu, Omission omission) {
  if (omission == Omission::none) return true;
  if (!pmu.latency) return false;
  if (omission == Omission::aux_event) return pmu.latency->aux_code.has_value();
  return omission == Omission::pebs_enable || pmu.latency->needs_high_enable_bit;
}

/// Only clears bits of the recipe, so the pass stays as safe as it was.
void omit(Plan& plan, Omission omission) {
  const std::uint64_t low = low_bits(first_fixed_bit);
  const std::uint64_t kept = omission == Omission::pebs_enable ? 0
                             : omission == Omission::low_bit   ? ~low
                             : omission == Omission::high_bit  ? low
                                                               : ~std::uint64_t{0};
  const auto drives_aux = [&](const Register& reg) {
    return std::any_of(plan.counters.begin(), plan.counters.end(),
                       [&](const Counter& one) { return one.event == no_event && one.controls.at(0) == reg; });
  };
  for (Write& write : plan.set_up) {
    const std::uint64_t whole = write.value;
    if (write.control.reg.address == ia32::pebs_enable) write.value &= kept;
    if (omission == Omission::aux_event && drives_aux(write.control.reg)) write.value = 0;
    if (write.value != whole) write.fields = "left out, to see whether it is needed";
  }
}

/// `NAME|CODE` is the event of that name, or where no source has it, the code under that name.
std::vector<Event> resolve_term(Host& host, CpuId cpu, const std::string& term) {
  const std::size_t bar = term.find('|');
  const std::string name(trim(term.substr(0, bar)));
  try {
    return events_to_validate(host, cpu, name);
  } catch (const UnknownEvent&) {
    if (bar == std::string::npos) throw;
  }
  std::vector<Event> events = events_to_validate(host, cpu, std::string(trim(term.substr(bar + 1))));
  for (Event& event : events) event.name = name;
  return events;
}

std::vector<Event> resolve_sum(Host& host, CpuId cpu, std::span<const std::string> terms) {
  std::vector<Event> events;
  for (const std::string& term : terms) {
    std::vector<Event> found = resolve_term(host, cpu, term);
    if (found.size() != 1) bad_input("'{}' stands for {} events; name one of them", term, found.size());
    events.push_back(std::move(found[0]));
  }
  return events;
}

void resolve_check(Host& host, CpuId cpu, Check& check, std::span<const std::string> terms,
                   std::span<const std::string> others) {
  check.events = resolve_sum(host, cpu, terms);
  check.others = resolve_sum(host, cpu, others);
  for (const auto* side : {&check.events, &check.others}) {
    for (const Event& event : *side) {
      if (kind_of_unit(event) != kind_of_unit(check.events[0]))
        bad_input("its events must be all of the core, all of boxes, or all software events");
    }
  }
  if (check.claim->form == Claim::Form::every_counter &&
      (check.events.size() != 1 || check.events[0].unit != core_unit || check.events[0].counters == 0 ||
       !check.events[0].terms.empty())) {
    bad_input("every_counter takes one event of the core's general counters");
  }
}

std::string label_of(const Check& check, std::span<const std::string> terms, std::span<const std::string> others) {
  const auto sum = [](std::span<const Event> events, std::span<const std::string> typed) {
    std::vector<std::string> names;
    for (const Event& event : events) names.push_back(event.name);
    return join(names.empty() ? typed : names, " + ");
  };
  std::string left = sum(check.events, terms);
  if (others.empty()) return left;
  const double times = check.claim->counts[0].expected.value_or(1);
  return fmt::format("{} {} {}{}", left, check.claim->form == Claim::Form::question ? "over" : "=",
                     times == 1 ? "" : fmt::format("{:g} x ", times), sum(check.others, others));
}

/// Why a condition that no kernel bears on does not hold; empty if all do.
std::string standing_obstacle(const Bench& bench, const Check& check) {
  const Topology& topology = bench.host().topology();
  const std::vector<CpuId>& offline = bench.engine().placement().isolation.offline;
  const auto others_among = [&](std::vector<CpuId> cpus) {
    std::erase_if(
        cpus, [&](CpuId id) { return id == bench.cpu() || std::binary_search(offline.begin(), offline.end(), id); });
    return !cpus.empty();
  };
  if (needs(check, Condition::registers) && !bench.programs_registers())
    return "it needs the registers themselves, and this run counts through perf";
  if (needs(check, Condition::single_thread) && others_among(topology.siblings(bench.cpu())))
    return "it needs the sibling thread offline: add --isolate single-thread";
  if (needs(check, Condition::one_core) && others_among(topology.cpus_of_package(topology.cpu(bench.cpu()).package)))
    return "it needs the rest of the socket offline: add --isolate one-core";
  return "";
}

std::vector<Check> one_for_each_counter(const Bench& bench, std::vector<Check> checks) {
  std::vector<Check> all;
  for (Check& check : checks) {
    if (check.unmet.empty()) check.unmet = standing_obstacle(bench, check);
    const bool expands = check.claim->form == Claim::Form::every_counter && check.unmet.empty();
    const std::uint32_t legal = expands ? check.events[0].counters & bench.sound_counters() : 0;
    for (const int counter : set_bits(legal)) {
      Check& copy = all.emplace_back(check);
      copy.counter = counter;
      copy.events[0] = on_counter(check.events[0], counter);
    }
    if (expands && legal == 0) check.unmet = "errata rule out all of its counters";
    if (legal == 0) all.push_back(std::move(check));
  }
  return all;
}

/// The events of a batch, each once unless it must share a pass with others.
class Probes {
 public:
  explicit Probes(const Batch& batch) {
    for (const Check* check : batch) {
      const int group = check->claim->same_pass ? static_cast<int>(sides_.size()) + 1 : 0;
      sides_.push_back({add(check->events, group), add(check->others, group)});
    }
  }

  void read(const Trial& trial, const Batch& batch) const {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      Check& check = *batch[i];
      const auto measured = sum_of(trial, sides_[i].first, check.unmet);
      const auto reference = sum_of(trial, sides_[i].second, check.unmet);
      check.measured = check.unmet.empty() ? measured : std::nullopt;
      check.reference = check.unmet.empty() ? reference : std::nullopt;
    }
  }

  std::vector<Event> events;

 private:
  using Indexes = std::vector<std::size_t>;

  Indexes add(std::span<const Event> side, int group) {
    Indexes indexes;
    for (const Event& event : side) {
      const auto known = std::find_if(events.begin(), events.end(), [&](const Event& other) {
        return other.group == group && other.name == event.name && other.encoding == event.encoding &&
               other.counters == event.counters && other.fixed == event.fixed;
      });
      indexes.push_back(known - events.begin());
      if (known == events.end()) events.emplace_back(event).group = group;
    }
    return indexes;
  }

  static std::optional<Slope> sum_of(const Trial& trial, const Indexes& indexes, std::string& unmet) {
    Slope sum;
    for (const std::size_t i : indexes) {
      if (unmet.empty()) unmet = trial.lost(i);
      if (unmet.empty()) sum.add(trial.slope(i));
    }
    return indexes.empty() ? std::nullopt : std::optional(sum);
  }

  std::vector<std::pair<Indexes, Indexes>> sides_;
};

/// The median of the counters that count at all, so that the dead ones are blamed even if they are half.
void compare_counters(const Batch& batch) {
  std::map<const Claim*, std::vector<double>> slopes;
  for (const Check* check : batch) {
    if (check->counter && check->measured && check->measured->value > 0)
      slopes[check->claim].push_back(check->measured->value);
  }
  for (Check* check : batch) {
    if (!check->counter || !check->measured) continue;
    check->reference = Slope{slopes.contains(check->claim) ? median_of(slopes[check->claim]) : 0};
  }
}

void judge_checks(const Batch& checks) {
  std::map<std::string, Batch> of_event;
  for (Check* check : checks) {
    if (!check->measured) check->verdict = Verdict::conditions_not_met;
    if (!check->measured || !check->count.expected) continue;
    if (!check->reference) {
      of_event[check->label].push_back(check);
      continue;
    }
    // Two dead events are equal, which proves nothing.
    const Evidence evidence = check->evidence();
    const bool dead = check->reference->value <= 0 && check->measured->value <= 0;
    check->verdict = dead ? Verdict::zero : judge({&evidence, 1})[0];
  }
  for (const auto& [label, batch] : of_event) {
    std::vector<Evidence> evidence;
    for (const Check* check : batch) evidence.push_back(check->evidence());
    const std::vector<Verdict> verdicts = judge(evidence);
    for (std::size_t i = 0; i < batch.size(); ++i) batch[i]->verdict = verdicts[i];
  }
}

void measure_batch(Bench& bench, KernelRunner& runner, Batch batch) {
  const Claim& like = *batch[0]->claim;
  for (Check* check : batch) {
    if (needs(*check, Condition::huge_pages) && !runner.has_huge_pages())
      check->unmet = "its memory is not in huge pages; see /sys/kernel/mm/transparent_hugepage/enabled";
  }
  std::erase_if(batch, [](const Check* check) { return !check->unmet.empty(); });
  const Probes probes(batch);
  Trial trial(bench, runner, probes.events, {like.less_idle, [&](Plan& plan) { omit(plan, like.without); }});
  // The medians rest on 3 runs; on 7 before any alarm; on 15 before an event is called noisy.
  for (const int rounds : {3, 4, 8}) {
    trial.add_rounds(rounds);
    probes.read(trial, batch);
    compare_counters(batch);
    judge_checks(batch);
    const auto in_doubt = [&](const Check* check) {
      return check->verdict == Verdict::noisy || (rounds == 3 && check->verdict > Verdict::matches);
    };
    if (std::none_of(batch.begin(), batch.end(), in_doubt)) break;
  }
}

void give_up(const Batch& batch, const std::string& why, bool kernel_failed) {
  for (Check* check : batch) {
    check->unmet = why;
    check->kernel_failed = kernel_failed;
    check->measured = check->reference = std::nullopt;
  }
}

/// What cannot be had for one batch leaves the others to go on, unless the route itself is still in doubt.
void try_batch(Bench& bench, Specimens& specimens, const Batch& batch) {
  if (interruption().signal != 0) return give_up(batch, "the run was interrupted", false);
  bool loaded = false;
  try {
    const Specimen& specimen = specimens.named(batch[0]->count.kernel);
    if (needs(*batch[0], Condition::prefetchers_off)) bench.turn_prefetchers_off();
    KernelRunner& runner = bench.load(specimen);
    loaded = true;
    measure_batch(bench, runner, batch);
  } catch (const KernelFailure& failure) {
    give_up(batch, failure.what(), true);
  } catch (const Error& error) {
    if (loaded && !bench.engine().committed()) throw;
    give_up(batch, error.what(), false);
  }
}

}  // namespace

Evidence Check::evidence() const {
  Evidence evidence{measured.value_or(Slope{}), count.expected.value_or(0)};
  evidence.allowed = claim->tolerance * (evidence.expected > 0 ? evidence.expected : 1);
  if (reference) {
    evidence.measured.add({0, reference->error}, evidence.expected);
    evidence.expected *= reference->value;
    evidence.allowed *= std::abs(reference->value);
  }
  // A tolerance of 0 must still forgive the rounding of the fit.
  evidence.allowed += 1e-12 * evidence.expected;
  return evidence;
}

std::vector<Event> events_to_validate(Host& host, CpuId cpu, const std::string& text) {
  std::vector<Event> events;
  for (Selected& row : select_events(host, {&text, 1}, {.pinned = {cpu}}).events) {
    if (!row.shown) continue;
    Event& event = events.emplace_back(std::move(row.event));
    event.group = 0;
    if (!host.options().catalogue.kernel_by_default || !event.user || is_box_event(event)) continue;
    event.kernel = false;
    for (Event& term : event.terms) term.kernel = false;
  }
  return events;
}

std::vector<Check> checks_of(Host& host, CpuId cpu, const ClaimSet& claims) {
  std::vector<Check> checks;
  for (const Claim& claim : claims.claims) {
    const auto terms = claims.terms_of(claim.event), others = claims.terms_of(claim.other);
    if (!terms || !others || !has_omitted_part(host.core_of(cpu).pmu, claim.without)) continue;
    Check check{&claim};
    try {
      resolve_check(host, cpu, check, *terms, *others);
    } catch (const Error& error) {
      if (claim.required)
        throw Error(error.fault(), claim.place.empty() ? error.what() : claim.place + ": " + error.what());
      check = {.claim = &claim, .unmet = error.what()};
    }
    check.label = label_of(check, *terms, *others);
    for (const Claim::Count& count : claim.counts) checks.emplace_back(check).count = count;
  }
  return checks;
}

const Specimen& Specimens::named(const std::string& name) {
  if (const auto known = made_.find(name); known != made_.end()) return known->second;
  const auto text = claims_.kernels.find(name);
  if (text == claims_.kernels.end()) return made_[name] = {name, parse_workload(name, host_.topology(), options_.cpu)};
  const auto assembled = std::make_shared<const AssembledKernel>(text->second, options_.user);
  host_.launcher().expect_real_processes("run your code: it has only the built-in kernels");
  return made_[name] = {name, assembled->workload(), assembled, text->second.unroll};
}

std::vector<Check> run_checks(Bench& bench, Specimens& specimens, std::vector<Check> checks) {
  checks = one_for_each_counter(bench, std::move(checks));
  // Prefetchers stay off once they are, so those batches come last; and a kernel's batches follow one another.
  std::map<std::tuple<bool, std::string, int, bool, Omission>, Batch> batches;
  Batch all;
  for (Check& check : checks) {
    all.push_back(&check);
    if (!check.unmet.empty()) continue;
    batches[{needs(check, Condition::prefetchers_off), check.count.kernel, kind_of_unit(check.events[0]),
             check.claim->less_idle, check.claim->without}]
        .push_back(&check);
  }
  for (const auto& [key, batch] : batches) try_batch(bench, specimens, batch);
  judge_checks(all);
  return checks;
}

}  // namespace pmukit
