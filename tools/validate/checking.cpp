#include "pmukit/tools/validate/checking.hpp"

#include <algorithm>

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/load_latency.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/validate/kernel_runs.hpp"
#include "pmukit/tools/validate/stored_values.hpp"
#include "pmukit/topology/cpu_list.hpp"

namespace pmukit {
namespace {

using Checks = std::vector<Check*>;
using WeightedSum = std::vector<KernelRuns::Weighted>;

constexpr int first_rounds = 3;
constexpr int rounds_before_an_alarm = 7;
constexpr int rounds_before_noisy = 15;

bool needs(const Check& check, Condition condition) {
  return std::count(check.claim->conditions.begin(), check.claim->conditions.end(), condition) > 0;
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
    if (is_pebs_control(write.control.reg) && omission == Omission::pebs_enable) write.value = 0;
    if (is_pebs_control(write.control.reg) && omission == Omission::memory_group)
      write.value &= ~architectural_pebs_memory.mask();
    if (omission == Omission::aux_event && drives_aux(write.control.reg)) write.value = 0;
    if (write.value != whole) write.fields = "left out, to see whether it is needed";
  }
}

/// Why a condition that no kernel bears on does not hold; empty if all do.
std::string standing_obstacle(const KernelCpu& cpu, const Check& check) {
  const Topology& topology = cpu.host().topology();
  const std::vector<CpuId>& offline = cpu.engine().placement().isolation.offline;
  const auto others_among = [&](std::vector<CpuId> cpus) {
    std::erase_if(cpus,
                  [&](CpuId id) { return id == cpu.id() || std::binary_search(offline.begin(), offline.end(), id); });
    return !cpus.empty();
  };
  if (needs(check, Condition::registers) && !cpu.programs_registers())
    return "it needs the registers themselves, and this run counts through perf";
  if (needs(check, Condition::single_thread) && others_among(topology.siblings(cpu.id())))
    return "it needs the sibling thread offline: add --isolate single-thread";
  if (needs(check, Condition::one_core) && others_among(topology.cpus_of_package(topology.cpu(cpu.id()).package)))
    return "it needs the rest of the socket offline: add --isolate one-core";
  return "";
}

std::vector<Check> one_for_each_counter(const KernelCpu& cpu, std::vector<Check> checks) {
  std::vector<Check> all;
  for (Check& check : checks) {
    if (check.unmet.empty()) check.unmet = standing_obstacle(cpu, check);
    const bool expands = check.claim->form == Claim::Form::every_counter && check.unmet.empty();
    const std::uint32_t legal = expands ? check.events[0].event.counters & cpu.sound_counters() : 0;
    for (const int counter : set_bits(legal)) {
      Check& copy = all.emplace_back(check);
      copy.counter = counter;
      copy.events[0].event = on_counter(check.events[0].event, counter);
    }
    if (expands && legal == 0) check.unmet = "errata rule out all of its counters";
    if (legal == 0) all.push_back(std::move(check));
  }
  return all;
}

/// Steps run in the order of these names. Prefetchers stay off once they are, so those steps come last; a kernel's
/// follow one another; and its core events come first, since they settle the route.
std::string step_name(const KernelCpu& cpu, const Check& check) {
  const Event& event = check.events[0].event;
  const std::string_view kind = event.unit == core_unit ? "core" : is_box_event(event) ? "other boxes" : "software";
  return fmt::format("claims through {}, prefetchers {}, on {} of {}{}, omission {}", to_string(cpu.engine().route()),
                     needs(check, Condition::prefetchers_off) ? "off" : "as found", check.count.kernel, kind,
                     check.claim->less_idle ? " less idle" : "", static_cast<int>(check.claim->without));
}

/// The events of a batch, each once unless it must share a pass with others.
class BatchEvents {
 public:
  explicit BatchEvents(const Checks& batch) : batch_(batch) {
    for (const Check* check : batch) {
      const int group = check->claim->same_pass ? static_cast<int>(sides_.size()) + 1 : 0;
      sides_.push_back({add(check->events, group), add(check->others, group)});
    }
  }

