#include <linux/perf_event.h>

#include "pmukit/eventdb/catalogue.hpp"
#include "pmukit/eventdb/spelling.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

struct SoftwareEvent {
  std::string_view name;
  std::string_view short_name;
  std::uint64_t config;
  std::string_view description;
  std::string_view value_unit;
};

constexpr SoftwareEvent software_table[] = {
    {"task-clock", "", PERF_COUNT_SW_TASK_CLOCK, "Time that the task runs", "ns"},
    {"cpu-clock", "", PERF_COUNT_SW_CPU_CLOCK, "Time by the CPU's clock", "ns"},
    {"page-faults", "faults", PERF_COUNT_SW_PAGE_FAULTS, "Page faults"},
    {"minor-faults", "", PERF_COUNT_SW_PAGE_FAULTS_MIN, "Page faults that need no I/O"},
    {"major-faults", "", PERF_COUNT_SW_PAGE_FAULTS_MAJ, "Page faults that wait for I/O"},
    {"context-switches", "cs", PERF_COUNT_SW_CONTEXT_SWITCHES, "Context switches"},
    {"cpu-migrations", "migrations", PERF_COUNT_SW_CPU_MIGRATIONS, "Moves of the task to another CPU"},
    {"alignment-faults", "", PERF_COUNT_SW_ALIGNMENT_FAULTS, "Unaligned accesses that the kernel completes"},
    {"emulation-faults", "", PERF_COUNT_SW_EMULATION_FAULTS, "Instructions that the kernel emulates"},
    {"cgroup-switches", "", PERF_COUNT_SW_CGROUP_SWITCHES, "Context switches to a task of another cgroup"}};

}  // namespace

std::vector<std::string> software_event_names() {
  std::vector<std::string> names;
  for (const SoftwareEvent& entry : software_table) names.emplace_back(entry.name);
  return names;
}

std::optional<Event> software_event(std::string_view text, bool kernel_by_default) {
  const Piece piece = read_piece(text);
  text = piece.text;
  constexpr std::string_view papi_prefix = "perf::";
  const std::string bare = lower(text.substr(lower(text).starts_with(papi_prefix) ? papi_prefix.size() : 0));
  const std::string name = bare.substr(0, bare.find(':'));
  for (const SoftwareEvent& entry : software_table) {
    if (name.empty() || (name != entry.name && name != entry.short_name)) continue;
    const Spelling spelling = parse_spelling(text);
    if (!spelling.terms.empty() || spelling.counter || !equal_ignoring_case(spelling.name, name)) {
      bad_input("event '{}': a software event takes only the modifiers u, k and name=", text);
    }
    Event event{.name = spelling.label.empty() ? std::string(text) : spelling.label,
                .unit = std::string(software_unit),
                .encoding = {entry.config},
                .kernel = kernel_by_default,
                .source = "built-in",
                .description = std::string(entry.description),
                .known_as = std::string(entry.name),
                .value_unit = std::string(entry.value_unit)};
    spelling.apply_modes(event);
    return event;
  }
  return std::nullopt;
}

}  // namespace pmukit
