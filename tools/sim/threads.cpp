#include "pmukit/tools/sim/threads.hpp"

#include <algorithm>
#include <cmath>

#include "pmukit/tools/workloads/workload.hpp"

namespace pmukit::sim {
namespace {

constexpr std::uint64_t mean_cycles_between_tags = 10'000;
constexpr double kernel_share = 0.002;  // Timer interrupts.

const LoopModel& kernel_model() {
  static const LoopModel model{.per_iteration = {{Signal::cycles, 10},
                                                 {Signal::instructions, 8},
                                                 {Signal::uops, 10},
                                                 {Signal::branches, 2},
                                                 {Signal::loads, 2},
                                                 {Signal::l1_hits, 2},
                                                 {Signal::stores, 1}}};
  return model;
}

}  // namespace

Thread::Thread(const SimCpu& cpu, int pid, std::shared_ptr<const std::vector<LoopModel>> loops, std::uint64_t repeats,
               std::uint64_t seed)
    : cpu_(&cpu),
      pid_(pid),
      ghz_(loops->front().surroundings.ghz),
      loops_(std::move(loops)),
      progress_(loops_->size()),
      repeats_left_(repeats),
      random_(seed) {}

// One load is followed at a time: the next is chosen only after this one has completed.
void Thread::tag(const LoopModel& model, double cycles, Progress& progress) {
  if (model.loads.empty()) return;
  while (cycles_to_tag_ < cycles) {
    const Load& load = model.loads[random_.below(model.loads.size())];
    progress.tagged.push_back(&load);
    cycles_to_tag_ += static_cast<double>(load.latency + random_.below(2 * mean_cycles_between_tags));
  }
  cycles_to_tag_ -= cycles;
}

void Thread::run(Nanoseconds from, Nanoseconds to, const std::function<void(const Activity&)>& report) {
  const double offered = static_cast<double>(to - from) * ghz_ * (1 - kernel_share);
  double left = offered;
  while (left > 0 && !finished()) {
    const LoopModel& model = (*loops_)[loop_];
    const double per_iteration = model.per_iteration[Signal::cycles];
    const double to_do = static_cast<double>(model.loop.iterations) - iterations_done_;
    const bool completes = to_do * per_iteration <= left;
    const double iterations = completes ? to_do : left / per_iteration;
    progress_[loop_].iterations += iterations;
    all_iterations_ += iterations;
    tag(model, iterations * per_iteration, progress_[loop_]);
    left = completes ? left - iterations * per_iteration : 0;
    iterations_done_ = completes ? 0 : iterations_done_ + iterations;
    if (completes && (loop_ = (loop_ + 1) % loops_->size()) == 0) --repeats_left_;
  }
  for (std::size_t i = 0; i < progress_.size(); ++i) {
    if (progress_[i].iterations > 0)
      report({cpu_, pid_, false, &(*loops_)[i], progress_[i].iterations, from, to, progress_[i].tagged});
    progress_[i].iterations = 0;
    progress_[i].tagged.clear();
  }
  const double cycles = (offered - left) / (1 - kernel_share);
  cycles_used_ += cycles;
  const LoopModel& kernel = kernel_model();
  if (cycles > 0)
    report({cpu_, pid_, true, &kernel, cycles * kernel_share / kernel.per_iteration[Signal::cycles], from, to});
}

ThreadReport Thread::report(int sockets) const {
  const Loop& loop = loops_->front().loop;
  return {{static_cast<std::uint64_t>(all_iterations_), time_used(), time_used()},
          {(cpu_->package + loop.sockets_away) % sockets, loop.page_bytes}};
}

double Thread::bytes_per_second() const {
  const Signals& each = loops_->front().per_iteration;
  return each[Signal::dram_reads] * cache_line_bytes * ghz_ * second / each[Signal::cycles];
}

Nanoseconds Thread::time_left() const {
  if (finished()) return 0;
  double cycles = -iterations_done_ * (*loops_)[loop_].per_iteration[Signal::cycles];
  for (std::size_t i = 0; i < loops_->size(); ++i) {
    const LoopModel& model = (*loops_)[i];
    const auto laps = static_cast<double>(repeats_left_ - (i < loop_ ? 1 : 0));
    cycles += laps * static_cast<double>(model.loop.iterations) * model.per_iteration[Signal::cycles];
  }
  return static_cast<Nanoseconds>(std::min(std::ceil(cycles / ghz_ / (1 - kernel_share)), 1e18)) + 1;
}

}  // namespace pmukit::sim
