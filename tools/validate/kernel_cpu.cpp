#include "pmukit/tools/validate/kernel_cpu.hpp"

#include "pmukit/msr/core_registers.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/tools/measure/engine/assembler.hpp"
#include "pmukit/tools/validate/verdict.hpp"

namespace pmukit {

const Workload& NamedKernels::named(const std::string& name) {
  if (const auto known = made_.find(name); known != made_.end()) return known->second;
  const auto text = claims_.kernels.find(name);
  Workload kernel = text == claims_.kernels.end() ? parse_workload(name, host_.topology(), cpu_)
                                                  : assemble_workload(host_, text->second, user_.as_root);
  kernel.name = name;
  return made_[name] = std::move(kernel);
}

KernelCpu::KernelCpu(Engine& engine, const KernelOptions& options, const Selection& kinds)
    : engine_(engine),
      options_(options),
      counts_cores_(kinds.has_core_events()),
      random_(engine.host().options().seed),
      started_(engine.host().machine().now()),
      sees_smis_(kinds.has_core_events() || kinds.has_box_events()) {
  engine.leave_events_to_caller();
  if (counts_cores_) {
    Selection any_event;
    any_event.add(core().catalogue.resolve("instructions").at(0), &core());
    std::ignore = engine.plan(any_event);
  }
  engine.admit({});  // A failure to isolate must end the run, not one claim.
}

std::uint32_t KernelCpu::sound_counters() const {
  const CorePmu& pmu = core().pmu;
  return pmu.counters.general & ~pmu.unusable & ~pmu.needs_kernel_bit;
}

KernelRunner& KernelCpu::load(const Workload& kernel) {
  if (runner_ && runner_->workload().name == kernel.name && !runner_->failed()) return *runner_;
  host().bus().comment("kernel " + kernel.name);
  return runner_.emplace(host(), kernel, options_);
}

void KernelCpu::turn_prefetchers_off() {
  if (prefetchers_off_ || engine_.placement().isolation.modes.no_prefetch) return;
  const Plan plan = plan_no_prefetch(host(), {&options_.cpu, 1});
  Session& session = engine_.session();
  session.admit(plan);
  session.write_or_refuse(plan.set_up);
  for (const auto& mismatch : session.verify({&plan.set_up[0].control.reg, 1})) refuse("{}", mismatch.message);
  prefetchers_off_ = true;
}

std::optional<std::uint64_t> KernelCpu::smi_count() {
  if (!sees_smis_ || host().bus().dry_run()) return std::nullopt;
  const auto count = host().bus().try_read(msr(id(), ia32::smi_count), "MSR_SMI_COUNT");
  sees_smis_ = count.has_value();
  return count;
}

std::optional<Measurement> KernelCpu::run_between_smis(const std::function<Measurement()>& run) {
  constexpr int most_tries = 5;
  for (int tries = 0; tries < most_tries; ++tries) {
    const auto before = smi_count();
    Measurement measurement = run();
    ++runs_;
    if (!before || interruption().signal != 0 || before == smi_count()) return measurement;
    ++runs_repeated_;
  }
  return std::nullopt;
}

void KernelCpu::describe(Result& result) const {
  result.facts.emplace_back("method", Value::Map{{"cpu", id()},
                                                 {"lengths", run_lengths},
                                                 {"runs", runs_},
                                                 {"smi_repeats", sees_smis_ ? Value(runs_repeated_) : Value()},
                                                 {"seconds", in_seconds(host().machine().now() - started_)}});
  if (runs_repeated_ > 0) result.notes.push_back(fmt::format("{} runs met an SMI and were repeated", runs_repeated_));
  if (!sees_smis_ && counts_cores_) result.notes.emplace_back("MSR_SMI_COUNT cannot be read, so SMIs go unnoticed");
  if (interruption().signal != 0) result.command_status = interrupted_status();
}

Event on_counter(Event event, int counter) {
  event.counters = bit(counter);
  event.fixed.reset();
  return event;
}

}  // namespace pmukit
