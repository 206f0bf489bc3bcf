#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <cstdint>

namespace pmukit {

/// Spreads addresses, whose low bits are often all the same, over the buckets.
struct WordHash {
  std::size_t operator()(std::uint64_t word) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const __uint128_t product = static_cast<__uint128_t>(word) * golden_ratio;
    return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
  }
};

template <typename T>
using WordMap = tsl::robin_map<std::uint64_t, T, WordHash>;
using WordSet = tsl::robin_set<std::uint64_t, WordHash>;

}  // namespace pmukit
