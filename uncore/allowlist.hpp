#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pmukit/uncore/box.hpp"

namespace pmukit {

/// A line of msr-safe's allowlist.
struct AllowedMsr {
  std::uint32_t address = 0;
  std::uint64_t write_mask = 0;  ///< 0 for a register that is only read.
  std::string name;
};

/// The MSRs that counting boxes and energy may touch on a model, by ascending address. Boxes whose addresses only the
/// discovery table has are included if they are among `found`.
[[nodiscard]] std::vector<AllowedMsr> uncore_msrs(const CpuModel& model, std::span<const Box> found = {});

}  // namespace pmukit
