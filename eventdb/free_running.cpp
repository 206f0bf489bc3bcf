#include "pmukit/eventdb/free_running.hpp"

#include <algorithm>

#include "pmukit/msr/named_registers.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

using Domain = FreeRunningMsr::Domain;

constexpr std::string_view time_asleep = "Ticks of the time-stamp counter spent in this idle state";

constexpr FreeRunningMsr free_running_table[] = {
    {"msr", "tsc", 0, 0x10, Domain::thread, 64, "Ticks of the time-stamp counter"},
    {"msr", "aperf", 1, 0xe8, Domain::thread, 64, "Cycles while not idle"},
    {"msr", "mperf", 2, 0xe7, Domain::thread, 64, "Ticks of the time-stamp counter while not idle"},
    {"msr", "pperf", 3, 0x64e, Domain::thread, 64, "Cycles that the CPU judges productive"},
    {"msr", "smi", 4, 0x34, Domain::system, 32, "System management interrupts, each of which stops all CPUs"},
    {"cstate_core", "c1-residency", 0, 0x660, Domain::core, 64, time_asleep},
    {"cstate_core", "c3-residency", 1, 0x3fc, Domain::core, 64, time_asleep},
    {"cstate_core", "c6-residency", 2, 0x3fd, Domain::core, 64, time_asleep},
    {"cstate_core", "c7-residency", 3, 0x3fe, Domain::core, 64, time_asleep},
    {"cstate_module", "c6-residency", 0, 0x664, Domain::module, 64, time_asleep},
    {"cstate_pkg", "c2-residency", 0, 0x60d, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c3-residency", 1, 0x3f8, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c6-residency", 2, 0x3f9, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c7-residency", 3, 0x3fa, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c8-residency", 4, 0x630, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c9-residency", 5, 0x631, Domain::package, 64, time_asleep},
    {"cstate_pkg", "c10-residency", 6, 0x632, Domain::package, 64, time_asleep}};

template <typename Test>
const FreeRunningMsr* find_free_running(Test test) {
  const auto* found = std::find_if(std::begin(free_running_table), std::end(free_running_table), test);
  return found != std::end(free_running_table) ? found : nullptr;
}

/// As far as pmukit knows it; any other is taken to have 64 bits for each thread.
FreeRunningMsr msr_at(std::uint32_t address) {
  if (const auto* listed = find_free_running([&](const auto& one) { return one.address == address; })) return *listed;
  FreeRunningMsr found{.address = address, .description = "The rise of an MSR"};
  if (const auto named = find_register(address)) {
    if (named->kind != Kind::counter)
      bad_input("{} holds no count, so its rise means nothing. 'pmukit msr read {:#x}' shows it", named->name, address);
    found.width = named->fields[0].width;
    if (named->sharing == Sharing::package) found.domain = Domain::package;
  }
  return found;
}

/// By its name, by `event=` and Linux's number, or by its address.
FreeRunningMsr msr_of_term(std::string_view pmu, std::string_view key, std::string_view value) {
  if (pmu == "msr" && (key == "addr" || key == "address")) return msr_at(parse_register(value).address);
  if (pmu == "msr" && value.empty() && to_number(key)) return msr_at(parse_register(key).address);
  if (key == "cpu_thermal_margin") return msr_at(parse_register("THERM_STATUS").address);
  const bool by_number = key == "event" || key == "config";
  const auto* listed = find_free_running([&](const FreeRunningMsr& one) {
    return one.pmu == pmu && (by_number ? to_number(value) == one.perf_code : one.name == key && value.empty());
  });
  if (listed != nullptr) return *listed;
  std::vector<std::string> names = free_running_event_names();
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(pmu); });
  bad_input("{} has no event '{}{}{}'. There are {}{}", pmu, key, value.empty() ? "" : "=", value, join(names, ", "),
            pmu == "msr" ? ", and any register as msr/addr=0x611/" : "");
}

}  // namespace

std::vector<std::string> free_running_event_names() {
  std::vector<std::string> names;
  for (const FreeRunningMsr& one : free_running_table) names.push_back(fmt::format("{}/{}/", one.pmu, one.name));
  return names;
}

std::optional<Event> free_running_event(std::string_view text) {
  const auto parts = split(text, '/');
  const std::string pmu = lower(parts[0]);
  if (parts.size() < 2 || find_free_running([&](const auto& one) { return one.pmu == pmu; }) == nullptr)
    return std::nullopt;
  if (parts.size() != 3 || !parts[2].empty())
    bad_input("event '{}': write {}/NAME/, with no modifier: the register counts in all modes", text, pmu);
  Event event{.name = std::string(trim(text)), .unit = std::string(free_running_unit), .source = "built-in"};
  std::vector<FreeRunningMsr> named;
  std::optional<std::uint64_t> domain, width;
  for (const std::string_view term : split(parts[1], ',')) {
    const std::size_t equals = std::min(term.find('='), term.size());
    const std::string key = lower(trim(term.substr(0, equals)));
    const std::string_view value = trim(term.substr(std::min(equals + 1, term.size())));
    if (key == "name" && !value.empty()) {
      event.name = value.size() > 2 && value.starts_with('\'') && value.ends_with('\'')
                       ? value.substr(1, value.size() - 2)
                       : value;
    } else if (key == "scope") {
      domain = parse_choice(value, "a register's scope", {"thread", "core", "module", "package", "system"});
    } else if (key == "bits") {
      width = parse_number(value, "a register's bits", 32, 64);
    } else {
      named.push_back(msr_of_term(pmu, key, value));
    }
  }
  if (named.size() != 1) bad_input("event '{}' must name one register, as in msr/tsc/ or msr/addr=0x611/", text);
  const FreeRunningMsr& msr = named[0];
  event.encoding.config = msr.address;
  if (domain) event.encoding.extra.push_back({.name = "scope", .value = *domain});
  if (width) event.encoding.extra.push_back({.name = "bits", .value = *width});
  event.description = msr.description;
  if (!msr.pmu.empty()) event.known_as = fmt::format("{}/{}/", msr.pmu, msr.name);
  return event;
}

FreeRunningMsr free_running_msr(const Event& event) {
  FreeRunningMsr msr = msr_at(static_cast<std::uint32_t>(event.encoding.config));
  for (const Extra& extra : event.encoding.extra) {
    if (extra.name == "scope") msr.domain = Domain(extra.value);
    if (extra.name == "bits") msr.width = static_cast<int>(extra.value);
  }
  return msr;
}

}  // namespace pmukit
