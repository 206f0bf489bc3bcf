#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pmukit/tools/sim/uncore/traffic.hpp"

namespace pmukit::sim {

/// The member of a table, unless it is missing or `false`.
[[nodiscard]] const Toml* given(const Toml& table, std::string_view key);

/// What the boxes of one type share. Registers are offsets from a box's address.
struct BoxModel {
  struct Event {
    Flows weights{};
    std::vector<std::uint64_t> when;  ///< A filter, a mask, and the values for which it counts.
  };
  struct FreeCounter {
    std::uint64_t offset, perf_config;
    Flows weights;
  };

  BoxModel(const Toml& table, const Toml& freeze);

  std::optional<std::uint64_t> box;
  std::uint64_t frozen, reset_controls, reset_counters, freeze_needs, box_valid;
  bool one_bit_at_a_time;
  std::uint64_t counters, ctl, ctl_step, ctr, ctr_step, width, valid, enable;
  std::vector<std::uint64_t> fixed;  ///< Its control, its counter and its enable bit.
  std::vector<std::uint64_t> filters;
  std::vector<std::uint64_t> only_counter0;
  std::uint64_t tid_enable = 0, tid_mask = 0;
  int thread_bits = 0;
  std::map<std::uint64_t, Event> events;
  std::vector<FreeCounter> free;
  int sharing = 1;  ///< The boxes of a socket among which its traffic is spread.
};

/// One box. A counter holds its value at the last access, and the count of its source at that time.
class SimBox {
 public:
  enum class Health { sound, idle, dead };

  SimBox(const BoxModel& model, const Traffic& traffic, int socket, Health health)
      : model_(model),
        traffic_(traffic),
        socket_(socket),
        health_(health),
        counters_(model.counters + 1),
        filters_(model.filters.size()) {}

  /// Nothing if no register is at that offset.
  [[nodiscard]] std::optional<int> access(std::uint64_t offset, Access& access);
  [[nodiscard]] bool unmodelled(std::uint64_t offset) const;
  /// The counters that the global control lets count, with the fixed one as bit 32.
  void allow(std::uint64_t counters);
  [[nodiscard]] PerfSource perf_source(std::uint64_t config, std::uint64_t config1) const;

 private:
  struct Counter {
    std::uint64_t control = 0;
    std::uint64_t value = 0;
    double source = 0;
    bool unmodelled = false;
  };

  [[nodiscard]] std::optional<double> event_count(std::uint64_t control,
                                                  const std::vector<std::uint64_t>& filters) const;
  [[nodiscard]] double count(const Flows& weights) const;
  [[nodiscard]] bool runs(std::size_t counter) const;
  void catch_up(bool add);
  [[nodiscard]] int write_box_control(std::uint64_t value, Space space);
  [[nodiscard]] std::optional<int> access_cell(std::uint64_t offset, Access& access);

  const BoxModel& model_;
  const Traffic& traffic_;
  int socket_;
  Health health_;
  std::vector<Counter> counters_;  ///< The fixed one is last.
  std::vector<std::uint64_t> filters_;
  std::uint64_t box_control_ = 0;
  std::uint64_t last_box_write_ = 0;
  std::uint64_t allowed_ = ~std::uint64_t{0};
};

}  // namespace pmukit::sim