  void read(const KernelRuns& runs) const {
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      Check& check = *batch_[i];
      const WeightedSum both = difference_of(i);
      for (const auto& one : both) {
        if (check.unmet.empty()) check.unmet = runs.lost(one.event);
      }
      check.measured = check.reference = std::nullopt;
      if (!check.unmet.empty()) continue;
      check.measured = runs.slope(sides_[i].left);
      if (!sides_[i].right.empty()) check.reference = runs.slope(sides_[i].right);
      if (check.claim->form == Claim::Form::relation) check.measured->error = runs.slope(both).error;
    }
  }

  template <typename Test>
  [[nodiscard]] WeightedSum of_checks(Test test) const {
    WeightedSum all;
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      for (const auto& one : test(*batch_[i]) ? difference_of(i) : WeightedSum()) all.push_back(one);
    }
    return all;
  }

  std::vector<Event> events;

 private:
  struct Sides {
    WeightedSum left, right;
  };

  WeightedSum add(const EventSum& side, int group) {
    WeightedSum sum;
    for (const Summand& summand : side) {
      const Event& event = summand.event;
      const auto known = std::find_if(events.begin(), events.end(), [&](const Event& other) {
        return other.group == group && other.name == event.name && other.encoding == event.encoding &&
               other.counters == event.counters && other.fixed == event.fixed;
      });
      sum.push_back({static_cast<std::size_t>(known - events.begin()), static_cast<double>(summand.sign)});
      if (known == events.end()) events.emplace_back(event).group = group;
    }
    return sum;
  }

  [[nodiscard]] WeightedSum difference_of(std::size_t check) const {
    WeightedSum difference = sides_[check].left;
    for (const auto& [event, weight] : sides_[check].right)
      difference.push_back({event, -weight * batch_[check]->count.expected.value_or(1)});
    return difference;
  }

  const Checks& batch_;
  std::vector<Sides> sides_;
};

/// The median of the counters that count at all, so that the dead ones are blamed even if they are half.
void compare_counters(const Checks& batch) {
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

/// A relation between events that do not count holds whatever they are. Whoever wrote a claim chose a kernel on which
/// they should, while a derived one has only a guess.
Verdict verdict_on_relation(const Check& check) {
  constexpr double rate_of_interrupts = 1e-5;
  const Evidence evidence = check.evidence();
  const double left = evidence.measured.value, right = check.reference.value_or(Slope{}).value;
  if (!check.claim->derived) return left <= 0 && right <= 0 ? Verdict::zero : judge({&evidence, 1})[0];
  const bool says_nothing =
      left < rate_of_interrupts && (evidence.bound == Bound::at_most || right < rate_of_interrupts);
  return says_nothing ? Verdict::conditions_not_met : judge({&evidence, 1})[0];
}

void judge_checks(const Checks& checks) {
  std::map<std::string, Checks> of_event;
  for (Check* check : checks) {
    if (!check->measured) check->verdict = Verdict::conditions_not_met;
    if (!check->measured || !check->count.expected) continue;
    if (check->reference) check->verdict = verdict_on_relation(*check);
    if (!check->reference) of_event[check->left].push_back(check);
  }
  for (const auto& [label, batch] : of_event) {
    std::vector<Evidence> evidence;
    for (const Check* check : batch) evidence.push_back(check->evidence());
    const std::vector<Verdict> verdicts = judge(evidence);
    for (std::size_t i = 0; i < batch.size(); ++i) batch[i]->verdict = verdicts[i];
  }
}

/// Twice the runs narrow an interval by a third, which is no use to one that is many times too wide.
bool may_yet_settle(const Check& check) {
  constexpr double hopeless = 10;
  return check.verdict == Verdict::noisy && check.evidence().measured.error < hopeless * check.evidence().allowed;
}

void give_up(const Checks& batch, const std::string& why) {
  for (Check* check : batch) {
    check->unmet = why;
    check->measured = check->reference = std::nullopt;
  }
}

void measure_batch(KernelCpu& cpu, KernelRunner& runner, Checks batch) {
  const Claim& like = *batch[0]->claim;
  for (Check* check : batch) {
    if (needs(*check, Condition::huge_pages) && !runner.has_huge_pages())
      check->unmet = "its memory is not in huge pages; see /sys/kernel/mm/transparent_hugepage/enabled";
  }
  std::erase_if(batch, [](const Check* check) { return !check->unmet.empty(); });
  if (interruption().signal != 0) return give_up(batch, "the run was interrupted");
  const BatchEvents wanted(batch);
  KernelRuns runs(cpu, runner, wanted.events,
                  {.less_idle = like.less_idle, .alter = [&](Plan& plan) { omit(plan, like.without); }});
  const auto add_rounds = [&](int rounds, const WeightedSum& events) {
    if (events.empty()) return;
    runs.add_rounds(rounds, events);
    wanted.read(runs);
    compare_counters(batch);
    judge_checks(batch);
  };
  add_rounds(first_rounds, wanted.of_checks([](const Check&) { return true; }));
  add_rounds(rounds_before_an_alarm - first_rounds,
             wanted.of_checks([](const Check& check) { return check.verdict > Verdict::matches; }));
  add_rounds(rounds_before_noisy - rounds_before_an_alarm, wanted.of_checks(may_yet_settle));
}

Value findings_of(const Checks& batch) {
  Value::List findings;
  for (const Check* check : batch) {
    findings.emplace_back(Value::Map{{"unmet", check->unmet},
                                     {"kernel_failed", check->kernel_failed},
                                     {"measured", stored(check->measured)},
                                     {"reference", stored(check->reference)}});
  }
  return findings;
}

void take_findings(const Checks& batch, const Value& findings) {
  if (items_of(findings).size() != batch.size()) return give_up(batch, "the earlier run's record of it is damaged");
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Value& found = items_of(findings)[i];
    batch[i]->unmet = found["unmet"].text();
    batch[i]->kernel_failed = found["kernel_failed"].text() == "true";
    batch[i]->measured = slope_from(found["measured"]);
    batch[i]->reference = slope_from(found["reference"]);
  }
}

}  // namespace

