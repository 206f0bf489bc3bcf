#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <span>

namespace pmukit {

/// The threads worth using on a profile: the CPUs that we may run on, but few, since each keeps tables of its own.
[[nodiscard]] std::size_t worker_count();

/// Runs `job(worker, item)` for each item below `items`, taken in order by up to `workers` threads. The first
/// exception stops the others and is thrown again here.
void for_each_in_parallel(std::size_t items, std::size_t workers,
                          const std::function<void(std::size_t worker, std::size_t item)>& job);

/// Two threads each sort one side of the median.
template <typename T, typename Before>
void sort_in_parallel(std::span<T> items, Before before) {
  constexpr std::size_t worth_a_thread = 1 << 14;
  if (items.size() < worth_a_thread) return std::sort(items.begin(), items.end(), before);
  const std::array bounds{items.begin(), items.begin() + items.size() / 2, items.end()};
  std::nth_element(bounds[0], bounds[1], bounds[2], before);
  for_each_in_parallel(2, worker_count(), [&](std::size_t /*worker*/, std::size_t side) {
    std::sort(bounds[side], bounds[side + 1], before);
  });
}

}  // namespace pmukit
