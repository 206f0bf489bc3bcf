#include "pmukit/tools/measure/metrics.hpp"

#include <algorithm>
#include <set>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/metrics/parameters.hpp"

namespace pmukit {
namespace {

/// The rate of the time-stamp counter, as CPUID or the brand string states it.
std::optional<double> nominal_hertz(const Cpuid& cpuid, const std::string& brand) {
  const std::uint32_t highest = cpuid(0, 0).eax;
  if (const auto crystal = cpuid(0x15, 0);
      highest >= 0x15 && crystal.eax != 0 && crystal.ebx != 0 && crystal.ecx != 0) {
    return static_cast<double>(crystal.ecx) * crystal.ebx / crystal.eax;
  }
  if (const auto at = brand.rfind('@'), end = brand.rfind("GHz");
      at != std::string::npos && end != std::string::npos && at < end) {
    const auto parts = split(std::string_view(brand).substr(at + 1, end - at - 1), '.');
    if (const auto hundredths = parts.size() == 2 && parts[1].size() == 2
                                    ? to_number(fmt::format("{}{}", parts[0], parts[1]), 10)
                                    : std::nullopt) {
      return static_cast<double>(*hundredths) * 1e7;
    }
  }
  const std::uint32_t megahertz = highest >= 0x16 ? cpuid(0x16, 0).eax & 0xffff : 0;
  return megahertz != 0 ? std::optional(megahertz * 1e6) : std::nullopt;
}

/// The index of an event, which is added unless one counts the same already.
std::size_t index_for(Event event, const Core* core, bool mixed, Selection& selection) {
  for (std::size_t index = 0; index < selection.events.size(); ++index) {
    const Event& other = selection.events[index].event;
    if (selection.events[index].shown && selection.events[index].core == core && same_bits(event, other) &&
        event.box == other.box && event.user == other.user && event.kernel == other.kernel) {
      return index;
    }
  }
  if (core != nullptr && mixed) event.name = fmt::format("{}/{}/", core->pmu.perf_name, event.name);
  event.group = 0;
  return selection.add(event, core);
}

Event resolve_input(const Group& group, const std::string& text, const Core& core, bool mixed) {
  std::vector<Event> events;
  try {
    events = core.catalogue.resolve(text);
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("group {}: {}", group.name, error.what()));
  }
  if (events.size() != 1)
    bad_input("group {}: '{}' stands for {} events here, not for one", group.name, text, events.size());
  if (mixed && events.front().raw && events.front().core_pmu.empty()) {
    bad_input(
        "group {}: the raw code '{}' means different things on this machine's types of core; choose CPUs of one "
        "type with -C",
        group.name, text);
  }
  return events.front();
}

void add_group(MetricSet& metrics, Host& host, const std::string& name, std::span<const Core* const> cores,
               Selection& selection) {
  const bool mixed = cores.size() > 1;
  bool found = false;
  std::vector<std::string> lacking;
  for (const Core* core : cores) {
    std::optional<Group> group = load_group(name, host.model(), core->type);
    if (!group) {
      lacking.push_back(core->pmu.perf_name);
      continue;
    }
    BoundGroup bound{std::move(*group), {}, mixed ? Scope::core_type(core->pmu.perf_name) : Scope::total()};
    for (const auto& [variable, text] : bound.group.events) {
      const Event event = resolve_input(bound.group, text, *core, mixed);
      bound.inputs[variable] = {index_for(event, event.unit == core_unit ? core : nullptr, mixed, selection),
                                event.unit};
    }
    // What does not depend on the type of core is given once.
    std::erase_if(bound.group.metrics, [&](const Metric& metric) {
      return found && std::none_of(metric.events.begin(), metric.events.end(), [&](const std::string& variable) {
               return bound.inputs.at(variable).unit == core_unit;
             });
    });
    metrics.add(std::move(bound));
    found = true;
  }
  if (!found) {
    bad_input("the group {} is not for {}; `pmukit events list --groups` shows those that are", name,
              model_name(host.model()));
  }
  if (!lacking.empty()) metrics.notes.push_back(fmt::format("the group {} is not for {}", name, join(lacking, ", ")));
}

}  // namespace

MetricSet select_metrics(Host& host, const GroupRequest& request, const Placement& placement, Selection& selection) {
  MetricSet metrics;
  if (request.names.empty()) {
    if (!request.parameters.empty() || !request.sweep_file.empty())
      bad_input("--set and --penalties are for groups; add -g");
    return metrics;
  }
  std::set<std::string> seen;
  for (const std::string& list : request.names) {
    for (const std::string_view name : split(list, ',')) {
      if (seen.insert(upper(name)).second)
        add_group(metrics, host, std::string(name), cores_of(host, placement), selection);
    }
  }
  if (!request.sweep_file.empty()) take_penalties(metrics, request.sweep_file);
  for (const std::string& list : request.parameters) {
    for (const std::string_view assignment : split(list, ',')) set_parameter(metrics, assignment);
  }
  std::ignore = host.machine().with_cpuid(host.machine().runnable_cpus().front(), [&](const Cpuid& cpuid) {
    metrics.machine.tsc_hz = nominal_hertz(cpuid, host.model().brand);
  });
  return metrics;
}

}  // namespace pmukit
