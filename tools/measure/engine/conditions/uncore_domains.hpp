#pragma once

#include <string>
#include <vector>

#include "pmukit/tools/measure/engine/placement.hpp"

namespace pmukit {

/// A part of the uncore that has a clock of its own.
struct UncoreDomain {
  int package = 0;
  std::string folder;  ///< Of the kernel's files; empty where only the MSRs serve.
  CpuId cpu = -1;      ///< One that reaches its MSRs, if it has any; a measured one only if there is no other.
};

/// Those that the kernel's driver shows: each cluster where a package has several, else each die.
[[nodiscard]] std::vector<UncoreDomain> uncore_domains_in_files(Machine& machine);
/// The same, with their CPUs; without the driver, each die.
[[nodiscard]] std::vector<UncoreDomain> uncore_domains(Host& host, const Placement& placement);
/// A kernel's file of kilohertz, in hertz.
[[nodiscard]] std::optional<double> read_hz(Machine& machine, const std::string& path);
/// The clock of its range that is nearest to `hz`. Dies for I/O have another range than those with cores.
[[nodiscard]] double nearest_uncore_hz(Machine& machine, const UncoreDomain& domain, double hz);

}  // namespace pmukit