Checking::Checking(KernelCpu& cpu, NamedKernels& kernels, Steps& steps, std::vector<Check> checks)
    : cpu_(cpu), kernels_(kernels), steps_(steps), checks_(one_for_each_counter(cpu, std::move(checks))) {
  for (Check& check : checks_) {
    if (check.unmet.empty()) batches_[step_name(cpu, check)].push_back(&check);
  }
  constexpr std::size_t runs_of_a_check = first_rounds * run_lengths / 2;
  for (const auto& [name, batch] : batches_) {
    const std::uint64_t bytes = kernels.named(batch[0]->count.kernel).parts[0].bytes;
    steps.expect(name, runs_of_a_check * batch.size() + work_of_setting_up(bytes));
  }
}

/// What cannot be had for one batch leaves the others to go on, unless the route itself is still in doubt.
void Checking::try_batch(const Batch& batch) {
  if (interruption().signal != 0) return give_up(batch, "the run was interrupted");
  bool loaded = false;
  try {
    if (needs(*batch[0], Condition::prefetchers_off)) cpu_.turn_prefetchers_off();
    KernelRunner& runner = cpu_.load(kernels_.named(batch[0]->count.kernel));
    loaded = true;
    measure_batch(cpu_, runner, batch);
  } catch (const KernelFailure& failure) {
    give_up(batch, failure.what());
    for (Check* check : batch) check->kernel_failed = true;
  } catch (const Error& error) {
    if (loaded && !cpu_.engine().committed()) throw;
    give_up(batch, error.what());
  }
}

std::vector<Check> Checking::run() && {
  for (const auto& step : batches_) {
    const Batch& batch = step.second;
    take_findings(batch, steps_.take(step.first, [&] {
      try_batch(batch);
      return findings_of(batch);
    }));
  }
  Checks all;
  for (Check& check : checks_) all.push_back(&check);
  judge_checks(all);
  return std::move(checks_);
}

}  // namespace pmukit
