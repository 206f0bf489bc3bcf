#include "pmukit/tools/profile/distribution.hpp"

namespace pmukit {

std::uint64_t Distribution::total() const {
  std::uint64_t sum = 0;
  for (const auto& entry : counts) sum += entry.second;
  return sum;
}

std::uint64_t Distribution::above(std::uint64_t threshold) const {
  std::uint64_t sum = 0;
  for (const auto& [latency, samples] : counts) sum += latency > threshold ? samples : 0;
  return sum;
}

std::uint64_t Distribution::percentile(int percent) const {
  const std::uint64_t wanted = total() * percent;
  std::uint64_t seen = 0;
  for (const auto& [latency, samples] : counts) {
    seen += samples;
    if (seen * 100 >= wanted) return latency;
  }
  return 0;
}

}  // namespace pmukit
