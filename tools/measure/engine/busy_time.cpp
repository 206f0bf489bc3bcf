#include "pmukit/tools/measure/engine/busy_time.hpp"

#include <unistd.h>

#include <algorithm>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::optional<Nanoseconds> busy_time(Machine& machine, std::span<const CpuId> cpus) {
  const auto text = cpus.empty() ? std::nullopt : machine.read_file("/proc/stat");
  if (!text) return std::nullopt;
  std::uint64_t ticks = 0;
  for (const std::string_view line : lines(*text)) {
    if (!line.starts_with("cpu")) break;
    const auto fields = words(line);
    const auto cpu = to_number(fields[0].substr(3));
    if (!cpu || fields.size() < 8 || !std::binary_search(cpus.begin(), cpus.end(), *cpu)) continue;
    for (const int user_nice_system_irq_softirq : {1, 2, 3, 6, 7}) {
      ticks += to_number(fields[user_nice_system_irq_softirq]).value_or(0);
    }
  }
  return static_cast<Nanoseconds>(ticks) * (second / sysconf(_SC_CLK_TCK));
}

}  // namespace pmukit
