#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmukit/eventdb/groups.hpp"

namespace pmukit {

/// An entry of one of Intel's metric files.
struct IntelMetric {
  /// What the names in a formula stand for.
  using Aliases = std::map<std::string, std::string>;

  std::string name;
  std::string legacy_name;  ///< By which thresholds refer to it.
  std::string description;
  std::string unit;
  bool is_top_down = false;  ///< From the top-down spreadsheet, whether or not it is a node of the tree.
  std::vector<std::string> groups;
  Scope::Level finest = Scope::Level::cpu;
  std::optional<TreePlace> node;
  std::string formula;
  Aliases events;
  Aliases constants;
  std::string threshold;
  Aliases threshold_metrics;

  /// "tma_memory_bound" for Memory_Bound.
  [[nodiscard]] std::string perf_name() const;
};

struct IntelMetricFile {
  std::string path;
  std::vector<IntelMetric> metrics;
  std::map<std::string, double> retire_latencies;  ///< Intel's means in cycles, by event, where it publishes any.
};

/// Bad input that names `origin` if the text is not such a file.
[[nodiscard]] std::vector<IntelMetric> parse_intel_metrics(const std::string& text, const std::string& origin);
[[nodiscard]] std::map<std::string, double> parse_retire_latencies(const std::string& text, const std::string& origin);

/// The metrics of one type of core, from Intel's lists as perfmon_folder() finds them. Nothing if Intel has none for
/// it; bad input if they have not been fetched.
[[nodiscard]] std::optional<IntelMetricFile> load_intel_metrics(const std::string& given_folder, const CpuModel& model,
                                                                CoreType type);

}  // namespace pmukit
