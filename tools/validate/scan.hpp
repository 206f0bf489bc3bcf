#pragma once

#include <span>
#include <string_view>

#include "pmukit/tools/validate/kernel_cpu.hpp"
#include "pmukit/tools/validate/steps.hpp"

namespace pmukit {

inline constexpr std::size_t max_scanned_codes = 65'536;

/// The select values of `event=0x01..0xff,umask=0x01,0x02`. It takes event, umask, cmask, inv and edge.
[[nodiscard]] std::vector<std::uint64_t> parse_scan(std::string_view text);

/// What an event counts per iteration on each of the same kernels.
using Signature = std::vector<double>;

struct Likeness {
  double similarity = 0;  ///< 1 if one signature is `factor` times the other, 0 if they share no kernel.
  double factor = 1;
};

[[nodiscard]] Likeness likeness(const Signature& found, const Signature& known);

/// The table "scan": each code, and for one that counts, which of `documented` and of the documented codes among
/// `codes` it most resembles.
[[nodiscard]] Result scan_codes(KernelCpu& cpu, Steps& steps, std::span<const Workload> kernels,
                                std::span<const std::uint64_t> codes, std::span<const Event> documented);

}  // namespace pmukit
