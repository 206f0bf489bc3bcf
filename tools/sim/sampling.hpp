#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "pmukit/pebs/pebs_record.hpp"
#include "pmukit/tools/sim/device.hpp"

namespace pmukit::sim {

/// The sampling half of the kernel's perf events. The hardware writes PEBS records in its own format; the kernel
/// turns them into samples, in rings that are laid out as real ones.
class Sampling {
 public:
  /// Adds the files that tell which physical memory is on which node.
  Sampling(const Spec& spec, Files& files);

  /// Null, with errno set, for a size that the kernel would not map.
  [[nodiscard]] void* map(int descriptor, std::size_t bytes);
  [[nodiscard]] int redirect(int descriptor, int target);
  void close(int descriptor) { streams_.erase(descriptor); }
  [[nodiscard]] std::uint64_t lost(int descriptor) const;

  /// An event, whose ID is its descriptor, has counted `amount` during an activity. `core` is null for a software one.
  void observe(int descriptor, const perf_event_attr& attr, const CoreSpec* core, const Activity& activity,
               double amount);

 private:
  struct Ring {
    std::vector<std::uint64_t> words;  ///< The control page, then the data.
    std::uint64_t untold_losses = 0;

    [[nodiscard]] bool put(std::string_view record);
  };
  struct Stream {
    std::shared_ptr<Ring> ring;
    double total = 0;
    double since_sample = 0;
    Nanoseconds active = 0;
    Nanoseconds active_until = 0;
    std::uint64_t lost = 0;
  };
  /// One call of observe().
  struct Turn {
    int id;
    const perf_event_attr& attr;
    const CoreSpec* core;
    const Activity& activity;
    Stream& stream;
    Sample task;  ///< The fields that all its records share.
  };

  void announce(const Turn& turn);
  [[nodiscard]] std::uint64_t memory_of(const Activity& activity);
  [[nodiscard]] const PebsFacts& facts_of(const CoreSpec& core);
  [[nodiscard]] std::string hardware_record(const Turn& turn, const Load* load, Nanoseconds time);
  void sample(const Turn& turn, const Load* load, std::uint64_t period);
  static void emit(const Turn& turn, const std::string& record);

  const Spec& spec_;
  std::map<int, Stream> streams_;
  std::map<const CoreSpec*, PebsFacts> facts_;
  std::map<std::pair<int, CpuId>, std::uint32_t> threads_;
  std::map<std::tuple<int, CpuId, const LoopModel*>, std::uint64_t> memories_;
  std::set<std::pair<int, std::uint64_t>> announced_;  ///< By process: its threads and addresses.
  Random random_{1};
};

}  // namespace pmukit::sim
