#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "pmukit/tools/sim/device.hpp"
#include "pmukit/tools/workloads/timing.hpp"

namespace pmukit::sim {

/// A program running on one CPU, in virtual time.
class Thread {
 public:
  Thread(const SimCpu& cpu, int pid, std::shared_ptr<const std::vector<LoopModel>> loops, std::uint64_t repeats,
         std::uint64_t seed);

  /// Runs from `from` to `to`, or to its end, and reports what it did in each loop.
  void run(Nanoseconds from, Nanoseconds to, const std::function<void(const Activity&)>& report);
  [[nodiscard]] bool finished() const { return repeats_left_ == 0; }
  /// When it would finish, from now.
  [[nodiscard]] Nanoseconds time_left() const;
  [[nodiscard]] Nanoseconds time_used() const { return static_cast<Nanoseconds>(cycles_used_ / ghz_); }
  [[nodiscard]] ThreadReport report(int sockets) const;
  /// What it takes from the memory of the socket that report() names, if it is a load.
  [[nodiscard]] double bytes_per_second() const;

 private:
  struct Progress {
    double iterations = 0;
    std::vector<const Load*> tagged;
  };

  void tag(const LoopModel& model, double cycles, Progress& progress);

  const SimCpu* cpu_;
  int pid_;
  double ghz_;
  std::shared_ptr<const std::vector<LoopModel>> loops_;
  std::vector<Progress> progress_;
  std::uint64_t repeats_left_;
  std::size_t loop_ = 0;
  double iterations_done_ = 0;
  double cycles_to_tag_ = 0;
  double cycles_used_ = 0;
  double all_iterations_ = 0;
  Random random_;
};

}  // namespace pmukit::sim
