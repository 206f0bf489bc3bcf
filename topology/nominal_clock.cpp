#include "pmukit/topology/nominal_clock.hpp"

#include <fmt/core.h>

#include "pmukit/msr/support/text.hpp"

namespace pmukit {

std::optional<double> nominal_hertz(const Cpuid& cpuid, const std::string& brand) {
  const std::uint32_t highest = cpuid(0, 0).eax;
  if (const auto crystal = cpuid(0x15, 0);
      highest >= 0x15 && crystal.eax != 0 && crystal.ebx != 0 && crystal.ecx != 0) {
    return static_cast<double>(crystal.ecx) * crystal.ebx / crystal.eax;
  }
  if (const auto at = brand.rfind('@'), end = brand.rfind("GHz");
      at != std::string::npos && end != std::string::npos && at < end) {
    const auto parts = split(std::string_view(brand).substr(at + 1, end - at - 1), '.');
    if (const auto hundredths = parts.size() == 2 && parts[1].size() == 2
                                    ? to_number(fmt::format("{}{}", parts[0], parts[1]), 10)
                                    : std::nullopt) {
      return static_cast<double>(*hundredths) * 1e7;
    }
  }
  const std::uint32_t megahertz = highest >= 0x16 ? cpuid(0x16, 0).eax & 0xffff : 0;
  return megahertz != 0 ? std::optional(megahertz * 1e6) : std::nullopt;
}

}  // namespace pmukit
