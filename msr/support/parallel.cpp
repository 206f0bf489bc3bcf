#include "pmukit/msr/support/parallel.hpp"
#include "pmukit/msr/support/affinity.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace pmukit {

std::size_t worker_count() {
  constexpr std::size_t most_workers = 4;
  return std::clamp<std::size_t>(affinity().size(), 1, most_workers);
}

void for_each_in_parallel(std::size_t items, std::size_t workers,
                          const std::function<void(std::size_t worker, std::size_t item)>& job) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&](std::size_t worker) {
    try {
      for (std::size_t item = next++; item < items && !failed; item = next++) job(worker, item);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (std::size_t worker = 1; worker < std::min(workers, items); ++worker) threads.emplace_back(work, worker);
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace pmukit
