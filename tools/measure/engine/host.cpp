#include "pmukit/tools/measure/host.hpp"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/linux_machine.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/native_launcher.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/uncore/encoder.hpp"

namespace pmukit {
namespace {

constexpr std::string_view simulated_prefix = "sim:";

/// All CPUs of one type have the same counters, so any that can be reached will do.
std::optional<CoreCounters> counters_of(Machine& machine, const Topology& topology, CoreType type) {
  CoreCounters counters;
  for (const Cpu& cpu : topology.cpus) {
    if (cpu.type == type && machine.with_cpuid(cpu.id, [&](const Cpuid& id) { counters = enumerate_counters(id); })) {
      return counters;
    }
  }
  return std::nullopt;
}

}  // namespace

Core::Core(const CpuModel& model, CoreType core_type, const std::optional<CoreCounters>& counters,
           const BoxEncoder* boxes, const CatalogueOptions& options)
    : type(core_type),
      has_pmu(!model.intel() || !counters || counters->version > 0),
      // Without a PMU, events still resolve as on this model, so that the refusal names the real cause.
      pmu(describe_core(model, type, model.intel() && has_pmu ? counters : std::nullopt)),
      catalogue(model, type, pmu, boxes, options) {}

Host::Host(HostOptions options)
    : options_(std::move(options)),
      own_machine_(open_machine()),
      bus_(*own_machine_, options_.trace, options_.dry_run) {
  if (machine().simulated()) bus_.comment("simulated machine " + name_.substr(simulated_prefix.size()));
  launch_here_by_default();
}

Host::Host(Machine& machine, Launcher* launcher, HostOptions options)
    : options_(std::move(options)), launcher_(launcher), bus_(machine, options_.trace, options_.dry_run) {
  launch_here_by_default();
}

std::unique_ptr<Machine> Host::open_machine() {
  const std::string asked = lower(trim(options_.machine));
  if (asked == "host") return open_linux_machine(options_.root);
  if (!asked.starts_with(simulated_prefix)) {
    bad_input("--machine must be host or sim:MODEL, not '{}'. The models are {}", options_.machine,
              join(sim::machine_names(), ", "));
  }
  if (!options_.root.empty()) bad_input("--root is for real device files, and cannot go with a simulated machine");
  auto simulator = std::make_unique<sim::SimMachine>(asked.substr(simulated_prefix.size()), options_.seed);
  name_ = std::string(simulated_prefix) + simulator->spec().name;
  launcher_ = simulator.get();
  return simulator;
}

void Host::launch_here_by_default() {
  if (launcher_ != nullptr) return;
  own_launcher_ = native_launcher(machine());
  launcher_ = own_launcher_.get();
}

Host::~Host() = default;

const CpuModel& Host::model() {
  // The CPU that we are on answers with no migration.
  const auto decode = [&](const Cpuid& cpuid) { model_ = decode_model(cpuid); };
  if (!model_ && (topology_ || !machine().with_cpuid(sched_getcpu(), decode))) model_ = topology().model;
  return *model_;
}

const Topology& Host::topology() {
  if (!topology_) topology_ = probe_topology(machine());
  return *topology_;
}

const std::deque<Core>& Host::cores() {
  if (!cores_.empty()) return cores_;
  const Topology& all = topology();
  boxes_ = box_encoder(all.model);
  for (const Cpu& cpu : all.cpus) {
    auto core = std::find_if(cores_.begin(), cores_.end(), [&](const Core& known) { return known.type == cpu.type; });
    if (core == cores_.end()) {
      cores_.emplace_back(all.model, cpu.type, counters_of(machine(), all, cpu.type), boxes_.get(), options_.catalogue);
      core = cores_.end() - 1;
    }
    core->cpus.push_back(cpu.id);
  }
  return cores_;
}

const Core& Host::core_of(CpuId cpu) {
  const CoreType type = topology().cpu(cpu).type;
  return *std::find_if(cores().begin(), cores().end(), [&](const Core& core) { return core.type == type; });
}

Value::Map Host::describe() {
  utsname system{};
  uname(&system);
  const auto smt = machine().read_file("/sys/devices/system/cpu/smt/active");
  return {{"model", model().id()},
          {"name", model().brand},
          {"stepping", model().stepping},
          {"microcode", machine().read_file("/sys/devices/system/cpu/cpu0/microcode/version")},
          {"smt", smt ? smt == "1" : topology().smt()},
          {"host", name_.empty() ? system.nodename : name_},
          {"simulated", machine().simulated()}};
}

}  // namespace pmukit
