#include "pmukit/tools/sim/uncore/traffic.hpp"

#include <numeric>

#include "pmukit/msr/support/text.hpp"

namespace pmukit::sim {

Flows read_weights(const Toml& table) {
  const std::vector<std::string> names{"clock",     "lookups",  "misses",     "victims",   "reads",      "writes",
                                       "lines_out", "lines_in", "stores_out", "stores_in", "miss_cycles"};
  Flows weights{};
  for (const Toml& entry : table.members()) {
    if (entry.key() != "when") weights[parse_choice(entry.key(), entry.place(), names)] = entry.real();
  }
  return weights;
}

Traffic::Traffic(const Spec& spec, std::uint64_t seed)
    : spec_(spec),
      cycles_(spec.sockets),
      by_socket_(spec.sockets),
      by_cpu_(spec.cpus.size()),
      core_ids_(spec.cpus.back().core + 1) {
  std::iota(core_ids_.begin(), core_ids_.end(), 0);
  // Sattolo's shuffle leaves no core its own number.
  Random random(seed);
  for (std::size_t i = core_ids_.size() - 1; i > 0; --i) std::swap(core_ids_[i], core_ids_[random.below(i)]);
}

void Traffic::observe(const Activity& activity) {
  const int own = activity.cpu->package;
  const int home = (own + activity.model->loop.sockets_away) % spec_.sockets;
  const double reads = activity[Signal::dram_reads];
  const double writes = activity[Signal::dram_writes];
  const auto add = [&](int socket, Flow flow, double amount) {
    by_socket_[socket][static_cast<std::size_t>(flow)] += amount;
    if (socket == own) by_cpu_[activity.cpu->id][static_cast<std::size_t>(flow)] += amount;
  };
  add(own, Flow::lookups, activity[Signal::l2_fills]);
  add(own, Flow::misses, reads);
  add(own, Flow::victims, writes);
  add(own, Flow::miss_cycles,
      reads * (home == own ? spec_.dram_latency : spec_.remote_latency) * spec_.uncore_ghz[own] / spec_.ghz);
  add(home, Flow::reads, reads);
  add(home, Flow::writes, writes);
  if (home == own) return;
  add(home, Flow::lines_out, reads);
  add(own, Flow::lines_in, reads);
  add(own, Flow::stores_out, writes);
  add(home, Flow::stores_in, writes);
}

void Traffic::elapse(Nanoseconds time) {
  for (int socket = 0; socket < spec_.sockets; ++socket)
    cycles_[socket] += spec_.uncore_ghz[socket] * static_cast<double>(time);
}

double Traffic::count(const Flows& weights, int socket, int boxes, std::optional<std::uint64_t> thread_id,
                      int thread_bits) const {
  const auto weigh = [&](const Flows& flows) {
    return std::inner_product(weights.begin(), weights.end(), flows.begin(), 0.0);
  };
  double lines = thread_id ? 0 : weigh(by_socket_[socket]);
  for (std::size_t i = 0; thread_id && i < spec_.cpus.size(); ++i) {
    const SimCpu& cpu = spec_.cpus[i];
    if (cpu.package == socket && (core_ids_[cpu.core] << thread_bits | cpu.thread) == thread_id)
      lines += weigh(by_cpu_[i]);
  }
  return lines / boxes + weights[static_cast<std::size_t>(Flow::clock)] * cycles_[socket];
}

}  // namespace pmukit::sim
