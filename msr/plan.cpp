#include "pmukit/msr/plan.hpp"

#include <fmt/core.h>

#include <iterator>

namespace pmukit {

namespace {
constexpr int written_sign_bit = 31;
}  // namespace

bool survives_sign_extension(std::uint64_t count, int width) {
  return count >> written_sign_bit == 0 || count >> written_sign_bit == low_bits(width - written_sign_bit);
}

Register Control::register_for(std::uint64_t value) const {
  const bool needs_alias = full_width_alias != 0 && value >= bit(written_sign_bit);
  return needs_alias ? Register{reg.space, reg.device, full_width_alias, reg.bytes} : reg;
}

std::string Control::key() const {
  return shared_by.empty() ? to_string(reg) : fmt::format("msr {} {:#x}", shared_by, reg.address);
}

void Plan::append(Plan other) {
  const auto take = [&](auto member) {
    auto& more = other.*member;
    (this->*member).insert((this->*member).end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
  };
  for (const auto writes : {&Plan::set_up, &Plan::start, &Plan::stop, &Plan::tear_down, &Plan::hand_over}) take(writes);
  take(&Plan::settings);
  take(&Plan::requirements);
  take(&Plan::reserved);
  take(&Plan::wiped);
  take(&Plan::counters);
  take(&Plan::perf);
  take(&Plan::known);
  take(&Plan::vacancies);
  set_up_is_a_sequence = set_up_is_a_sequence || other.set_up_is_a_sequence;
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
