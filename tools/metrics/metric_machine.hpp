#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pmukit/msr/scope.hpp"

namespace pmukit {

/// What formulas may know of the machine that was measured. Stored counts may leave any of it unknown.
struct MetricMachine {
  std::optional<double> tsc_hz;
  std::optional<double> sockets;
  std::optional<bool> smt;                ///< Whether the measured cores had a second thread online.
  std::map<CpuId, Scope> core_of;         ///< For each CPU that was counted.
  std::set<CpuId> siblings;               ///< Those that were counted only to make their cores whole.
  std::map<int, std::vector<int>> nodes;  ///< Each socket's NUMA nodes that have CPUs, ascending.
  std::map<Scope, std::string> labels;    ///< What is behind a box, such as the devices of a PCIe stack.

  // For counts that were stored as sums, whose parts can no longer be counted.
  std::optional<double> cpus;
  std::optional<double> slices_per_socket;
};

}  // namespace pmukit
