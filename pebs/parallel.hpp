#pragma once

#include <cstddef>
#include <functional>

namespace pmukit {

/// The threads worth using on a profile: the CPUs that we may run on, but few, since each keeps tables of its own.
[[nodiscard]] std::size_t worker_count();

/// Runs `job(worker, item)` for each item below `items`, taken in order by up to `workers` threads. The first
/// exception stops the others and is thrown again here.
void for_each_in_parallel(std::size_t items, std::size_t workers,
                          const std::function<void(std::size_t worker, std::size_t item)>& job);

}  // namespace pmukit
