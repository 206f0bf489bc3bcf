#include "pmukit/msr/plan.hpp"

#include <fmt/core.h>

#include <iterator>

namespace pmukit {

std::string Control::key() const {
  return shared_by.empty() ? to_string(reg) : fmt::format("msr {} {:#x}", shared_by, reg.address);
}

void Plan::append(Plan other) {
  const auto take = [&](auto member) {
    auto& more = other.*member;
    (this->*member).insert((this->*member).end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
  };
  for (const auto writes : {&Plan::set_up, &Plan::retune, &Plan::start, &Plan::stop, &Plan::tear_down}) take(writes);
  take(&Plan::settings);
  take(&Plan::requirements);
  take(&Plan::reserved);
  take(&Plan::wiped);
  take(&Plan::counters);
  take(&Plan::perf);
  take(&Plan::known);
}

void Plan::add_perf(PerfGroup group, std::span<const CpuId> cpus) {
  group.scope = Scope::process();
  if (cpus.empty()) perf.push_back(group);
  for (const CpuId cpu : cpus) {
    group.cpu = cpu;
    group.scope = Scope::cpu(cpu);
    perf.push_back(group);
  }
}

}  // namespace pmukit
